// The categorical projection of rl_helpers.py, on atoms from -2 to 2.
import { clamp, range, sum } from "./numbers.js";

/** A distribution to project. With five atoms it is the lesson's, and more fill in its shape. */
export function example(count) {
  const atoms = range(count).map((index) => -2 + (4 * index) / (count - 1));
  const odds = atoms.map((z) => 2 ** -Math.abs(z));
  return { atoms, probs: odds.map((odd) => odd / sum(odds)) };
}

/** Where each atom moves to, how it is shared out, and the distribution that results. */
export function project(atoms, probs, reward, discount) {
  const last = atoms.length - 1;
  const spacing = (atoms[last] - atoms[0]) / last;
  const moved = atoms.map((atom) => reward + discount * atom);
  const shares = moved.flatMap((place, from) => {
    const position = clamp((place - atoms[0]) / spacing, 0, last);
    const lower = Math.min(Math.floor(position), last - 1);
    const upperShare = probs[from] * (position - lower);
    return [
      { from, to: lower, share: probs[from] - upperShare },
      { from, to: lower + 1, share: upperShare },
    ];
  });
  const projected = atoms.map(() => 0);
  for (const { to, share } of shares) projected[to] += share;
  const outside = (place) => place < atoms[0] - 1e-9 || place > atoms[last] + 1e-9;
  return { moved, shares, projected, clipped: sum(probs.filter((_, i) => outside(moved[i]))) };
}
