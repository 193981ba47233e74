"""Each figure responds, and shows the numbers that our Python gets from the same inputs."""

import base64
import json
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from pytest import approx
from scipy import integrate, stats
from site_support import PHONE, emulates_media, lesson, needs_browser

import c51
import cql_rnd
import double_dqn
import dqn
import dqn_per
from experiments import tabular
from rl_helpers import SumTree, project_distribution
from website.figures import WEIGHTS

pytest_plugins = ["site_support"]
pytestmark = needs_browser
TEN_FRAMES = "async () => { for (const _ of Array(10)) await new Promise(requestAnimationFrame); }"


class Figure:
    """The figure on a page, worked as a visitor would work it."""

    def __init__(self, page, name, address):
        self.page, self.address = page, address
        self.root = page.locator(f'[data-figure="{name}"]')
        assert self.root.count() == 1

    def set(self, **settings):
        for name, value in settings.items():
            control = self.root.locator(f'[name="{name}"]')
            control.set_checked(value) if isinstance(value, bool) else control.fill(str(value))

    def press(self, name, times=1):
        for _ in range(times):
            self.root.locator(f'button[name="{name}"]').press("Enter")

    def text(self, name):
        return self.root.locator(f'[data-show="{name}"]').inner_text()

    def numbers(self, *names):
        """These readouts in full. What the visitor sees of each must be the same, rounded."""
        read = "(all) => all.map((one) => [one.dataset.show, one.dataset.value, one.textContent])"
        shown = {n: rest for n, *rest in self.root.locator("[data-show]").evaluate_all(read)}
        for value, text in map(shown.get, names):
            half_digit = 0.5001 * 10 ** -len(text.partition(".")[2])
            assert float(text.replace("−", "-")) == approx(float(value), abs=half_digit)
        return [float(shown[name][0]) for name in names]

    def labels(self, drawing, which="text"):
        return self.root.locator(f'[data-draw="{drawing}"] {which}').all_text_contents()

    def compute(self, module, code):
        """Run JavaScript, with a module of js/models as `m`, and numbers.js as `n`."""
        urls = [f"{self.address}models/{name}.js" for name in (module, "numbers")]
        load = "const [m, n] = await Promise.all(urls.map((url) => import(url)));"
        return json.loads(
            self.page.evaluate(
                f"""async (urls) => {{ {load} const result = (() => {{ {code} }})();
                return JSON.stringify(result, (_, v) => ArrayBuffer.isView(v) ? [...v] : v); }}""",
                urls,
            )
        )

    def randoms(self, seed, count):
        return self.compute("numbers", f"return n.range({count}).map(n.seeded({seed}));")


@pytest.fixture
def figure(visit, address):
    return lambda path, name, **settings: Figure(visit(path, **settings), name, address)


def batch(script, **fields):
    return script.Batch(**dict.fromkeys(script.Batch._fields) | fields)


@pytest.mark.parametrize(("epsilon", "gamma", "slippery"), [(0.5, 0.95, False), (0.2, 0.8, True)])
def test_the_table_learns_as_the_lessons_q_learning_does(
    figure, monkeypatch, epsilon, gamma, slippery
):
    grid = figure(lesson(0), "grid")
    grid.press("step")
    assert grid.numbers("steps", "learned") == [1, 0] and "Q ← 0 + 1 ×" in grid.text("working")
    grid.set(epsilon=epsilon, gamma=gamma, slippery=slippery)
    grid.press("many", 4)

    # Each new table takes the next seed. Python gets its random numbers, for agent and ice alike.
    draw = iter(grid.randoms(seed=2 + slippery, count=12_000)).__next__
    dice = SimpleNamespace(random=draw, integers=lambda count: int(draw() * count))

    class SameLuck(gym.Wrapper):
        def reset(self, **_):
            self.unwrapped._np_random = SimpleNamespace(random=lambda: 0.5)
            start = self.env.reset()
            self.unwrapped._np_random = dice
            return start

    env = SameLuck(gym.make("FrozenLake-v1", is_slippery=slippery, disable_env_checker=True))
    monkeypatch.setattr(np.random, "default_rng", lambda seed: dice)
    q = tabular.q_learning(env, tabular.Settings(steps=4000, gamma=gamma, epsilon=epsilon), 0)[-1]
    truth = tabular.value_iteration(env.unwrapped.P, gamma)
    assert grid.numbers("steps", "learned", "truth") == approx([4000, q[0].max(), truth[0].max()])
    drawn = [float(label) for label in grid.labels("lake", ".tiny")]
    assert drawn == approx(q[q >= 0.005], abs=0.00501) and len(drawn) > 5


