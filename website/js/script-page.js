// A script's page: copying its code with the comments in place, and the switch for differences.
import { copyButton } from "./copying.js";

/** Lines of the script, counted from 1, without the indentation that they share. */
function excerpt(lines, first, last) {
  const chosen = lines.slice(first - 1, last);
  const indents = chosen.filter((line) => line.trim()).map((line) => line.search(/\S/));
  return `${chosen.map((line) => line.slice(Math.min(...indents))).join("\n")}\n`;
}

function offerCopies({ source, alone }) {
  const lines = source.split("\n");
  document.querySelector(".take-home .ways")?.append(copyButton("Copy the file", () => alone));
  for (const block of document.querySelectorAll("[data-lines]")) {
    const [first, last] = block.dataset.lines.split("-").map(Number);
    block.querySelector(".code").append(copyButton("Copy", () => excerpt(lines, first, last)));
  }
  // A selection over several rows would hold their comments as bare prose.
  document.addEventListener("copy", (event) => {
    const selected = (part) => getSelection().containsNode(part, true) && part.checkVisibility();
    const numbers = [...document.querySelectorAll(".line[id]")]
      .filter(selected)
      .map((line) => Number(line.id.slice(1)));
    if (!numbers.length || ![...document.querySelectorAll(".row > .prose")].some(selected)) return;
    event.clipboardData.setData("text/plain", excerpt(lines, numbers[0], numbers.at(-1)));
    event.preventDefault();
  });
}

/** Keep the switch in the address, so that it can be linked to, and keep the reader's place. */
function rememberSwitch(box) {
  const page = box.closest(".script");
  const show = () => page.classList.toggle("only-differences", box.checked);
  box.checked = new URLSearchParams(location.search).has("diff");
  show();
  if (box.checked)
    document.getElementById(location.hash.slice(1))?.scrollIntoView({ behavior: "instant" });
  box.addEventListener("change", () => {
    history.replaceState(
      null,
      "",
      location.pathname + (box.checked ? "?diff" : "") + location.hash,
    );
    const top = (part) => part.getBoundingClientRect().top;
    const staying = page.querySelectorAll(".opening, .block.differs, .block:target");
    const [nearest] = [...staying].sort((a, b) => Math.abs(top(a) - 100) - Math.abs(top(b) - 100));
    const before = Math.min(top(nearest), innerHeight / 2);
    show();
    scrollBy({ top: top(nearest) - before, behavior: "instant" });
  });
}

export function startScriptPage() {
  const [text, box] = ["script-text", "only-differences"].map((id) => document.getElementById(id));
  if (text) offerCopies(JSON.parse(text.textContent));
  if (box) rememberSwitch(box);
}
