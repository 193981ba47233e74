// Lesson 0: Q-learning on the lake, a step at a time.
import { ACTIONS, isEnd, LAKE, Learner, MOVES, valueIteration } from "../models/lake.js";
import { seeded } from "../models/numbers.js";
import { box, dot, fixed, shape, short, text } from "./drawing.js";

const PATIENCE = 5000; // Steps after which "To the goal" gives up.

/** A square with a triangle for each action, as blue as its value. */
function square(values, x, y, half, updated) {
  return MOVES.map(([across, down], action) => {
    const [edgeX, edgeY] = [x + across * half, y + down * half];
    const corners = [-1, 1].map((side) => [
      edgeX + side * down * half,
      edgeY + side * across * half,
    ]);
    const value = values[action];
    const style = `wedge${action === updated ? " updated" : ""}`;
    const best = value > 0 && value === Math.max(...values);
    const label = value < 0.995 ? fixed(value, 2).slice(1) : "1";
    return [
      shape("polygon", { points: [[x, y], ...corners], class: style, style: `--heat: ${value}` }),
      value >= 0.005 &&
        text(x + 0.66 * across * half, y + 0.7 * down * half, label, best ? "tiny strong" : "tiny"),
    ];
  });
}

function lake(learner, last, width, height) {
  const size = Math.min(width, height) / 4;
  const centre = (state) => [
    width / 2 + ((state % 4) - 1.5) * size,
    height / 2 + (Math.floor(state / 4) - 1.5) * size,
  ];
  const half = size / 2 - 2;
  const squares = learner.q.map((values, state) => {
    const [x, y] = centre(state);
    if (!isEnd(state)) return square(values, x, y, half, last?.state === state && last.action);
    const name = LAKE[state] === "G" ? "goal" : "hole";
    return [box(x - half, y - half, 2 * half, 2 * half, name), text(x, y, name, "on-dark")];
  });
  const numbers = learner.q.map((_, state) => {
    const here = state === learner.state;
    const place = centre(state);
    return (
      !isEnd(state) && [
        dot(...place, 10, here ? "two ringed" : "paper"),
        text(...place, state, here ? "number on-dark" : "number"),
      ]
    );
  });
  return [squares, numbers];
}

function working(last, learner) {
  if (!last) return "The table is all zeros, so every move is as good as any other.";
  const { state, action, next, reward, old, target } = last;
  const where = { G: "the goal", H: "a hole" }[LAKE[next]] ?? `square ${next}`;
  const fine = (value) => short(value, 3); // With fewer digits, a late update seems to do nothing.
  const future = `${reward} + ${learner.gamma} × ${fine(last.ahead)} = `;
  return [
    `${last.explore ? "At random" : "Greedy"}: ${ACTIONS[action]} from ${state}, to ${where}.`,
    `y = ${last.terminated ? "r = " : future}${fine(target)}`,
    `Q ← ${fine(old)} + ${short(last.rate)} × (${fine(target)} − ${fine(old)})`,
    `  = ${fine(learner.q[state][action])}`,
  ].join("\n");
}

export default function grid(figure) {
  let learner, truth, last;
  let seed = 0;
  function again({ gamma, slippery }) {
    learner = new Learner(gamma, slippery, seeded(++seed));
    truth = valueIteration(gamma, slippery);
    last = null;
  }
  function play(epsilon, steps, untilGoal = false) {
    for (let step = 0; step < steps; step++) {
      last = learner.step(epsilon);
      if (untilGoal && last.reward) return;
    }
  }

  for (const name of ["again", "gamma", "slippery"]) figure.on(name, again);
  figure.on("step", ({ epsilon }) => play(epsilon, 1));
  figure.on("goal", ({ epsilon }) => play(epsilon, PATIENCE, true));
  figure.on("many", ({ epsilon }) => play(epsilon, 1000));
  again(figure.settings);
  figure.start(() => {
    figure.draw("lake", (width, height) => lake(learner, last, width, height));
    figure.show("working", working(last, learner));
    figure.show("steps", learner.steps, 0);
    figure.show("goals", learner.goals, 0);
    const pairs = truth.flat().map((value, index) => [value, learner.q.flat()[index]]);
    const wanted = pairs.filter(([value]) => value > 0);
    const known = wanted.filter(([value, learned]) => Math.abs(learned - value) < 0.1 * value);
    figure.show("known", `${known.length} of ${wanted.length}`);
    figure.show("learned", Math.max(...learner.q[0]), 3);
    figure.show("truth", Math.max(...truth[0]), 3);
  });
}
