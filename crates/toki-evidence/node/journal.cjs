// Appends to the journals that Toki reads when the run has ended. They lie beside this file.
"use strict";

// Taken now, before a test can mock them.
const { constants, mkdirSync, openSync, realpathSync, unlinkSync, writeSync } = require("node:fs");
const { join } = require("node:path");
const { fileURLToPath } = require("node:url");
const { stringify } = JSON;
const { from: bytesOf } = require("node:buffer").Buffer;
const { toWellFormed } = String.prototype;

/** The reason with which a test that `--failed` leaves out is skipped. */
const LEFT_OUT = "passed before (toki --failed)";

/**
 * @typedef {object} Test A test's result.
 * @property {"test"} kind
 * @property {string} file
 * @property {string} name
 * @property {"passed" | "failed" | "skipped"} outcome
 * @property {number} durationUs
 * @property {string} [output]
 */

/**
 * From a file's own process, `finished`: its tests have all run, and it sent this many results for
 * each file that defines some. Also from there, `failedItself`: it had a failure that is no one
 * test's. The rest is from the parent. `queued`: Node will run the file.
 * `crashed`: its process ended by a signal, or with a status other than 0 or 1.
 * `leftOut`: `--failed` kept the test from running.
 * `end`: the run is over after this many entries, with these results received for each file, and
 * with these files and names of tests that were queued and have no result.
 *
 * @typedef {Test
 *   | { kind: "queued" | "failedItself" | "crashed", file: string }
 *   | { kind: "leftOut", file: string, name: string }
 *   | { kind: "finished", file: string, sent: [string, number][] }
 *   | { kind: "end", entries: number, received: [string, number][], unreported: [string, string][] }
 * } Entry
 */

/**
 * Returns a function that appends to the journal of this name, and throws if it cannot.
 *
 * @param {string} name
 * @returns {(entry: Entry) => void}
 */
function appender(name) {
  const path = join(__dirname, name);
  /** @type {number | undefined} */
  let descriptor;
  return (entry) => {
    descriptor ??= openSync(path, constants.O_WRONLY | constants.O_APPEND);
    const line = bytesOf(`${stringify(entry, wellFormed)}\n`);
    for (let written = 0; written < line.length;) {
      written += writeSync(descriptor, line, written);
    }
  };
}

/**
 * Returns whether this is the first process of the run to ask, which is the one that the command
 * started.
 *
 * @returns {boolean}
 */
function claimRun() {
  try {
    mkdirSync(join(__dirname, "claimed"));
    return true;
  } catch {
    return false;
  }
}

/**
 * Runs `work`. A failure must not stop the tests, and must not go unnoticed, so it removes a
 * journal. If even that fails, an entry that Toki requires is missing.
 *
 * @param {() => void} work
 * @returns {void}
 */
function guarded(work) {
  try {
    work();
  } catch {
    try {
      unlinkSync(join(__dirname, "results.jsonl"));
    } catch {
      // It is gone already, or this process may not write.
    }
  }
}

/**
 * Replaces lone surrogates, which JSON can spell and UTF-8 cannot.
 *
 * @param {string} _key
 * @param {unknown} value
 * @returns {unknown}
 */
function wellFormed(_key, value) {
  return typeof value === "string" ? toWellFormed.call(value) : value;
}

/**
 * The one spelling of a file's path or URL on which all processes agree.
 *
 * @param {string} [file]
 * @returns {string}
 */
function canonical(file = "(unknown)") {
  let path = file;
  try {
    path = file.startsWith("file:") ? fileURLToPath(file) : file;
    return realpathSync(path);
  } catch {
    return path;
  }
}

module.exports = { LEFT_OUT, appender, canonical, claimRun, guarded };
