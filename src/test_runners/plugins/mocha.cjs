// Records mocha results by listening to its runner's events, alongside the project's reporter.
"use strict";

const { RUN_TO_END, Report, narrowArguments, interceptEvents } = require("./report.cjs");

/**
 * A suite, a test or a hook.
 * @typedef {object} Runnable
 * @property {string} [type]
 * @property {string} [file]
 * @property {Runnable} [parent]
 * @property {() => string} fullTitle
 * @property {() => number} [currentRetry]
 * @property {(isEnabled: boolean) => void} [bail]
 * @property {(visit: (test: Runnable) => void) => void} [eachTest]
 */

/** @typedef {{suite?: Runnable, _grep?: RegExp, _invert?: boolean}} Runner */

/** @type {Record<string, "pass" | "fail" | "skip" | undefined>} */
const OUTCOMES = { pass: "pass", fail: "fail", pending: "skip" };

function attach() {
  narrowArguments(2);

  /** @type {Report | undefined} */
  let report;
  /** @type {object | undefined} */
  let runner;
  interceptEvents((emitter, event, /** @type {Runnable} */ test, /** @type {Error=} */ error) => {
    if (!runner && event === "start" && /Runner$/.test(emitter.constructor.name)) {
      [runner, report] = [emitter, new Report("mocha")];
    }
    if (emitter !== runner || typeof event !== "string") return;

    const outcome = OUTCOMES[event];
    if (outcome) {
      const flaky = outcome === "pass" && (test.currentRetry?.() ?? 0) > 0;
      report?.add({ file: getFile(test), name: test.fullTitle(), outcome, flaky, message: error?.message });
      if (test.type === "hook" && report) failHookScope(report, test, error);
    } else if (event === "suite" && RUN_TO_END) {
      test.bail?.(false);
    } else if (event === "end" && report) {
      listCollectedTests(report, /** @type {Runner} */ (runner));
      report.end();
    }
  });

  // A file that fails to load terminates mocha before its runner starts. The error is only printed to stderr.
  const printError = console.error;
  console.error = (...parts) => {
    const output = parts.map((part) => part?.stack ?? String(part)).join(" ");
    if (!runner && !report && /Exception during run/.test(output)) {
      report = new Report("mocha");
      report.addUnloaded(process.cwd(), output.replace(/^[^]*?run:\S*/, ""));
      report.end();
    }
    printError(...parts);
  };
}

/** @param {Runnable} test */
function getFile(test) {
  return test.file ?? test.parent?.file ?? null;
}

/** @param {Report} report @param {Runnable} hook @param {Error | undefined} error */
function failHookScope(report, hook, error) {
  const group = hook.parent?.fullTitle();
  if (group) report.failGroup(getFile(hook), group, error?.message);
  else report.addProblem(`a root hook failed: ${error?.message}`);
}

/**
 * Lists every test that `--grep` selects. Those without a result were not reached.
 * @param {Report} report @param {Runner} runner
 */
function listCollectedTests(report, runner) {
  let testCount = 0;
  runner.suite?.eachTest?.((test) => {
    const isMatch = !runner._grep || test.fullTitle().search(runner._grep) >= 0;
    if (isMatch !== Boolean(runner._invert)) report.addUnreached(getFile(test), test.fullTitle());
    testCount += 1;
  });
  // With `--parallel`, only the workers have the tests.
  if (testCount > 0) report.markComplete();
}

module.exports = { attach };
