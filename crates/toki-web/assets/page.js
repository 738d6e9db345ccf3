// The script of every page: it refreshes a live page, and submits a form when a menu changes.

import "./keys.js";
import { NOT_MODIFIED, fetchOk, pause } from "./fetch.js";
import { Log } from "./log.js";
import { patch } from "./patch.js";

const REFRESH_MS = 1000;
/** A refresh that is slow, such as a search of many requests, waits this many times as long as it took. */
const SLOW_REFRESH_FACTOR = 3;

document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLSelectElement) target.form?.requestSubmit();
});

document.addEventListener("pointerover", ({ target }) => {
  if (target instanceof HTMLTimeElement) target.title = new Date(target.dateTime).toLocaleString();
});

/**
 * Fetches the page again, and applies what has changed.
 * @param {HTMLElement} main
 */
async function refresh(main) {
  const response = await fetchOk(location.href, main.dataset.tag);
  if (response.status === NOT_MODIFIED) return;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  patch(main, /** @type {HTMLElement} */ (fresh.querySelector("main")));
  document.title = fresh.title;
}

async function keepCurrent() {
  const main = /** @type {HTMLElement} */ (document.querySelector("main"));
  const offline = /** @type {HTMLElement} */ (document.getElementById("offline"));
  for (let tookMs = 0; main.hasAttribute("data-live");) {
    await pause(Math.max(REFRESH_MS, SLOW_REFRESH_FACTOR * tookMs));
    const start = performance.now();
    try {
      await refresh(main);
      [tookMs, offline.textContent] = [performance.now() - start, ""];
    } catch {
      [tookMs, offline.textContent] = [0, "Not connected: this page is out of date"];
    }
  }
}

customElements.define("toki-log", Log);
void keepCurrent();
