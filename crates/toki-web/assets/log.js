// <toki-log>: a window on a log of any length. It holds only the sheets near what is in view.

import { ask, pause } from "./ask.js";

/**
 * @typedef {object} Sheet A few hundred lines, and how the whole log stood when they were read.
 * @property {number} index
 * @property {string} html Escaped by the server.
 * @property {boolean} sealed Whether it can no longer grow.
 * @property {number} sheets
 * @property {number} bytes
 * @property {boolean} ended
 * @property {string} caption
 *
 * @typedef {Sheet & { element: HTMLElement }} Shown
 */

const POLL_MS = 300;
/** How far beyond the view lines are kept ready. */
const MARGIN_PX = 1500;
/** A reader at the end skips ahead when the log has outrun them by more sheets than this. */
const LAG = 3;

export class Log extends HTMLElement {
  #view = /** @type {HTMLElement} */ (this.querySelector(".lines"));
  #caption = /** @type {HTMLOutputElement} */ (this.querySelector("output"));
  #search = /** @type {HTMLInputElement} */ (this.querySelector("input"));
  /** @type {Shown[]} */
  #shown = [];
  /** @type {Sheet | undefined} */
  #latest;
  #isFollowing = true;
  /** The line that was last found or linked to. */
  #marked = 0;
  /** Steps change what is shown, so they run one after another. */
  #steps = Promise.resolve();

  async connectedCallback() {
    const view = this.#view;
    view.addEventListener("scroll", () => {
      const isAtBottom = view.scrollHeight - view.scrollTop - view.clientHeight < 4;
      this.#isFollowing = isAtBottom && (this.#isFollowing || !this.#hasMoreBelow());
      this.#run(async () => {});
    });
    this.querySelector("[name=start]")?.addEventListener("click", () => this.#go(1));
    this.querySelector("[name=end]")?.addEventListener("click", () => this.#go());
    this.#search.addEventListener("input", () => this.#search.setCustomValidity(""));
    this.#search.form?.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#run(() => this.#find(this.#search.value));
    });
    const linked = () => Number(/^#L(\d{1,15})$/.exec(location.hash)?.[1] ?? 0);
    addEventListener("hashchange", () => {
      if (this.isConnected && linked()) this.#run(() => this.#mark(linked()));
    });

    this.#marked = linked();
    while (this.isConnected && !(this.#latest?.ended && this.#shown.length > 0)) {
      await this.#run(() => this.#poll());
      await pause(POLL_MS);
    }
  }

  /** @param {() => Promise<void>} step */
  #run(step) {
    return (this.#steps = this.#steps
      .then(step)
      .then(() => this.#fill())
      .catch(() => void (this.#caption.value = "The log cannot be reached just now")));
  }

  /** @param {number} [line] Without one, the end. */
  #go(line) {
    this.#run(() => this.#jump(line));
    this.#view.focus();
  }

  async #poll() {
    const last = this.#shown.at(-1);
    const isOutrun = last && this.#latest && this.#latest.sheets - last.index > LAG;
    if (this.#isFollowing && (!last || isOutrun || this.#marked > 0)) {
      await this.#jump(this.#marked || undefined);
    } else if (last) await this.#reload(last);
  }

  /** @param {string} text */
  async #find(text) {
    if (/^:[1-9]\d{0,14}$/.test(text)) return this.#mark(Number(text.slice(1)));
    const query = new URLSearchParams({ text, after: String(this.#marked) });
    /** @type {number | null} */
    const line = await (await ask(`${this.dataset.address}/find?${query}`)).json();
    if (line) return this.#mark(line);
    this.#search.setCustomValidity("No line has this.");
    this.#search.reportValidity();
  }

  /** @param {number} line */
  async #mark(line) {
    this.#marked = line;
    history.replaceState(null, "", `#L${line}`);
    await this.#jump(line);
    this.scrollIntoView({ block: "nearest" });
  }

  /** @param {number} [line] */
  async #jump(line) {
    const sheet = await this.#load(line ? `line=${line}` : "");
    this.#shown = [sheet];
    this.#view.replaceChildren(sheet.element);
    const row = this.#row(sheet, line);
    // A line that has yet to arrive is sought again at the next poll.
    this.#isFollowing = !row;
    if (!line) this.#marked = 0;
    if (!row) return;
    await this.#fill(row);
  }

  /** @param {Shown} last */
  async #reload(last) {
    const fresh = await this.#load(`index=${last.index}`);
    if (fresh.html === last.html) fresh.element = last.element;
    else last.element.replaceWith(fresh.element);
    this.#shown.splice(-1, 1, fresh);
  }

  /**
   * Adds sheets until the margins are covered, and drops those far outside them.
   * @param {HTMLElement} [centre] A row to keep in the middle meanwhile.
   */
  async #fill(centre) {
    const view = this.#view;
    for (;;) {
      if (centre) view.scrollTop = centre.offsetTop - view.clientHeight / 2;
      else if (this.#isFollowing) view.scrollTop = view.scrollHeight;
      const [first, last] = [this.#shown[0], this.#shown.at(-1)];
      if (!first || !last || !this.#latest) return;
      const [above, below] = [
        view.scrollTop,
        view.scrollHeight - view.scrollTop - view.clientHeight,
      ];
      const isOutrun = this.#isFollowing && this.#latest.sheets - last.index > LAG;
      if (isOutrun && this.#latest.ended) {
        await this.#jump(this.#marked || undefined);
      } else if (above < MARGIN_PX && first.index > 0) {
        const sheet = await this.#load(`index=${first.index - 1}`);
        this.#shown.unshift(sheet);
        this.#holding(first.element, () => view.prepend(sheet.element));
      } else if (below < MARGIN_PX && this.#hasMoreBelow() && !isOutrun) {
        if (last.sealed) {
          const sheet = await this.#load(`index=${last.index + 1}`);
          this.#shown.push(sheet);
          view.append(sheet.element);
        } else await this.#reload(last);
      } else if (above - first.element.offsetHeight > 2 * MARGIN_PX) {
        this.#holding(last.element, () => this.#shown.shift()?.element.remove());
      } else if (below - last.element.offsetHeight > 2 * MARGIN_PX) {
        this.#shown.pop()?.element.remove();
      } else return;
    }
  }

  #hasMoreBelow() {
    const [last, latest] = [this.#shown.at(-1), this.#latest];
    if (!last || !latest) return false;
    return last.sealed ? last.index + 1 < latest.sheets : last.bytes < latest.bytes;
  }

  /**
   * Makes a change above `anchor` without moving it on the screen.
   * @param {HTMLElement} anchor
   * @param {() => void} change
   */
  #holding(anchor, change) {
    const distance = anchor.offsetTop - this.#view.scrollTop;
    change();
    this.#view.scrollTop = anchor.offsetTop - distance;
  }

  /**
   * @param {string} query
   * @returns {Promise<Shown>}
   */
  async #load(query) {
    /** @type {Sheet} */
    const sheet = await (await ask(`${this.dataset.address}/sheet?${query}`)).json();
    const shown = { ...sheet, element: document.createElement("div") };
    shown.element.innerHTML = sheet.html;
    this.#row(shown, this.#marked)?.classList.add("marked");
    this.#latest = sheet;
    this.#caption.value = sheet.caption;
    return shown;
  }

  /**
   * @param {Shown} sheet
   * @param {number | undefined} line
   */
  #row(sheet, line) {
    return sheet.element.querySelector(`[data-line="${line}"]`)?.parentElement;
  }
}
