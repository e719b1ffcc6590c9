// Records vitest results with a reporter added alongside the project's reporters.
"use strict";

const { Report, disableFailFast, narrowArguments } = require("./report.cjs");

/**
 * A file, a group or a test.
 * @typedef {object} Task
 * @property {string} name
 * @property {string} [filepath]
 * @property {Task[]} [tasks]
 * @property {boolean} [fails] Whether the test is expected to fail.
 * @property {{line: number}} [location]
 * @property {{state: string, errors?: {message: string}[], retryCount?: number}} [result]
 */

class Reporter {
  /** @type {Report | undefined} */
  report;
  /** @type {{config: {bail?: number}, state: {getFiles: () => Task[], getUnhandledErrors: () => Error[]}} | undefined} */
  vitest;

  /** @param {Reporter["vitest"]} vitest */
  onInit(vitest) {
    this.vitest = vitest;
    this.report = new Report("vitest");
  }

  /** Up to version 2. */
  onFinished() {
    this.onTestRunEnd();
  }

  onTestRunEnd() {
    const { report, vitest } = this;
    this.report = undefined;
    if (!report || !vitest) return;

    const files = vitest.state.getFiles();
    const hasFailed = files.some((file) => file.result?.state === "fail");
    // After `--bail`, vitest reports the remaining tests as skipped, and omits files not yet loaded.
    const hasBailed = hasFailed && Boolean(vitest.config.bail);
    for (const file of files) recordTask(report, file.filepath ?? file.name, file, [], hasBailed);
    if (!hasBailed) report.markComplete();

    for (const { message } of vitest.state.getUnhandledErrors()) {
      report.addProblem(`an error was thrown outside any test: ${message}`);
      // The error is not a test, so it counts as a failed one only if no other failure is reported.
      if (!hasFailed) report.add({ file: null, name: "an unhandled error", outcome: "fail", message });
    }
    report.end();
  }
}

/**
 * @param {Report} report @param {string} file @param {Task} task
 * @param {string[]} names The names of the task's groups and of the task; empty for a file.
 * @param {boolean} hasBailed
 */
function recordTask(report, file, task, names, hasBailed) {
  const state = task.result?.state;
  const message = state === "fail" ? task.result?.errors?.[0]?.message : undefined;

  if (!task.tasks) {
    const hasRun = state === "pass" || state === "fail";
    // A test that is still running was in a worker that crashed.
    if (state === "run" || (hasBailed && !hasRun)) return report.addUnreached(file, names.join(" "));
    const outcome = state === "fail" ? "fail" : hasRun && !task.fails ? "pass" : "skip";
    const flaky = state === "pass" && (task.result?.retryCount ?? 0) > 0;
    report.add({ file, name: names.join(" "), outcome, flaky, message, line: task.location?.line });
    return;
  }

  for (const child of task.tasks) recordTask(report, file, child, [...names, child.name], hasBailed);
  // A file or a group has its own error if it failed to load or a hook failed.
  if (message !== undefined) report.failGroup(file, names.join(" "), message);
  if (message !== undefined && names.length === 0) report.addUnloaded(file, message);
  else if (message !== undefined) report.add({ file, name: names.join(" "), outcome: "fail", message });
}

function attach() {
  if (["list", "bench", "init"].includes(process.argv[2])) return;
  narrowArguments(2, (file) => file.slice(2));
  disableFailFast(/^--bail(=|$)/, "--bail=0");

  // `--reporter` would replace the reporters in the project's config, and no variable adds one. But
  // vitest builds its list with `Promise.all`, so this reporter is inserted there. If that changes,
  // there is no report, and the printed totals are parsed.
  const all = Promise.all;
  /** @type {(this: PromiseConstructor, values: unknown[]) => Promise<unknown[]>} */
  function allWithReporter(values) {
    const settled = all.call(this, values);
    if (!new Error().stack?.includes("createReporters")) return settled;

    Object.assign(Promise, { all });
    return settled.then((reporters) => [new Reporter(), ...reporters]);
  }
  Object.assign(Promise, { all: allWithReporter });
}

module.exports = { attach };
