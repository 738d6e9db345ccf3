// Runs first in each process of `node --test`. The parent journals the results that reach it. A
// test file's process journals how many it sent, once its tests have all run: Node passes a file
// that calls `process.exit(0)` halfway, and one whose results are lost on the way.
"use strict";

const { subscribe } = require("node:diagnostics_channel");
const { isMainThread } = require("node:worker_threads");
const { isLast, listen } = require("./events.cjs");
const { appender, canonical, claimRun, guarded } = require("./journal.cjs");

guarded(() => {
  const script = process.argv[1];
  if (!isMainThread) {
    return;
  }
  if (claimRun()) {
    const results = new (require("./results.cjs").Results)();
    listen((event) => results.take(event));
    noteCrashes();
  } else if (process.env["NODE_TEST_CONTEXT"] && script !== undefined) {
    hideFromForks();
    countResults(canonical(script));
    require("./passed.cjs").leaveOutPassed(canonical(script));
  }
});

/**
 * Journals each file whose process ends in another way than a pass or a failed test does. Node does
 * not report that if one of the file's tests has failed.
 *
 * @returns {void}
 */
function noteCrashes() {
  const append = appender("finished.jsonl");
  subscribe("child_process", (message) => {
    const child = /** @type {{ process: import("node:child_process").ChildProcess }} */ (message)
      .process;
    child.once("exit", (code) => {
      if (code !== 0 && code !== 1) {
        guarded(() => append({ kind: "crashed", file: canonical(child.spawnargs.at(-1)) }));
      }
    });
  });
}

/**
 * Takes this script out of the options that a fork inherits, so that none speaks for the file.
 *
 * @returns {void}
 */
function hideFromForks() {
  /** @type {(option: string | undefined) => boolean} */
  const isOurs = (option) => canonical(option?.replace(/^--require=/, "")) === __filename;
  process.execArgv = process.execArgv.filter(
    (option, at, all) => !isOurs(option === "--require" ? all[at + 1] : option),
  );
}

/**
 * @param {string} file The test file that this process runs.
 * @returns {void}
 */
function countResults(file) {
  const append = appender("finished.jsonl");
  /** @type {Map<string | undefined, number>} Results not yet journaled, by the defining file. */
  const sent = new Map();
  let finished = false;
  const finish = () => {
    finished = true;
    append({ kind: "finished", file, sent: [...sent].map(([it, n]) => [canonical(it), n]) });
    sent.clear();
  };

  // A file without tests has no events.
  const finishEmpty = () => guarded(finish);
  process.once("beforeExit", finishEmpty);
  listen((event) => {
    process.off("beforeExit", finishEmpty);
    const isResult = event.type === "test:pass" || event.type === "test:fail";
    if (isResult) {
      sent.set(event.data.file, (sent.get(event.data.file) ?? 0) + 1);
    }
    if (isFailureOfFile(event)) {
      append({ kind: "failedItself", file });
    }
    if (isLast(event) || (finished && isResult)) {
      finish();
    }
  });
}

/**
 * Whether this is a failure that a test which has passed may have caused: that of a hook, or an error
 * after the test's end.
 *
 * @param {import("node:test/reporters").TestEvent} event
 * @returns {boolean}
 */
function isFailureOfFile(event) {
  if (event.type === "test:diagnostic") {
    return event.data.message.includes("generated asynchronous activity");
  }
  const error = event.type === "test:fail" ? event.data.details.error : {};
  return "failureType" in error && error.failureType === "hookFailed";
}
