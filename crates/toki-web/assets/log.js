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
/** Scroll positions are fractions, and heights are not. */
const SLACK_PX = 2;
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
  /** @type {number | undefined} A line to go to once it has arrived. */
  #awaited;
  /** Steps change what is shown, so they run one after another. */
  #steps = Promise.resolve();

  async connectedCallback() {
    const view = this.#view;
    view.addEventListener("scroll", () => {
      this.#isFollowing = this.#below() < SLACK_PX && (this.#isFollowing || !this.#hasMoreBelow());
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

    this.#awaited = this.#marked = linked();
    // One more poll follows the news that the log has ended, whichever call brought it.
    for (let hadEnded = false; this.isConnected && !hadEnded; await pause(POLL_MS)) {
      hadEnded = this.#latest?.ended ?? false;
      await this.#run(() => this.#poll());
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
    if (!last || this.#isOutrun() || (this.#isFollowing && this.#awaited)) {
      await this.#jump(this.#awaited);
    } else await this.#reload(last);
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
    this.#isFollowing = !row;
    this.#awaited = row ? undefined : line;
    if (row) await this.#fill(row);
  }

  /**
   * Only the last row can have changed. The others stay, and so does what is selected in them.
   * @param {Shown} last
   */
  async #reload(last) {
    const { element } = last;
    const fresh = await this.#load(`index=${last.index}`);
    if (fresh.html !== last.html) {
      element.lastElementChild?.remove();
      element.append(...[...fresh.element.children].slice(element.childElementCount));
    }
    Object.assign(last, fresh, { element });
  }

  /**
   * Adds sheets until the margins are covered, and drops those far outside them.
   * @param {HTMLElement} [centre] A row to keep in the middle meanwhile.
   */
  async #fill(centre) {
    const view = this.#view;
    for (;;) {
      if (centre) view.scrollTop = centre.offsetTop - view.clientHeight / 2;
      else if (this.#isFollowing && this.#below() >= SLACK_PX) view.scrollTop = view.scrollHeight;
      const [first, last] = [this.#shown[0], this.#shown.at(-1)];
      if (!first || !last) return;
      const [above, below] = [view.scrollTop, this.#below()];
      if (above < MARGIN_PX && first.index > 0) {
        const sheet = await this.#load(`index=${first.index - 1}`);
        this.#shown.unshift(sheet);
        this.#holding(first.element, () => view.prepend(sheet.element));
      } else if (below < MARGIN_PX && this.#hasMoreBelow() && !this.#isOutrun()) {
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

  #below() {
    return this.#view.scrollHeight - this.#view.scrollTop - this.#view.clientHeight;
  }

  #isOutrun() {
    const behind = (this.#latest?.sheets ?? 0) - (this.#shown.at(-1)?.index ?? 0);
    return this.#isFollowing && behind > LAG;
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
