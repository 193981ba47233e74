// All that runs on an ordinary page, beside the theme's own scripts.
import { copyButton } from "./copying.js";
import { startFigures } from "./figures/index.js";
import { startScriptPage } from "./script-page.js";

function addCopyButtons() {
  for (const block of document.querySelectorAll('[data-language]:not([data-language="diff"])')) {
    block.append(copyButton("Copy", () => block.querySelector("pre").textContent.trimEnd()));
  }
}

/** On a narrow screen the theme opens its sidebars with labels, which no key can reach. */
function openSidebarsByKeyboard() {
  for (const label of document.querySelectorAll(".nav-overlay-icon, .toc-overlay-icon")) {
    const drawer = label.htmlFor === "__toc" ? ".toc-drawer" : ".sidebar-drawer";
    Object.assign(label, { tabIndex: 0, role: "button", ariaLabel: label.control.ariaLabel });
    label.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      label.click();
      document.querySelector(`${drawer} li li a, ${drawer} .sidebar-brand`)?.focus();
    });
    document.addEventListener("keydown", (event) => {
      if (event.key !== "Escape" || !label.control.checked || !label.checkVisibility()) return;
      label.control.checked = false;
      label.focus();
    });
  }
}

/** A chart leads to its own file, which a phone can enlarge. */
function letChartsOpen() {
  for (const image of document.querySelectorAll(".picture img")) {
    const link = Object.assign(document.createElement("a"), { href: image.src, title: "Enlarge" });
    image.replaceWith(link);
    link.append(image);
  }
}

startFigures();
addCopyButtons();
openSidebarsByKeyboard();
letChartsOpen();
startScriptPage();
