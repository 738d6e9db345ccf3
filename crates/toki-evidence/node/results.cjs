// Journals each test's result, in the process that the command started.
"use strict";

const { resolve } = require("node:path");
const { inspect } = require("node:util");
const { isLast } = require("./events.cjs");
const { LEFT_OUT, appender, canonical } = require("./journal.cjs");

const append = appender("results.jsonl");

/** @typedef {import("node:test/reporters").TestEvent} TestEvent */
/** @typedef {Extract<TestEvent, { type: "test:pass" | "test:fail" }>} Result */
/** @typedef {import("node:test").EventData.LocationInfo & { name: string, nesting: number }} Place */

/** Characters of a file's stderr to keep, for when the file itself fails. */
const STDERR_KEPT = 65536;

/** The results of a run, while its events arrive. */
class Results {
  entries = 0;
  /** @type {string[]} The names of the test that is reporting and of those around it. */
  names = [];
  /** @type {Map<string, Place[]>} Tests that were queued and have not reported. */
  waiting = new Map();
  /** @type {Map<string, string>} */
  stderr = new Map();
  /** @type {Map<string | undefined, string>} */
  paths = new Map();
  /** @type {Map<string, number>} How many tests and suites of each file have reported. */
  received = new Map();

  /**
   * @param {TestEvent} event
   * @returns {void}
   */
  take(event) {
    switch (event.type) {
      case "test:enqueue":
        if (isFile(event.data)) {
          this.write({ kind: "queued", file: this.fileOf(event.data) });
        } else if (!("type" in event.data && event.data.type === "suite")) {
          const key = keyOf(event.data);
          this.waiting.set(key, this.waiting.get(key) ?? []);
          this.waiting.get(key)?.push(event.data);
        }
        break;
      case "test:start":
        this.names.length = event.data.nesting;
        this.names.push(event.data.name);
        break;
      case "test:stderr": {
        const file = this.fileOf(event.data);
        const kept = this.stderr.get(file) ?? "";
        this.stderr.set(file, (kept + event.data.message).slice(-STDERR_KEPT));
        break;
      }
      case "test:plan":
        if (isLast(event)) {
          this.finish();
        }
        break;
      case "test:pass":
      case "test:fail":
        this.report(event);
        break;
      default:
    }
  }

  /**
   * @param {Result} event
   * @returns {void}
   */
  report(event) {
    const { data } = event;
    const key = keyOf(data);
    this.waiting.get(key)?.pop();
    if (this.waiting.get(key)?.length === 0) {
      this.waiting.delete(key);
    }

    const file = this.fileOf(data);
    if (!isFile(data)) {
      this.received.set(file, (this.received.get(file) ?? 0) + 1);
    }
    // With `--test-rerun-failures`, Node repeats an earlier pass without running the test.
    const earlier = "passed_on_attempt" in data.details ? data.details.passed_on_attempt : false;
    // A test that skips itself and then throws makes Node fail, and one that is `todo` does not.
    const skip = event.type === "test:pass" ? data.skip : false;
    const skipped = [skip, data.todo, earlier].some((mark) => mark !== undefined && mark !== false);
    const error = event.type === "test:fail" && !skipped ? event.data.details.error : undefined;
    const failed = event.type === "test:fail" && !skipped;
    // Files and suites are not tests. One counts only if it failed and no test in it explains that.
    const explained =
      error !== undefined && "failureType" in error && error.failureType === "subtestsFailed";
    if ((isFile(data) || data.details.type === "suite") && (!failed || explained)) {
      return;
    }
    const name = [...this.names.slice(0, data.nesting), data.name].join(" > ");
    if (skip === LEFT_OUT) {
      this.write({ kind: "leftOut", file, name });
      return;
    }
    const printed = isFile(data) ? withoutOwnFrames(this.stderr.get(file) ?? "") : "";
    this.write({
      kind: "test",
      file,
      name: isFile(data) ? "(file)" : name,
      outcome: failed ? "failed" : skipped ? "skipped" : "passed",
      durationUs: Math.max(0, Math.round(data.details.duration_ms * 1000)),
      ...(failed && { output: printed + describe(error?.cause ?? error) }),
    });
  }

  /**
   * Journals the run's end. A file that reports no test passes its own plan on, so this may be early.
   *
   * @returns {void}
   */
  finish() {
    const waiting = [...this.waiting.values()].flat();
    this.write({
      kind: "end",
      entries: this.entries,
      received: [...this.received],
      unreported: waiting.map((test) => [this.fileOf(test), test.name]),
    });
  }

  /**
   * @param {import("./journal.cjs").Entry} entry
   * @returns {void}
   */
  write(entry) {
    this.entries += 1;
    append(entry);
  }

  /**
   * @param {{ file?: string | undefined }} test
   * @returns {string}
   */
  fileOf({ file }) {
    const path = this.paths.get(file) ?? canonical(file);
    this.paths.set(file, path);
    return path;
  }
}

/**
 * Whether this is the test that Node makes up for a whole file.
 *
 * @param {Place} test
 * @returns {boolean}
 */
function isFile({ name, nesting, file, line = 1, column = 1 }) {
  const isAtStart = nesting === 0 && line === 1 && column === 1;
  return isAtStart && file !== undefined && resolve(name) === resolve(file);
}

/**
 * @param {Place} test
 * @returns {string}
 */
function keyOf({ name, nesting, file, line }) {
  return JSON.stringify([name, nesting, file, line]);
}

/**
 * What was thrown, without the stack frames of Node and of these scripts.
 *
 * @param {unknown} thrown
 * @returns {string}
 */
function describe(thrown) {
  const text =
    thrown instanceof Error && typeof thrown.stack === "string"
      ? thrown.stack
      : typeof thrown === "string"
        ? thrown
        : inspect(thrown);
  return withoutOwnFrames(text)
    .replaceAll(/\n\s+at (.* \(|async )?node:.*/g, "")
    .replaceAll("file://", "");
}

/**
 * @param {string} text
 * @returns {string}
 */
function withoutOwnFrames(text) {
  return text.replaceAll(/\n\s+at .*/g, (frame) => (frame.includes(__dirname) ? "" : frame));
}

module.exports = { Results };
