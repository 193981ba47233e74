"""`watch`: evaluate a saved agent, and record an episode as a GIF or show it in a window."""

import argparse
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from dqn_tools import ToolError
from dqn_tools.agent.drawing import FORBIDDEN, draw
from dqn_tools.agent.episodes import Moment, play
from dqn_tools.agent.evaluate import MOST_EPISODES, fresh_episodes, report
from dqn_tools.agent.loading import add_agent_arguments, agent_from
from dqn_tools.agent.rules import seed_effect
from dqn_tools.common import check_output, number, writing
from dqn_tools.shell import tool_command
from dqn_tools.source.scripts import messages_of

Frame = tuple[Image.Image, float]  # A picture, and the seconds for which it shows.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, count = parser.add_argument, number(int, 1)
    add_agent_arguments(parser)
    add("--out", type=Path, help="the GIF to write (default: agent.gif, or none with --live)")
    add("--live", action="store_true", help="show the episode in a window")
    add("--episodes", type=number(int, 0, MOST_EPISODES), help="to score (default: as in the run)")
    add("--seed", type=number(int, 0, 2**30), help="each gives other episodes, to score and show")
    add("--every", type=count, default=1, help="show only every this many steps, to speed it up")
    add("--max-frames", type=count, default=1000, help="stop after this many (default: 1000)")


def frames_of(moments: Iterable[Moment]) -> Iterator[Frame]:
    """Draw each moment. The bars' scale widens to hold every value so far, and 0."""
    low = high = 0.0
    for moment in moments:
        values = moment.q_values[moment.q_values > FORBIDDEN]
        low, high = float(np.min(values, initial=low)), float(np.max(values, initial=high))
        yield draw(moment, (low, high)), moment.seconds


def shown_live(frames: Iterable[Frame], title: str) -> Iterator[Frame]:
    """Pass the frames on, showing each in a window, until that is closed."""
    import pygame

    window, clock = None, pygame.time.Clock()
    try:
        for image, seconds in frames:
            if window is None:
                pygame.display.init()
                driver = pygame.display.get_driver()
                if driver in ("offscreen", "dummy") and "SDL_VIDEODRIVER" not in os.environ:
                    raise pygame.error("there is no display")
                window = pygame.display.set_mode(image.size)
                pygame.display.set_caption(title)
            window.blit(pygame.image.frombytes(image.tobytes(), image.size, "RGB"), (0, 0))
            pygame.display.flip()
            clock.tick(1 / seconds)
            yield image, seconds
            if any(event.type == pygame.QUIT for event in pygame.event.get()):
                return
    except pygame.error as error:
        raise ToolError(f"cannot open a window: {error}. Record with --out instead.") from None
    finally:
        pygame.display.quit()


def main(options: argparse.Namespace) -> int:
    out = options.out or (None if options.live else Path("agent.gif"))
    check_output(out, ".gif")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if not options.live:
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    agent = agent_from(options)
    if not agent.run.has_simulator:
        script = ["--script", options.script] if options.script else []
        instead = tool_command("evaluate", options.run_dir, *script)
        raise ToolError(f"this run learned from a log, and has no simulator. Judge it: {instead}")
    if agent.run.reward_shift:
        print(agent.shift_note, "Its returns are the task's own.")

    with messages_of(agent.script, options.run_dir):
        if episodes := agent.args.eval_episodes if options.episodes is None else options.episodes:
            if options.seed is None and episodes == agent.args.eval_episodes and not options.best:
                results = agent.script.evaluate(agent.network, agent.args)
                print("These are the run's own evaluation episodes. For fresh ones, give --seed.")
            else:  # best.pt was chosen on the run's own episodes, which would flatter it.
                results = fresh_episodes(agent, episodes, options.seed or 0)
            print(report(agent, results, seed_effect(agent) != "before"), flush=True)
        last, moments = options.max_frames * options.every, play(agent, options.seed or 0)
        frames = frames_of(itertools.islice(moments, 0, last, options.every))
        if options.live:
            frames = shown_live(frames, agent.args.env_id)
        kept = [(image.quantize(64), seconds) for image, seconds in frames if out]

    if out:
        images = [image for image, _ in kept]
        # Browsers slow down any frame shorter than 20 ms. The last one lingers before the loop.
        durations = [max(20, round(1000 * seconds, -1)) for _, seconds in kept[:-1]] + [1000]
        with writing(out) as path:
            images[0].save(
                path, save_all=True, append_images=images[1:], duration=durations, loop=0
            )
        limit = " (the most that --max-frames allows)" if len(kept) == options.max_frames else ""
        print(f"Wrote {out}: {len(kept)} frames{limit}")
    return 0
