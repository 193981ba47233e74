// Lesson 4: the categorical projection, with the reward and gamma.
import { argmax, dot, sum } from "../models/numbers.js";
import { example, project } from "../models/projection.js";
import { bar, box, fixed, line, scale, shape, short, text } from "./drawing.js";

const [TOP, MIDDLE, BOTTOM] = [78, 178, 304]; // The three rows' baselines.
const TALLEST = 52;

function stages(atoms, probs, { moved, shares, projected }, width) {
  const x = scale(-4.1, 4.1, 0, width);
  const thickness = Math.min(0.6 * (x(atoms[1]) - x(atoms[0])), 18);
  // Atoms that land on one spot make one bar.
  const piled = moved.map((place) => sum(probs.filter((_, index) => moved[index] === place)));
  // All rows share one scale. Where the bars are too close for labels, the tallest still has its own.
  const unit = TALLEST / Math.max(...probs, ...piled, ...projected);
  const top = (base, heights, index) => base - heights[index] * unit;

  const row = (base, places, heights, colour, labelled) => [
    line(0, base, width, base, "axis"),
    places.map((place, index) => [
      bar(x(place), thickness, base, top(base, heights, index), colour),
      (labelled || index === argmax(heights)) &&
        heights[index] >= 0.005 &&
        text(x(place), top(base, heights, index) - 8, fixed(heights[index], 2), "strong haloed"),
    ]),
  ];
  const flow = (x0, y0, x1, y1, share, colour) => {
    const d = `M${x0} ${y0}C${x0} ${(y0 + y1) / 2} ${x1} ${(y0 + y1) / 2} ${x1} ${y1}`;
    const strokeWidth = Math.min(thickness, (share / Math.max(...probs)) * thickness * 0.6);
    return shape("path", { d, class: `flow ${colour}`, "stroke-width": strokeWidth });
  };
  const roomy = x(atoms[1]) - x(atoms[0]) > 30;
  return [
    box(x(-2), 0, x(2) - x(-2), BOTTOM, "support"),
    atoms.map((z, i) => flow(x(z), TOP, x(moved[i]), top(MIDDLE, piled, i), probs[i], "plain")),
    shares.map(({ from, to, share }) =>
      flow(x(moved[from]), MIDDLE, x(atoms[to]), top(BOTTOM, projected, to), share, "two"),
    ),
    row(TOP, atoms, probs, "plain", roomy),
    row(MIDDLE, moved, piled, "two", false),
    row(BOTTOM, atoms, projected, "one", roomy),
    text(0, TOP - 44, "Next state, Z", "start strong haloed"),
    text(0, MIDDLE - 44, "Moved, r + γZ", "start strong haloed two"),
    text(0, BOTTOM - 44, "Projected, m", "start strong haloed one"),
    [-4, -3, -2, -1, 0, 1, 2, 3, 4].map((value) => text(x(value), BOTTOM + 14, short(value))),
  ];
}

export default function projection(figure) {
  figure.start((settings) => {
    const { atoms, probs } = example(settings.atoms);
    const result = project(atoms, probs, settings.reward, settings.terminated ? 0 : settings.gamma);
    figure.draw("stages", (width) => stages(atoms, probs, result, width));
    figure.show("before", dot(result.moved, probs), 3);
    figure.show("after", dot(atoms, result.projected), 3);
    figure.show("clipped", result.clipped);
  });
}
