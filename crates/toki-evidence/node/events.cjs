// Listens to the stream of events of the test runner in this process.
//
// A reporter would get the same events, but Node pairs reporters with destinations and applies its
// defaults by how many there are, so adding one changes what the user's options mean.
"use strict";

const { Readable } = require("node:stream");
const { guarded } = require("./journal.cjs");

/** @typedef {import("node:test/reporters").TestEvent} TestEvent */

const TYPES = [
  "test:enqueue",
  "test:start",
  "test:stderr",
  "test:pass",
  "test:fail",
  "test:plan",
  "test:diagnostic",
];

/**
 * Gives `take` each event. Node does not export the stream, so this watches readable streams until
 * it is found, and then leaves them as they were. Tests that a filter leaves out report to a second
 * stream of the same class, which nothing reads.
 *
 * @param {(event: TestEvent) => void} take
 * @returns {void}
 */
function listen(take) {
  const { prototype } = Readable;
  let found = false;
  /** @type {WeakMap<Readable, TestEvent[]>} Events of streams that nothing reads yet. */
  const early = new WeakMap();

  /**
   * @this {Readable}
   * @param {string | symbol} type
   * @param {unknown[]} args
   * @returns {boolean}
   */
  function emit(type, ...args) {
    if (!found && this.constructor?.name === "TestsStream") {
      const event = /** @type {TestEvent} */ ({ type, data: args[0] });
      const events = early.get(this) ?? [];
      if (this.eventNames().length > 0 || isLast(event)) {
        found = true;
        if (prototype.emit === emit) {
          Reflect.deleteProperty(prototype, "emit");
        }
        guarded(() => events.forEach((it) => take(it)));
        for (const type of TYPES) {
          this.on(type, (data) => guarded(() => take(/** @type {TestEvent} */ ({ type, data }))));
        }
      } else if (TYPES.includes(event.type)) {
        events.push(event);
        early.set(this, events);
      }
    }
    return Object.getPrototypeOf(prototype).emit.call(this, type, ...args);
  }
  Object.defineProperty(prototype, "emit", { value: emit, configurable: true, writable: true });
}

/**
 * Whether this is the plan that a process gives once all of its tests have ended.
 *
 * @param {TestEvent} event
 * @returns {boolean}
 */
function isLast(event) {
  return event.type === "test:plan" && event.data.nesting === 0;
}

module.exports = { isLast, listen };
