// Keyboard shortcuts: `j` and `k` move between rows, and other keys activate their `data-key`.

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (target instanceof HTMLInputElement || target instanceof HTMLSelectElement) {
    if (key === "Escape") target.blur();
    return;
  }
  if (event.metaKey || event.ctrlKey !== event.altKey) return; // Both together are AltGr.
  const isRowKey = key === "j" || key === "k";
  const element = isRowKey
    ? neighbour(key === "j" ? 1 : -1)
    : document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (!(element instanceof HTMLElement)) return;
  event.preventDefault();
  if (isRowKey || element instanceof HTMLInputElement) element.focus();
  else element.click();
});

/** @param {1 | -1} step */
function neighbour(step) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const at = rows.findIndex((row) => row === document.activeElement);
  return rows[at < 0 ? 0 : at + step];
}
