// What every figure does with its HTML: read the controls, show numbers, and redraw.
import { fixed, short } from "./drawing.js";

export class Figure {
  constructor(root) {
    this.root = root;
    this.form = root.querySelector("form");
    this.data = JSON.parse(root.querySelector("script")?.textContent ?? "null");
    this.form.addEventListener("submit", (event) => event.preventDefault());
  }

  /** Each control's number, or whether it is ticked, by its name. */
  get settings() {
    const value = (input) =>
      input.type === "checkbox" ? input.checked : input.valueAsNumber ** (input.dataset.power ?? 1);
    const inputs = [...this.form.querySelectorAll("input")];
    return Object.fromEntries(inputs.map((input) => [input.name, value(input)]));
  }

  /** Draw now, and again whenever a control moves or the width changes. */
  start(render) {
    this.render = () => {
      for (const label of this.form.querySelectorAll("[data-setting]")) {
        label.textContent = short(this.settings[label.dataset.setting]);
        this.form.elements[label.dataset.setting].ariaValueText = label.textContent;
      }
      render(this.settings);
    };
    this.form.addEventListener("input", this.render);
    // Not at once: drawing can change the height, which would call the observer again.
    new ResizeObserver(() => requestAnimationFrame(this.render)).observe(this.form);
    this.render();
  }

  /** Do something when a button is pressed or a control moves, and redraw. */
  on(name, act) {
    const control = this.form.elements[name];
    const isButton = control.type === "button";
    control.addEventListener(isButton ? "click" : "input", () => {
      act(this.settings);
      if (isButton) this.render();
    });
  }

  /** Do something when an arrow key is pressed, and redraw. Up and down also scroll the page, so a
   * figure that uses them must have been clicked or tabbed to. For the others, it need only show. */
  onArrows(directions, act) {
    const board = this.root.querySelector(".board");
    // Some browsers do not give a button the focus when it is clicked.
    this.form.addEventListener("click", () => this.root.matches(":focus-within") || board.focus());
    document.addEventListener("keydown", (event) => {
      const { top, bottom } = board.getBoundingClientRect();
      const offered = !directions.includes("Up") && bottom > 0 && top < innerHeight;
      if (!this.root.contains(event.target) && !(offered && !event.target.matches("input"))) return;
      const direction = event.key.replace("Arrow", "");
      if (!directions.includes(direction) || event.altKey || event.metaKey) return;
      event.preventDefault();
      act(direction);
      this.render();
    });
  }

  /** Do something when a drawing is clicked, given the place in its own pixels, and redraw. */
  onClick(name, act) {
    const svg = this.root.querySelector(`[data-draw="${name}"]`);
    svg.addEventListener("click", (event) => {
      const { left, top, width } = svg.getBoundingClientRect();
      const ratio = svg.viewBox.baseVal.width / width; // A slide is scaled.
      act((event.clientX - left) * ratio, (event.clientY - top) * ratio);
      this.render();
    });
  }

  /** Show a text, or a rounded number. The whole of it stays in `data-value`. */
  show(name, value, digits = 2) {
    const place = this.root.querySelector(`[data-show="${name}"]`);
    const shown = typeof value === "number" ? fixed(value, digits) : value;
    if (place.textContent !== shown) place.textContent = shown;
    place.dataset.value = value;
  }

  /** Fill a drawing with the shapes that `make(width, height)` returns. */
  draw(name, make) {
    const svg = this.root.querySelector(`[data-draw="${name}"]`);
    const [width, height] = [svg.clientWidth || 320, Number(svg.getAttribute("height"))];
    svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    svg.replaceChildren(...make(width, height).flat(Infinity).filter(Boolean));
  }
}
