// Appends to the journals that Toki reads when the run has ended. They lie beside this file.
"use strict";

// Taken now, before a test can mock them.
const { constants, openSync, realpathSync, rmSync, writeFileSync } = require("node:fs");
const { join } = require("node:path");
const { stringify } = JSON;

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
 * From the preload, `finished`: the file's tests have all run. The rest is from the reporter.
 * `queued`: Node will run the file. `unreported`: the test was queued and has no result.
 * `end`: the run is over, and the reporter wrote this many other entries.
 *
 * @typedef {Test
 *   | { kind: "queued" | "finished", file: string }
 *   | { kind: "unreported", file: string, name: string }
 *   | { kind: "end", entries: number }} Entry
 */

/**
 * Returns a function that appends to the journal of this name.
 *
 * A failure must not stop the tests, and must not go unnoticed, so it removes the journal.
 *
 * @param {string} name
 * @returns {(entry: Entry) => void}
 */
function appender(name) {
  const path = join(__dirname, name);
  /** @type {number | undefined} */
  let descriptor;
  return (entry) => {
    try {
      descriptor ??= openSync(path, constants.O_WRONLY | constants.O_APPEND);
      writeFileSync(descriptor, `${stringify(entry, wellFormed)}\n`);
    } catch {
      rmSync(path, { force: true });
    }
  };
}

/**
 * Replaces lone surrogates, which JSON can spell and UTF-8 cannot.
 *
 * @param {string} _key
 * @param {unknown} value
 * @returns {unknown}
 */
function wellFormed(_key, value) {
  return typeof value === "string" ? value.toWellFormed() : value;
}

/**
 * The one spelling of a file's path on which the reporter and the preload agree.
 *
 * @param {string} file
 * @returns {string}
 */
function canonical(file) {
  try {
    return realpathSync(file);
  } catch {
    return file;
  }
}

module.exports = { appender, canonical };
