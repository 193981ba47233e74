// Lesson 3: priorities in a sum-tree, with alpha and beta.
import { range, sum } from "../models/numbers.js";
import { descend, importanceWeights, sumTree } from "../models/replay.js";
import { box, line, scale, shape, short, text } from "./drawing.js";

const SLOTS = 8;

function tree(nodes, path, width) {
  const passed = (node) => path.some((each) => each.node === node);
  const place = (node) => {
    const depth = Math.floor(Math.log2(node));
    return [((node - 2 ** depth + 0.5) / 2 ** depth) * width, 66 + 39 * depth];
  };
  const edge = (node) =>
    line(...place(node >> 1), ...place(node), passed(node) ? "stroke two" : "axis");
  const half = Math.min(24, width / SLOTS / 2 - 2);
  const label = (node) => {
    const [x, y] = place(node);
    return [
      box(x - half, y - 11, 2 * half, 22, passed(node) ? "node passed" : "node", { rx: 11 }),
      text(x, y, short(nodes[node], half < 20 ? 1 : 2), "strong"),
    ];
  };
  const all = range(nodes.length).slice(1);
  return [all.slice(1).map(edge), all.map(label)];
}

/** The leaves laid end to end, and the dart above them. */
function numberLine(leaves, slot, distance, width) {
  const x = scale(0, sum(leaves), 6, width - 6);
  const pieces = leaves.map((leaf, index) => {
    const [start, length] = [x(sum(leaves.slice(0, index))), x(leaf) - x(0)];
    const colour = index === slot ? "two" : "plain";
    return [
      box(start, 14, Math.max(length - 1.5, 1), 18, `fill ${colour}`),
      length > 9 &&
        text(start + length / 2 - 0.75, 23, index, `number ${index === slot ? "on-dark" : ""}`),
    ];
  });
  const tip = x(distance);
  return [pieces, shape("polygon", { points: [tip, 14, tip - 6, 1, tip + 6, 1], class: "dart" })];
}

function working(nodes, path) {
  const turns = path.slice(1).map(({ node }, depth) => {
    const [remaining, left] = [short(path[depth].remaining), short(nodes[node & ~1])];
    return node % 2
      ? `${remaining} ≥ ${left}: subtract, go right.`
      : `${remaining} < ${left}: go left.`;
  });
  return turns.join("  ");
}

export default function sumTreeFigure(figure) {
  figure.start((settings) => {
    const leaves = range(SLOTS).map((slot) => settings[`p${slot}`] ** settings.alpha);
    const nodes = sumTree(leaves);
    const distance = settings.dart * nodes[1];
    const path = descend(nodes, distance);
    const hit = path.at(-1).node - SLOTS;
    const chances = leaves.map((leaf) => leaf / nodes[1]);
    const weights = importanceWeights(chances, settings.beta);

    figure.draw("tree", (width) => [
      tree(nodes, path, width),
      numberLine(leaves, hit, distance, width),
    ]);
    figure.show("working", `${working(nodes, path)}  Slot ${hit} is drawn.`);
    for (const slot of range(SLOTS)) {
      figure.show(`chance${slot}`, chances[slot]);
      figure.show(`weight${slot}`, weights[slot]);
      figure.show(`say${slot}`, chances[slot] * weights[slot], 3);
    }
  });
}