def test_a_greedy_table_learns_one_way_and_leaves_the_rest_empty(figure):
    grid = figure(lesson(0), "grid")
    grid.press("goal")
    assert grid.numbers("goals") == [1] and grid.labels("lake", ".tiny") == ["1"]
    filled = {}
    for epsilon in (0, 0.5):
        grid.press("again")
        grid.set(epsilon=epsilon)
        grid.press("many", 5)
        filled[epsilon] = int(grid.text("known").removesuffix(" of 35"))
    assert filled[0] <= 10 and filled[0.5] >= 20
    assert grid.labels("lake", ".number") == "0 1 2 3 4 6 8 9 10 13 14".split()


def test_the_arrow_keys_work_when_a_caption_offers_them(figure):
    game = figure("index.html", "cartpole")
    game.root.scroll_into_view_if_needed()
    before = game.numbers("left", "right")
    game.page.keyboard.press("ArrowLeft")
    assert game.numbers("left", "right") != before

    maze = figure(lesson(5), "novelty")
    maze.root.locator(".tile").nth(160).click()
    maze.root.get_by_role("button", name="Stay").click()
    (visited,) = maze.numbers("visited")
    for key in ("ArrowDown", "ArrowLeft"):
        maze.page.keyboard.press(key)
    assert maze.numbers("visited")[0] > visited


def test_the_bias_is_that_of_the_scripts_targets(figure):
    bias = figure(lesson(2), "max-bias")
    errors = bias.compute("bias", "return m.drawErrors(2000, 32, n.seeded(1));")
    first, second = (torch.tensor([state[n] for state in errors]) for n in ("first", "second"))
    zeros = torch.zeros(len(errors))
    states = batch(dqn, reward=zeros, terminated=zeros, next_obs=torch.arange(len(errors)))
    for state, (actions, noise) in enumerate([(10, 1), (1, 1), (2, 0.35), (32, 2), (5, 0)]):
        bias.set(actions=actions, noise=noise)
        one, other = ((noise * each[:, :actions]).__getitem__ for each in (first, second))
        single = dqn.td_target(one, one, states, gamma=1)
        double = double_dqn.td_target(one, other, states, gamma=1)
        expected = [single[state], double[state], single.mean(), double.mean()]
        shown = bias.numbers("max", "double", "max-bias", "double-bias")
        assert shown == approx([value.item() for value in expected], abs=1e-5)

        def density(x, n=actions):  # Of the largest of n normal draws.
            return n * stats.norm.pdf(x) * stats.norm.cdf(x) ** (n - 1)

        exact = noise * integrate.quad(lambda x: x * density(x), -8, 8)[0]
        assert shown[2:] == approx([exact, 0], abs=3 * noise / len(errors) ** 0.5)
        bias.press("another")


def test_the_sum_tree_draws_and_weighs_as_the_buffer_does(figure):
    drawn = figure(lesson(3), "sum-tree")
    priorities = np.array([3, 0.5, 10, 1, 7.5, 2, 0.5, 4])
    drawn.set(**{f"p{slot}": f"{priority:g}" for slot, priority in enumerate(priorities)})
    for alpha, beta, dart in [(1, 0.4, 0), (0.6, 1, 0.37), (0, 0.5, 0.25), (0.35, 0, 1)]:
        drawn.set(alpha=alpha, beta=beta, dart=dart)
        tree = SumTree(8)
        tree.update(range(8), priorities**alpha)
        chances = tree[range(8)] / tree.total
        weights = dqn_per.importance_weights(chances, beta)
        for row, expected in dict(chance=chances, weight=weights, say=chances * weights).items():
            assert drawn.numbers(*(f"{row}{slot}" for slot in range(8))) == approx(expected)
        assert f"Slot {tree.find(dart * tree.total)} is drawn" in drawn.text("working")
        sums = drawn.labels("tree", ".strong")
        assert list(map(float, sums)) == approx(tree._nodes[1:], abs=0.00501)
    assert (
        drawn.labels("tree", ".number")
        == drawn.root.locator(".slot").all_inner_texts()
        == [*"01234567"]
    )


