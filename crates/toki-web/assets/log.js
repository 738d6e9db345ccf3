// <toki-log>: a viewer for a log of any length. It loads only the chunks near the visible lines.

import { fetchOk, pause } from "./fetch.js";
import { hasSelection, patch } from "./patch.js";

/**
 * @typedef {object} Chunk A few hundred lines, and the state of the log when they were read.
 * @property {number} index
 * @property {string} html Escaped by the server.
 * @property {boolean} sealed Whether it can no longer grow.
 * @property {number} sheets The number of chunks in the log.
 * @property {number} bytes
 * @property {boolean} ended
 * @property {string} caption
 *
 * @typedef {Chunk & { element: HTMLElement }} LoadedChunk
 */

const POLL_MS = 300;
/** How far above and below the visible area lines are loaded. */
const MARGIN_PX = 1500;
/** The tolerance for "scrolled to the end": scroll positions are fractional, and heights are not. */
const SLACK_PX = 2;
/** While following, the viewer jumps to the end if it is more than this many chunks behind. */
const MAX_CHUNKS_BEHIND = 3;
/** Selected lines stay loaded, so with this many chunks the viewer waits until nothing is selected. */
const MAX_CHUNKS_LOADED = 40;

/**
 * Returns whether the chunk at one end of the loaded lines is far out of sight, and not selected.
 * @param {HTMLElement} chunk
 * @param {number} hiddenPx The height of the lines that are out of sight at that end.
 */
function mayDrop(chunk, hiddenPx) {
  return hiddenPx - chunk.offsetHeight > 2 * MARGIN_PX && !hasSelection(chunk);
}

export class Log extends HTMLElement {
  #view = /** @type {HTMLElement} */ (this.querySelector(".lines"));
  #caption = /** @type {HTMLOutputElement} */ (this.querySelector("output"));
  #search = /** @type {HTMLInputElement} */ (this.querySelector("input"));
  #noMatch = /** @type {HTMLElement} */ (this.querySelector(".no-match"));
  /** @type {LoadedChunk[]} */
  #loaded = [];
  /** @type {Chunk | undefined} */
  #latest;
  #isFollowing = true;
  /** The line that was last found or linked to. */
  #marked = 0;
  /** @type {number | undefined} A line to go to once it has arrived. */
  #pendingLine;
  /** The queue of steps that change the loaded chunks, which must run one at a time. */
  #queue = Promise.resolve();

  async connectedCallback() {
    const view = this.#view;
    view.addEventListener("scroll", () => {
      this.#isFollowing = this.#below() < SLACK_PX && (this.#isFollowing || !this.#hasMoreBelow());
      this.#enqueue(async () => {});
    });
    this.querySelector("[name=start]")?.addEventListener("click", () => this.#go(1));
    this.querySelector("[name=end]")?.addEventListener("click", () => this.#go());
    this.#search.addEventListener("input", () => (this.#noMatch.textContent = ""));
    this.#search.form?.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#enqueue(() => this.#find(this.#search.value));
    });
    const linked = () => Number(/^#L(\d{1,15})$/.exec(location.hash)?.[1] ?? 0);
    addEventListener("hashchange", () => {
      if (this.isConnected && linked()) this.#enqueue(() => this.#mark(linked()));
    });

    this.#pendingLine = this.#marked = linked();
    // Poll once more after any response says that the log has ended, to get its last lines.
    for (let isDone = false; this.isConnected && !isDone; await pause(POLL_MS)) {
      const hadEnded = this.#latest?.ended ?? false;
      await this.#enqueue(async () => {
        await this.#poll();
        isDone = hadEnded && !(this.#isFollowing && this.#hasMoreBelow());
      });
    }
  }

