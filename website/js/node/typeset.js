// Read [[LaTeX, whether it stands alone], ...] as JSON, and write the HTML for each.
import { exit, stdin, stdout } from "node:process";
import { json } from "node:stream/consumers";
import katex from "katex";

// KaTeX never breaks a line in its display mode, so a phone would cut a long formula off. Its inline
// mode does. Formulas that stand side by side are set apart, so that they break between them first.
function typeset([latex, alone]) {
  const parts = alone ? latex.split(/(?:\\qquad\s*)+/).map((x) => `\\displaystyle ${x}`) : [latex];
  try {
    return parts.map((part) => katex.renderToString(part, { strict: false })).join("");
  } catch (error) {
    console.error(`cannot typeset ${latex.trim()}\n${error.message}`);
    return exit(1);
  }
}

stdout.write(JSON.stringify((await json(stdin)).map(typeset)));
