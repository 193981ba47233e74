"""Checks for dqn_atari.py. No emulator is started."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .inputs import a_tensor, distinct, gradient, seeded, several, tensor
from .storing import columns_of
from .tools import floats, numbers, require, show
from .trial import ONE_ROW, Trial, judged

COLUMNS = ("action", "reward", "terminated", "game_over", "final", "age", "ready")


def buffer_of(module: Any, rounds: int, n_step: int, emulators: int = 2) -> Any:
    """An empty buffer for this many rounds. Emulator 0 has every slot that `emulators` divides."""
    size = dict(num_envs=emulators, buffer_size=emulators * rounds, frame_size=2, device="cpu")
    buffer = module.ReplayBuffer(module.Args(**size, n_step=n_step, gamma=0.5))
    buffer.frames[:-1] = 255  # In truth, whatever the memory held.
    return buffer


def games(rounds: int, emulators: int, seed: int) -> list[tuple]:
    """What `add` gets in each round. Lives are lost, and games are lost or cut off."""
    random, over, story = seeded(seed), np.zeros(emulators, bool), []
    for i in range(rounds):
        newest = (i * emulators + np.arange(emulators)) % 240 + 1
        stack = np.zeros((emulators, 4, 2, 2), np.uint8)
        stack[:, -1] = newest[:, None, None] + np.array([[0, 1], [2, 3]])
        event = random.choice(4, emulators, p=[0.7, 0.1, 0.1, 0.1]) * ~over
        reward = (random.choice([-1, 0, 1], emulators) * ~over).astype(np.int32)
        over = event >= 2
        story.append((stack[:, -1], random.choice(6, emulators), reward, event % 3 > 0, over))
    return story


def filled(module: Any, trial: Trial, rounds: int, n_step: int, emulators: int) -> Any:
    """A buffer of 12 rounds, as the real `add` leaves it after this many."""
    buffer = buffer_of(module, 12, n_step, emulators)
    for step in games(rounds, emulators, seed=rounds) if trial.recording else []:
        buffer.add(*step)
    for name in ("frames", *COLUMNS):
        column = getattr(buffer, name)
        values = trial.given(f"{name} {rounds}", lambda: column)  # noqa: B023
        column[:] = values if name == "frames" else values.numpy()
    buffer.added, buffer.n_ready = rounds * emulators, int(buffer.ready.sum())
    return buffer


@judged
def eyes(module: Any, trial: Trial) -> None:
    for subtract, right in ((False, [1, 0]), (True, [2.5, -1.484375])):
        eyes = module.Eyes(module.Args(frame_size=21, subtract_background=subtract))
        eyes.layers, eyes.n_features = nn.Sequential(nn.Identity()), 4 * 21 * 21
        obs = torch.zeros(2, 4, 21, 21, dtype=torch.uint8)
        obs[0], eyes.background[:] = 255, 95 * subtract
        case = "a background of 95 and a scale of 1/64" if subtract else "a scale of 1/255"
        trial.case(f"With {case}, and layers that change nothing")
        found = a_tensor(eyes(obs), "The result")
        trial.see("the result's shape", [*found.shape, 0, 0][:2], [2, eyes.n_features])
        trial.see("what white and black become", found.flatten()[[0, -1]], right)
    random = seeded(1)
    for rows, subtract in ((3, True), (4, False), (1, True)):
        size = dict(frame_size=21, conv_channels=(2, 2, 2), subtract_background=subtract)
        eyes = module.Eyes(module.Args(**size))
        for weights in eyes.parameters():
            weights.data.copy_(tensor(random.uniform(-0.3, 0.4, weights.shape)))
        eyes.background[:] = background = tensor(subtract * random.uniform(0, 255, (21, 21)))
        pixels = tensor(random.randint(256, size=(rows, 4, 21, 21))).byte()
        trial.case(f"With {rows} random stacks, and subtract_background = {subtract}")
        found = a_tensor(eyes(trial.lend("obs", pixels)), "The result")
        trial.see("the result's shape", [*found.shape, 0, 0][:2], [rows, eyes.n_features])
        trial.see("every 13th feature", found.flatten()[::13])
        slope = gradient(found, eyes.layers[0].bias)
        trial.see_gradient("the gradient of the first biases", slope, tolerance=0.02)
        trial.claim(eyes.background.equal(background), "you changed the background in place.")


@judged
def learning_signal(module: Any, trial: Trial) -> None:
    def see_signal(points: Any, over: Any, lost: Any, flags: Any, *right: Any) -> None:
        inputs = trial.lend("reward", np.int32(points)), trial.lend("terminated", np.bool_(over))
        rows = dict(reward=points, terminated=over, lost_life=lost)
        case = "With life_loss_ends = {} and clip_rewards = {}".format(*flags)
        trial.case(case, "These are arrays: use | and &.", **rows)
        args = module.Args(life_loss_ends=flags[0], clip_rewards=flags[1])
        result = module.learning_signal(*inputs, np.bool_(lost), args)
        reward, ended = several(result, "rewards", "endings")
        trial.advice = ""
        trial.see("the reward", reward, *right[:1])
        trial.see("the ending", numbers(ended) != 0, *right[1:])

    for flag, endings in ((True, [0, 1, 1, 1]), (False, [0, 0, 1, 1])):
        see_signal([7, -30, 0, 1], [0, 0, 1, 1], [0, 1, 0, 1], (flag, True), [1, -1, 0, 1], endings)
    random = seeded(2)
    for emulators, flag in ((12, True), (12, False), (1, True)):
        points = random.choice([-400, -1, 0, 0, 1, 2, 256, 5000], emulators)
        see_signal(points, *random.randint(2, size=(2, emulators)), (flag, True))
    see_signal([7, -30, 0], [0, 0, 1], [0, 1, 0], (True, False), [7, -30, 0], [0, 1, 1])


def ready_by_recency(buffer: Any, newest: np.ndarray) -> np.ndarray:
    """`ready` for each emulator, from its newest slot backwards: [E, rounds].

    The three oldest slots may stay ready if their stacks are blank where the lost frames were.
    """
    rounds = buffer.capacity // buffer.n_envs
    slots = (newest[:, None] - buffer.n_envs * np.arange(rounds)) % buffer.capacity
    whole = (buffer.age[slots] <= np.arange(rounds)[::-1]) & ~buffer.final[slots]
    return buffer.ready[slots] & ~(whole & (np.arange(rounds) >= rounds - 3))


@judged
def add(module: Any, trial: Trial) -> None:
    def play(buffer: Any, story: list[tuple], case: str) -> None:
        size, notes = buffer.n_envs, []
        for i, (frame, *columns, over) in enumerate(story):
            advice = "The ring has wrapped." * (i * size >= buffer.capacity)
            trial.case(f"{case}, in round {i}", advice)
            buffer.add(frame, *map(np.copy, columns), trial.lend("game_over", over))
            if i == 0:
                trial.see("`added`", buffer.added, size)
            slots = i * size % buffer.capacity + np.arange(size)
            note = {name: getattr(buffer, name)[slots] for name in COLUMNS}
            note |= dict(frame=buffer.frames[slots].numpy(), age=np.minimum(note["age"], 3))
            notes.append(note | dict(ready=ready_by_recency(buffer, slots)))
            message = "len(buffer) must count the ready slots. Use set_ready, with no slot twice."
            trial.claim(len(buffer) == buffer.ready.sum(), message)
        # A row for each round of emulator 0, then of emulator 1, and so on.
        seen = {name: np.concatenate(np.stack([n[name] for n in notes], 1)) for name in notes[0]}
        given = [np.concatenate(np.stack(column, 1)) for column in zip(*story, strict=True)]
        emulator, round_ = np.divmod(np.arange(size * len(story)), len(story))
        trial.case(case, "", **dict(emulator=emulator, round=round_) if size > 1 else {})
        trial.see("`added`", buffer.added, size * len(story))
        for name, right in zip(("frame", *COLUMNS[:4]), given, strict=True):
            trial.see(f"the stored `{name}`", seen[name], right)
        trial.see("`final`", seen["final"])
        trial.see("`age`", seen["age"])
        trial.rows = dict(emulator=emulator, round=round_)
        trial.see("`ready` after a round, from the newest slot backwards,", seen["ready"])
        trial.claim(not buffer.frames[-1].any(), "you wrote over the blank frame, at `capacity`.")
        last = (len(story) - 1 - np.arange(buffer.capacity // size))[: len(story)]
        slots = (last[:, None] * size + np.arange(size)) % buffer.capacity
        for name in COLUMNS[:4]:
            intact = np.array_equal(getattr(buffer, name)[slots], [notes[i][name] for i in last])
            trial.claim(intact, f"a later round changed an earlier slot's `{name}`.")

    story = []
    for i in range(12):
        action, reward, ended, over = (np.array([x]) for x in (i, i % 3 - 1, i == 1, i == 4))
        story.append((np.full((1, 2, 2), 10 + i, np.uint8), action, reward, ended, over))
    case = "With n = 1, room for 8 rounds, a life lost in round 1 and the game cut off in round 4"
    play(buffer_of(module, 8, 1, emulators=1), story, case)
    for rounds, n_step, emulators in ((9, 1, 2), (10, 3, 3)):
        case = (
            f"In random games of {emulators} emulators, with n = {n_step} and {rounds} slots each"
        )
        play(buffer_of(module, rounds, n_step, emulators), games(32, emulators, n_step), case)
    trial.case("In a game of 140 steps", "`age` is one byte, and overflowed. Stop it at 3.")
    buffer = buffer_of(module, 20, 1, emulators=1)
    for _ in range(140):
        buffer.add(*story[0][:3], np.zeros(1, bool), np.zeros(1, bool))
    trial.see("the least `age` of the last 20", min(buffer.age.min(), 3), 3)


def see_frames(trial: Trial, what: str, stacks: Tensor, rows: int, right: Any = None) -> None:
    """Each frame of the buffers here is known by its first pixel."""
    shape = list(stacks.shape)
    require(shape == [rows, 4, 2, 2], f"The shape of {what} is {shape}, and not [B, 4, S, S].")
    trial.see(f"{what}, by each frame's first pixel,", stacks[:, :, 0, 0], right)


@judged
def stacks(module: Any, trial: Trial) -> None:
    def see_stacks(buffer: Any, slots: Any, right: Any = None) -> None:
        frames, ages = buffer.frames.clone(), buffer.age.copy()
        trial.rows = dict(slot=slots, age=buffer.age[slots])
        found = a_tensor(buffer.stacks(trial.lend("slots", slots)), "The result")
        see_frames(trial, "the stack", found, len(slots), right)
        trial.claim(found.dtype == torch.uint8, "stacks must stay bytes. The network scales them.")
        pixels = (found[:, :, :1, :1] > 0) * (found[:, :, :1, :1] + floats([0, 1], [2, 3]))
        trial.claim(torch.equal(found.float(), pixels), "the pixels of a frame are out of place.")
        message = "you changed the buffer. Blank a copy of the frames, and not a view of them."
        trial.claim(buffer.frames.equal(frames) and np.array_equal(buffer.age, ages), message)

    buffer = buffer_of(module, rounds=8, n_step=1)
    buffer.frames[:16] = torch.arange(1, 17)[:, None, None] + floats([0, 1], [2, 3])
    buffer.added, buffer.age[:], buffer.final[:] = 38, 3, False
    buffer.age[[11, 13, 15]], buffer.final[9], buffer.game_over[7] = [0, 1, 2], True, True
    trial.case("With 2 emulators, 16 slots, and frame i + 1 in slot i")
    right = [[9, 11, 13, 15], [0, 0, 12, 14], [0, 0, 0, 12], [0, 12, 14, 16], [13, 15, 1, 3]]
    see_stacks(buffer, [14, 13, 11, 15, 2], right)
    for rounds, emulators in ((31, 3), (7, 2), (29, 1)):
        buffer = filled(module, trial, rounds, 1, emulators)
        first = max(0, rounds - 9) * emulators  # Older slots have lost a frame of their stack.
        slots = np.arange(first, buffer.added) % buffer.capacity
        for some in (seeded(3).permutation(slots), slots[[2, 0, 2, 5]], slots[-1:]):
            case = f"With {emulators} emulators and {buffer.capacity} slots, after {rounds} rounds"
            trial.case(case, ONE_ROW * (len(some) == 1))
            see_stacks(buffer, some)


@judged
def fetch(module: Any, trial: Trial) -> None:
    def see_batch(buffer: Any, slots: Any, **right: Any) -> None:
        every, own = np.arange(buffer.capacity), buffer.stacks
        table = trial.given(f"stacks {buffer.added}", lambda: own(every)).byte()
        trial.stand_in(buffer, "stacks", lambda slots: table[every[slots]])
        before = [getattr(buffer, name).copy() for name in COLUMNS]
        batch = buffer.fetch(trial.lend("slots", slots))
        columns = columns_of(module, batch)
        ahead = (np.array(slots)[:, None] + buffer.n_envs * np.arange(buffer.n_step)) % len(every)
        trial.rows = dict(slot=slots) | {
            name: getattr(buffer, name)[ahead] for name in COLUMNS[1:4]
        }
        for name in ("steps", "reward", "terminated", "action"):
            trial.see(f"`{name}`", columns[name], right.get(name))
        for name in ("obs", "next_obs"):
            see_frames(trial, f"`{name}`", columns[name], len(slots))
        kinds = dict(obs=torch.uint8, action=torch.int64, next_obs=torch.uint8)
        for name, column in columns.items():
            kind = kinds.get(name, torch.float32)
            whole = name == "steps" and column.dtype == torch.int64  # gamma ** steps is the same.
            trial.claim(column.dtype == kind or whole, f"`{name}` is {column.dtype}, not {kind}.")
        after = [getattr(buffer, name) for name in COLUMNS]
        trial.claim(all(map(np.array_equal, before, after)), "you changed the buffer's arrays.")

    buffer = buffer_of(module, rounds=12, n_step=3)
    buffer.frames[:24] = torch.arange(1, 25)[:, None, None]
    buffer.reward[::2], buffer.action[:] = [2, 4, 0, 1, 2, 0, 1, 2, 9, 0, 0, 1], np.arange(24)
    buffer.added, buffer.age[:], buffer.final[:] = 48, 3, False
    buffer.game_over[8] = buffer.final[10] = buffer.terminated[14] = True
    buffer.age[[12, 14, 16]] = 0, 1, 2
    trial.case("With n = 3, gamma = 0.5, 2 emulators, and frame i + 1 in slot i")
    see_batch(
        buffer, [22, 6, 12, 0], steps=[3, 2, 2, 3], reward=[3, 2, 2, 4], terminated=[0, 0, 1, 0]
    )
    for rounds, n_step, emulators in ((31, 3, 3), (44, 4, 4), (17, 1, 2)):
        buffer = filled(module, trial, rounds, n_step, emulators)
        slots = seeded(4).permutation(np.flatnonzero(buffer.ready))
        for some in (slots, slots[[1, 1, 0, 2][:n_step]]):
            case = f"With n = {n_step}, gamma = 0.5 and {emulators} emulators of 12 slots each"
            trial.case(case, ONE_ROW * (len(some) == 1))
            see_batch(buffer, some)


@judged
def dormant_filters(module: Any, trial: Trial) -> None:
    def see(activations: Any, threshold: float, right: Any = None) -> None:
        found = module.dormant_filters(trial.lend("activations", tensor(activations)), threshold)
        trial.see("the result", a_tensor(found, "The result"), right)
        trial.claim(found.dtype == torch.bool, "return booleans.")

    pairs = floats([0, 0], [1, -1], [-4, 2], [8, 0]).view(1, 4, 1, 2)  # Activities 0, 1, 3 and 4.
    for threshold, right in ((0.0, [1, 0, 0, 0]), (0.4, [1, 0, 0, 0]), (0.5, [1, 1, 0, 0])):
        trial.case(f"With four filters that give {show(pairs[0, :, 0])}, and threshold {threshold}")
        see(pairs, threshold, right)
    trial.case("With a layer whose outputs are all 0", "A division by 0 gives NaN.")
    see(torch.zeros(2, 3, 2, 2), 0.1, [1, 1, 1])
    random = seeded(5)
    for shape in ((6, 12, 3, 5), (7, 7, 7, 7), (1, 16, 2, 2)):
        activations = distinct(random, *shape) * random.uniform(0, 1, (shape[1], 1, 1)) ** 2
        activations[0] *= random.uniform(0, 6, (shape[1], 1, 1))  # One state is unlike the rest.
        for threshold in (0.1, 0.6, 1.0):
            trial.case(f"With random outputs of shape {list(shape)}, and threshold {threshold}")
            see(activations, threshold)
