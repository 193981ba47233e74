// Present a deck with reveal.js. Each heading of its Markdown is a slide, and each quote its notes.
import Reveal from "reveal.js";
import Notes from "reveal.js/plugin/notes";
import { startFigures } from "./figures/index.js";

const cover = document.querySelector(".slides > section");
cover.classList.add("cover");
cover.dataset.backgroundColor = "#123a78";
cover.after(...cover.querySelectorAll(":scope > section"));
for (const link of document.querySelectorAll(".headerlink")) link.remove();
for (const quote of document.querySelectorAll(".slides blockquote")) {
  const notes = Object.assign(document.createElement("aside"), { className: "notes" });
  notes.append(...quote.childNodes);
  quote.replaceWith(notes);
}
startFigures();

new Reveal({
  width: 1280,
  height: 720,
  margin: 0.02,
  center: false,
  display: "flex",
  hash: true,
  slideNumber: "c/t",
  transition: "none",
  backgroundTransition: "none",
  scrollActivationWidth: null, // On a phone too, show one slide at a time.
  pdfMaxPagesPerSlide: 1,
  plugins: [Notes],
  // A figure's controls keep their own keys. A presenter's remote sends Page Up and Down.
  keyboardCondition: ({ key, target }) => key.startsWith("Page") || !target.closest?.(".play"),
}).initialize();

// reveal.js ignores all keys while a slider has the focus, so the remote's must take that away.
addEventListener(
  "keydown",
  ({ key }) => {
    if (key.startsWith("Page")) document.activeElement.blur();
  },
  { capture: true },
);
