/** A button that copies what `text()` gives. It is hidden where the browser would not allow that. */
export function copyButton(label, text) {
  const button = document.createElement("button");
  Object.assign(button, { type: "button", textContent: label, hidden: !navigator.clipboard });
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(text());
    button.textContent = "Copied";
  });
  button.addEventListener("blur", () => {
    button.textContent = label;
  });
  return button;
}
