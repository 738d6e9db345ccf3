// Leaves out, for `--failed`, the tests of one file that have passed.
//
// Node cannot list tests, and its patterns match a name at any depth, so they could also leave out a
// new test. This turns a passed test into a skipped one just before it runs. Node does not export the
// class of its tests; if that has changed, every test runs.
"use strict";

const { createHook } = require("node:async_hooks");
const { readFileSync } = require("node:fs");
const { join, resolve } = require("node:path");
const { LEFT_OUT, canonical, guarded } = require("./journal.cjs");

/**
 * @typedef {object} NodeTest The members of Node's class that are used here.
 * @property {string} name
 * @property {NodeTest | null} parent
 * @property {{ file?: string }} [loc]
 * @property {() => void} fn
 * @property {(message: string) => void} skip
 * @property {(...args: unknown[]) => unknown} run
 * @property {boolean} [skipped]
 * @property {boolean} [isTodo]
 * @property {unknown} [expectFailure]
 * @property {number} [expectedAssertions]
 */

/**
 * @param {string} file The test file that this process runs.
 * @returns {void}
 */
function leaveOutPassed(file) {
  /** @type {[string, string[]][]} */
  const files = JSON.parse(readFileSync(join(__dirname, "passed.json"), "utf8"));
  const passed = new Set(files.find(([path]) => resolve(path) === file)?.[1]);
  if (passed.size === 0) {
    return;
  }
  const hook = createHook({
    init(_id, type, _trigger, resource) {
      if (type === "Test" && resource.constructor.name === "Test") {
        hook.disable();
        skipWhere(Object.getPrototypeOf(resource), (test) => {
          const name = fullName(test);
          return name !== undefined && passed.has(name) && canonical(test.loc?.file) === file;
        });
      }
    },
  }).enable();
}

/**
 * Makes each test for which `hasPassed` holds skip itself, unless an empty body would fail it.
 *
 * @param {NodeTest} prototype
 * @param {(test: NodeTest) => boolean} hasPassed
 * @returns {void}
 */
function skipWhere(prototype, hasPassed) {
  const { run } = prototype;
  /** @this {NodeTest} */
  prototype.run = function (...args) {
    guarded(() => {
      const isSpecial =
        this.skipped || this.isTodo || this.expectFailure || this.expectedAssertions;
      if (Object.getPrototypeOf(this) === prototype && !isSpecial && hasPassed(this)) {
        this.skip(LEFT_OUT);
        this.fn = () => {};
      }
    });
    return run.apply(this, args);
  };
}

/**
 * Returns a test's name as its record has it; nothing for a subtest, whose parent may depend on it.
 *
 * @param {NodeTest} test
 * @returns {string | undefined}
 */
function fullName({ name, parent }) {
  if (!parent?.parent) {
    return parent ? name : undefined;
  }
  const outer = parent.constructor.name === "Suite" ? fullName(parent) : undefined;
  return outer === undefined ? undefined : `${outer} > ${name}`;
}

module.exports = { leaveOutPassed };
