// The script of every page: it refreshes live regions, and submits a form when a menu changes.

import "./keys.js";
import { fetchOk, pause } from "./fetch.js";
import { Log } from "./log.js";

const REFRESH_MS = 1000;

document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLSelectElement) target.form?.requestSubmit();
});

document.addEventListener("submit", (event) => {
  const question = event.target instanceof HTMLFormElement && event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.addEventListener("pointerover", ({ target }) => {
  if (target instanceof HTMLTimeElement) target.title = new Date(target.dateTime).toLocaleString();
});

/**
 * @param {Document} page
 * @returns {Map<string | null, Element>}
 */
function regions(page) {
  const all = [...page.querySelectorAll("[data-region]")];
  return new Map(all.map((region) => [region.getAttribute("data-region"), region]));
}

/** The HTML of each region as the server last sent it, before any change by the user or a script. */
const sent = new Map([...regions(document)].map(([name, region]) => [name, region.innerHTML]));

/**
 * Replaces the regions that have changed, except one in which text is selected.
 * @param {Document} fresh
 * @returns {boolean} Whether every region now matches `fresh`.
 */
function update(fresh) {
  const [shown, selection] = [regions(document), getSelection()];
  let isCurrent = true;
  for (const [name, { innerHTML, childNodes }] of regions(fresh)) {
    const region = shown.get(name);
    if (!region || sent.get(name) === innerHTML) continue;
    if (selection?.type === "Range" && selection.containsNode(region, true)) {
      isCurrent = false;
      continue;
    }
    const focused = region.contains(document.activeElement) ? document.activeElement : null;
    region.replaceChildren(...childNodes);
    sent.set(name, innerHTML);
    if (focused) refocus(focused);
  }
  document.title = fresh.title;
  return isCurrent;
}

/**
 * Moves the focus from a replaced element to its replacement.
 * @param {Element} gone
 */
function refocus(gone) {
  const successor = [...document.querySelectorAll(`main ${gone.localName}`)].find(
    (it) =>
      it.getAttribute("href") === gone.getAttribute("href") && it.className === gone.className,
  );
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}

async function keepCurrent() {
  const offline = /** @type {HTMLElement} */ (document.getElementById("offline"));
  for (let isLive = Boolean(document.querySelector("[data-live]")); isLive;) {
    await pause(REFRESH_MS);
    try {
      const text = await (await fetchOk(location.href)).text();
      const fresh = new DOMParser().parseFromString(text, "text/html");
      isLive = !update(fresh) || Boolean(fresh.querySelector("[data-live]"));
      offline.textContent = "";
    } catch {
      offline.textContent = "Not connected: this page is out of date";
    }
  }
}

customElements.define("toki-log", Log);
void keepCurrent();
