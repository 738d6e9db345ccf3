// Runs first in each test file's process, and records whether that process came to its natural end.
// Node counts a file that calls `process.exit(0)` halfway as a pass.
"use strict";

const { isMainThread } = require("node:worker_threads");
const { appender, canonical } = require("./journal.cjs");

const append = appender("finished.jsonl");

const script = process.argv[1];

if (isMainThread && process.env["NODE_TEST_CONTEXT"] && script !== undefined) {
  // A process that a test forks inherits these options, and must not speak for the file.
  process.execArgv = process.execArgv.filter(
    (option) => canonical(option.replace(/^--require=/, "")) !== __filename,
  );

  const file = canonical(script);
  let idle = false;
  process.on("beforeExit", () => {
    idle = true;
  });
  process.on("exit", () => {
    const caller = exitCaller();
    // With `--test-force-exit`, the runner itself exits once the tests are done.
    if (caller === undefined ? idle : caller.includes("node:internal/test_runner/")) {
      append({ kind: "finished", file });
    }
  });
}

/**
 * In a listener for `exit`, the stack frame that called `process.exit`, if one did.
 *
 * @returns {string | undefined}
 */
function exitCaller() {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Error.stackTraceLimit = 50;
  Error.prepareStackTrace = (_error, frames) => frames.join("\n");
  const frames = String(new Error().stack).split("\n");
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  const exit = frames.findIndex((frame) => frame.includes("node:internal/process/per_thread"));
  return exit < 0 ? undefined : (frames[exit + 1] ?? "");
}
