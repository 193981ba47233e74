// Lesson 6: CQL's penalty, with alpha.
import { COUNTS, penalty, TARGETS, tdLoss, train } from "../models/cql.js";
import { argmax, range } from "../models/numbers.js";
import { bar, box, curve, dot, fixed, levels, line, scale, text } from "./drawing.js";

const NAMES = "ABCD";
const COLOURS = ["one", "three", "four", "two"];
const ALPHAS = range(81).map((index) => 9 * (index / 80) ** 2);
const LEVELS = [-4, -2, 0, 2, 4, 6];
const vertical = (height) => scale(-5, 7, height - 40, 4);

function values(q, width, height) {
  const [x, y] = [scale(-0.5, 3.5, 28, width), vertical(height)];
  const half = Math.min(22, (x(1) - x(0)) / 3);
  const bars = q.map((value, a) => {
    const labelAt = value < 0 ? y(0) : y(Math.max(value, TARGETS[a]));
    return [
      bar(x(a), 2 * half, y(0), y(value), `${COLOURS[a]}${a === argmax(q) ? "" : " pale"}`),
      COUNTS[a] && line(x(a) - half - 5, y(TARGETS[a]), x(a) + half + 5, y(TARGETS[a]), "target"),
      text(x(a), labelAt - 10, fixed(value, 2), "strong haloed"),
      text(x(a), height - 26, NAMES[a], `strong ${COLOURS[a]}`),
      text(x(a), height - 9, COUNTS[a] ? `${COUNTS[a]} of 10` : "never"),
    ];
  });
  return [levels(LEVELS, y, 26, width), bars];
}

function curves(trained, q, alpha, width, height) {
  // Spaced by the square root, since much happens near 0.
  const [root, y] = [scale(0, 3, 34, width - 18), vertical(height)];
  const x = (value) => root(Math.sqrt(value));
  const strip = trained.slice(0, -1).map((each, index) => {
    const [start, end] = [x(ALPHAS[index]), x(ALPHAS[index + 1])];
    return box(start, height - 40, end - start, 7, `fill crisp ${COLOURS[argmax(each)]}`);
  });
  const actions = COLOURS.map((colour, action) => {
    const points = trained.map((each, index) => [x(ALPHAS[index]), y(each[action])]);
    return [
      curve(points, colour),
      dot(x(alpha), y(q[action]), 4.5, `${colour} ringed`),
      text(width - 6, points.at(-1)[1], NAMES[action], `strong ${colour}`),
    ];
  });
  return [
    levels(LEVELS, y, 26, width - 18),
    strip,
    line(x(alpha), 4, x(alpha), height - 33, "axis dashed"),
    actions,
    [0, 0.1, 0.5, 1, 2, 4, 9].map((value) => text(x(value), height - 22, value)),
    text(width / 2 + 8, height - 7, "α"),
  ];
}

export default function cql(figure) {
  let trained;
  function retrain({ guess }) {
    trained = ALPHAS.map((alpha) => train(alpha, guess));
  }
  figure.on("guess", retrain);
  retrain(figure.settings);
  figure.start(({ alpha, guess }) => {
    const q = train(alpha, guess);
    figure.draw("values", (width, height) => values(q, width, height));
    figure.draw("curves", (width, height) => curves(trained, q, alpha, width, height));
    figure.show("greedy", NAMES[argmax(q)]);
    figure.show("penalty", penalty(q), 3);
    figure.show("loss", tdLoss(q), 3);
  });
}