def test_the_projection_is_that_of_rl_helpers(figure):
    shown = figure(lesson(4), "projection")
    # At first it is the lesson's example by hand.
    assert shown.labels("stages", ".haloed:not(.start)")[6:] == ["0.05", "0.45", "0.45", "0.05"]
    cases = [(5, 1.5, 1, False), (5, 0.25, 0.9, True), (51, -0.85, 0.97, False), (9, 2, 0, False)]
    for count, reward, gamma, terminated in cases:
        shown.set(atoms=count, reward=reward, gamma=gamma, terminated=terminated)
        probs = torch.tensor(shown.compute("projection", f"return m.example({count}).probs;"))
        atoms, discount = torch.linspace(-2, 2, count), torch.tensor([gamma * (1.0 - terminated)])
        rewards = torch.tensor([float(reward)])
        (projected,) = project_distribution(atoms, probs[None], rewards, discount)
        network = SimpleNamespace(atoms=atoms, logits=lambda _, p=probs: p.log().view(1, 1, -1))
        step = batch(c51, reward=rewards, terminated=torch.tensor([float(terminated)]))
        means = [(rewards + discount * (probs @ atoms)).item(), (projected @ atoms).item()]
        expected = [*means, c51.clipped_mass(network, step, gamma)]
        assert shown.numbers("before", "after", "clipped") == approx(expected, abs=1e-5)
        bars = shown.root.locator("rect.one").evaluate_all(
            "(bars) => bars.map((bar) => bar.height.baseVal.value)"
        )
        above = shown.root.locator("rect.plain").evaluate_all(
            "(bars) => bars.map((bar) => bar.height.baseVal.value)"
        )
        assert np.divide(bars, sum(above)) == approx(projected.numpy(), abs=1e-5)  # One scale.
        assert probs[count // 2] / probs[0] == approx(4)  # One shape, whatever the atoms.


def test_the_novelty_bonus_is_that_of_the_scripts_model(figure):
    maze = figure(lesson(5), "novelty")
    # Do what the figure does on a step to the right, a click and two stays, and note the batches.
    twin = maze.compute(
        "novelty",
        f"""const batches = [], learn = m.RandomDistillation.prototype.learn;
        m.RandomDistillation.prototype.learn = function (batch) {{
          batches.push(batch); learn.call(this, batch); }};
        const walk = new m.Walk({cql_rnd.HARD.split()}, n.seeded(1));
        const visits = [[2, 2], [3, 2], [17, 8], [17, 8], [17, 8]].map(([x, y]) => {{
          const [lessons, cell] = [batches.length, walk.at(x, y)];
          walk.visit(cell);
          return [lessons, walk.visited.map(({{ x, y }}) => [x, y]), [x, y]];
        }});
        return {{ batches, visits, first: new m.RandomDistillation(n.seeded(1)) }};""",
    )
    model, env = cql_rnd.RandomDistillation(2).double(), cql_rnd.Maze(cql_rnd.HARD)
    layers = twin["first"]["fixed"] + twin["first"]["predictor"]
    values = [layer[part] for layer in layers for part in ("weight", "bias")]
    for parameter, value in zip(model.parameters(), values, strict=True):
        parameter.data = torch.tensor(value, dtype=torch.float64).view_as(parameter)
    optimizer = torch.optim.Adam(model.parameters(), cql_rnd.Args().learning_rate)

    def errors(observations):
        return model(batch(cql_rnd, next_obs=torch.tensor(np.array(observations, dtype=float))))

    def observe(cell):
        env.position = np.add(cell, 0.5)
        return env.observe()

    far_room = maze.root.locator(".tile").nth(int((env.grid.T != "#").ravel()[: 8 * 21 + 17].sum()))
    moves = [lambda: None, lambda: maze.root.locator(".board").press("ArrowRight"), far_room.click]
    moves += [lambda: maze.press("stay")] * 2
    learned, bonuses = 0, []
    for move, (lessons, visited, cell) in zip(moves, twin["visits"], strict=True):
        for observations in twin["batches"][learned:lessons]:
            optimizer.zero_grad()
            errors(observations).mean().backward()
            optimizer.step()
        learned, found = lessons, errors([observe(each) for each in visited])
        error, bonus = (
            x[visited.index(cell)].item() for x in (found, cql_rnd.novelty_bonus(found))
        )
        move()
        shown = maze.numbers("error", "bonus", "visited")
        assert shown == approx([error, bonus, len(visited)], rel=1e-3)
        bonuses.append(bonus)
    assert bonuses[2] > 4 and bonuses[2] > bonuses[4]
    maze.press("wander")
    assert maze.numbers("visited")[0] > len(visited) + 3


@pytest.mark.parametrize(("alpha", "guess", "greedy"), [(0, 5, "D"), (0.25, 6, "B"), (9, 5, "A")])
def test_the_conservative_values_are_those_of_the_scripts_loss(figure, alpha, guess, greedy):
    shown = figure(lesson(6), "cql")
    shown.set(alpha=f"{alpha**0.5:g}", guess=guess)  # The slider is spaced by the square root.
    actions, targets = torch.tensor([0] * 7 + [1] * 2 + [2]), torch.tensor([2.0] * 7 + [3, 3, 1])
    q = torch.tensor([0.0, 0, 0, guess], requires_grad=True)
    data, optimizer = batch(cql_rnd, action=actions), torch.optim.SGD([q], lr=0.2)

    def losses():
        loss, _ = cql_rnd.td_loss(lambda _: q.expand(10, 4), data, targets, "mse")
        return loss, cql_rnd.cql_penalty(q.expand(10, 4), actions).mean()

    for _ in range(500):
        loss, penalty = losses()
        optimizer.zero_grad()
        (loss + alpha * penalty).backward()
        optimizer.step()
    assert shown.numbers("loss", "penalty") == approx([x.item() for x in losses()], abs=1e-4)
    drawn = [float(label.replace("−", "-")) for label in shown.labels("values", ".haloed")]
    assert drawn == approx(q.tolist(), abs=0.0051)
    assert shown.text("greedy") == "ABCD"[q.argmax()] == greedy


@pytest.fixture
def network():
    agent = json.loads(WEIGHTS.read_bytes())
    network = dqn.QNetwork(4, 2, dqn.Args(hidden_sizes=tuple(agent["hidden_sizes"])))
    for name, tensor in network.named_parameters():
        tensor.data.view(-1).numpy()[:] = np.frombuffer(
            base64.b64decode(agent["weights"][name]), "<f4"
        )
    return network


def test_the_front_pages_agent_is_dqns_network_in_gymnasiums_cartpole(figure, network):
    game, env = figure("index.html", "cartpole"), gym.make("CartPole-v1").unwrapped
    env.reset()
    env.state, steps = 0.1 * np.array(game.randoms(seed=1, count=4)) - 0.05, 0

    def play(count):
        """Step both, unless the pole falls. Returns the Q-values that they agree on."""
        nonlocal steps
        for _ in range(count):
            if env.steps_beyond_terminated is None:
                env.step(int(np.argmax(dqn.action_values(network, np.float32(env.state)))))
                game.press("step")
                steps += 1
        q = dqn.action_values(network, np.float32(env.state))
        assert game.numbers("left", "right", "steps") == approx([*q, steps], abs=1e-3)
        return q

    calm = play(12)
    assert min(calm) > 100  # As the caption says.
    game.press("pushLeft")
    env.state[3] -= 0.8
    pushed = play(0)
    assert abs(pushed[0] - pushed[1]) > 2 * abs(calm[0] - calm[1])
    play(12)
    for _ in range(5):
        game.root.locator(".board").press("ArrowRight")
        env.state[3] += 0.8
    play(12)
    assert env.steps_beyond_terminated == 0 and "12°" in "".join(game.labels("stage"))


@emulates_media
def test_the_front_pages_agent_plays_by_itself_unless_motion_is_unwanted(figure):
    still = figure("index.html", "cartpole")
    still.root.scroll_into_view_if_needed()
    still.page.evaluate(TEN_FRAMES)
    assert still.numbers("steps") == [0]

    game = figure("index.html", "cartpole", width=PHONE, motion=True)
    game.root.scroll_into_view_if_needed()
    game.page.wait_for_function("document.querySelector('[data-show=steps]').dataset.value > 20")
    game.press("pause")
    assert game.root.get_by_text("Play", exact=True).is_visible()
    before = game.numbers("left", "right", "steps")
    game.root.locator(".board").tap(position={"x": 5, "y": 60})
    after = game.numbers("left", "right", "steps")
    assert after[:2] != before[:2] and after[2] == before[2]


def test_the_front_pages_agent_balances_for_a_whole_episode(network):
    env, rng = gym.make("CartPole-v1"), np.random.default_rng(0)
    for seed in range(101, 104):
        (obs, _), terminated, truncated = env.reset(seed=seed), False, False
        while not (terminated or truncated):
            obs, _, terminated, truncated, _ = env.step(dqn.select_action(network, obs, rng))
        assert not terminated