  /** @param {() => Promise<void>} step */
  #enqueue(step) {
    return (this.#queue = this.#queue
      .then(step)
      .then(() => this.#fill())
      .catch(() => void (this.#caption.value = "The log cannot be loaded")));
  }

  /** @param {number} [line] The line to show. Without one, the end of the log is shown. */
  #go(line) {
    this.#enqueue(() => this.#jump(line));
    this.#view.focus();
  }

  async #poll() {
    const last = this.#loaded.at(-1);
    if (!last || this.#isFarBehind() || (this.#isFollowing && this.#pendingLine)) {
      await this.#jump(this.#pendingLine);
    } else await this.#reload(last);
  }

  /** @param {string} text */
  async #find(text) {
    if (/^:[1-9]\d{0,14}$/.test(text)) return this.#mark(Number(text.slice(1)));
    const query = new URLSearchParams({ text, after: String(this.#marked) });
    /** @type {number | null} */
    const line = await (await fetchOk(`${this.dataset.address}/find?${query}`)).json();
    const none = this.#latest?.ended ? "No line has this" : "No line has this yet";
    this.#noMatch.textContent = line ? "" : none;
    if (line) await this.#mark(line);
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
    const chunk = await this.#load(line ? `line=${line}` : "");
    this.#loaded = [chunk];
    this.#view.replaceChildren(chunk.element);
    const row = this.#row(chunk, line);
    this.#isFollowing = !row;
    this.#pendingLine = row ? undefined : line;
    if (row) await this.#fill(row);
  }

  /**
   * Fetches the last chunk again. Its rows are kept, so a selection in them stays.
   * @param {LoadedChunk} last
   */
  async #reload(last) {
    const { element } = last;
    const fresh = await this.#load(`index=${last.index}`);
    if (fresh.html !== last.html) {
      const rows = [...fresh.element.children];
      const [lastRow, grown] = [element.lastElementChild, rows[element.childElementCount - 1]];
      if (lastRow && grown) patch(lastRow, grown);
      element.append(...rows.slice(element.childElementCount));
    }
    Object.assign(last, fresh, { element });
  }

  /**
   * Adds chunks until the margins are covered, and drops those far outside them.
   * @param {HTMLElement} [centre] A row to keep in the middle meanwhile.
   */
  async #fill(centre) {
    const view = this.#view;
    for (;;) {
      if (centre) view.scrollTop = centre.offsetTop - view.clientHeight / 2;
      else if (this.#shouldScrollToEnd()) view.scrollTop = view.scrollHeight;
      const [first, last] = [this.#loaded[0], this.#loaded.at(-1)];
      if (!first || !last) return;
      const [above, below] = [view.scrollTop, this.#below()];
      if (above < MARGIN_PX && first.index > 0) {
        const chunk = await this.#load(`index=${first.index - 1}`);
        this.#loaded.unshift(chunk);
        this.#keepingInPlace(first.element, () => view.prepend(chunk.element));
      } else if (below < MARGIN_PX && this.#hasMoreBelow() && this.#mayLoadMore()) {
        if (last.sealed) {
          const chunk = await this.#load(`index=${last.index + 1}`);
          this.#loaded.push(chunk);
          view.append(chunk.element);
        } else await this.#reload(last);
      } else if (mayDrop(first.element, above)) {
        this.#keepingInPlace(last.element, () => this.#loaded.shift()?.element.remove());
      } else if (mayDrop(last.element, below)) {
        this.#loaded.pop()?.element.remove();
      } else return;
    }
  }

  #below() {
    return this.#view.scrollHeight - this.#view.scrollTop - this.#view.clientHeight;
  }

  /** While a mouse button is down in the log, it keeps still, so that text can be selected. */
  #shouldScrollToEnd() {
    return this.#isFollowing && this.#below() >= SLACK_PX && !this.#view.matches(":active");
  }

  #mayLoadMore() {
    return !this.#isFarBehind() && !(this.#isFollowing && this.#loaded.length >= MAX_CHUNKS_LOADED);
  }

  #isFarBehind() {
    const behind = (this.#latest?.sheets ?? 0) - (this.#loaded.at(-1)?.index ?? 0);
    return this.#isFollowing && behind > MAX_CHUNKS_BEHIND && !hasSelection(this.#view);
  }

  #hasMoreBelow() {
    const [last, latest] = [this.#loaded.at(-1), this.#latest];
    if (!last || !latest) return false;
    return last.sealed ? last.index + 1 < latest.sheets : last.bytes < latest.bytes;
  }

  /**
   * Makes a change above `anchor` without moving it on the screen.
   * @param {HTMLElement} anchor
   * @param {() => void} change
   */
  #keepingInPlace(anchor, change) {
    const distance = anchor.offsetTop - this.#view.scrollTop;
    change();
    this.#view.scrollTop = anchor.offsetTop - distance;
  }

  /**
   * @param {string} query
   * @returns {Promise<LoadedChunk>}
   */
  async #load(query) {
    /** @type {Chunk} */
    const chunk = await (await fetchOk(`${this.dataset.address}/sheet?${query}`)).json();
    const loaded = { ...chunk, element: document.createElement("div") };
    loaded.element.innerHTML = chunk.html;
    this.#row(loaded, this.#marked)?.classList.add("marked");
    this.#latest = chunk;
    this.#caption.value = chunk.caption;
    return loaded;
  }

  /**
   * @param {LoadedChunk} chunk
   * @param {number | undefined} line
   */
  #row(chunk, line) {
    return chunk.element.querySelector(`[data-line="${line}"]`)?.parentElement;
  }
}
