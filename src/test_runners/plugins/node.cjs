// Records `node --test` results. Adding a `--test-reporter` would crash a command that already has one.
"use strict";

const path = require("node:path");
const { Report, narrowArguments, interceptEvents } = require("./report.cjs");

/**
 * @typedef {object} Event
 * @property {string} name
 * @property {number} nesting
 * @property {string} [file]
 * @property {number} [line]
 * @property {boolean | string} [skip]
 * @property {boolean | string} [todo]
 * @property {unknown} [expectFailure]
 * @property {string} [message]
 * @property {{type?: string, error?: {message?: string, failureType?: string, cause?: any}}} [details]
 */

class Recorder {
  report = new Report("node --test");
  /** The names of the running test and its groups, outermost first. @type {string[]} */
  names = [];
  /** The last error that each file wrote to stderr. @type {Map<string, string>} */
  stderrByFile = new Map();

  /** @param {string} event @param {Event} data */
  handleEvent(event, data) {
    if (event === "test:start") {
      this.names.splice(data.nesting, Infinity, data.name);
    } else if (event === "test:stderr" && /Error\b/.test(data.message ?? "")) {
      this.stderrByFile.set(path.resolve(data.file ?? ""), data.message ?? "");
    } else if (event === "test:pass" || event === "test:fail") {
      this.recordResult(data, event === "test:fail");
    }
  }

  /** @param {Event} data @param {boolean} failed */
  recordResult(data, failed) {
    const file = data.file ? decodeURI(data.file.replace(/^file:\/\//, "").replace(/%(?![0-9A-F]{2})/g, "%25")) : null;
    const error = data.details?.error;

    // A file with no tests is reported as one that passes, and one that crashes as one that fails.
    if (file && data.nesting === 0 && path.resolve(data.name) === file) {
      const message = this.stderrByFile.get(file) ?? error?.message;
      if (failed) this.report.failGroup(file, "", message);
      if (failed) this.report.addUnloaded(file, message);
      return;
    }
    const hasDirectFailure = failed && error?.failureType !== "subtestsFailed";
    if (data.details?.type === "suite" && !hasDirectFailure && !data.skip) return;

    const name = [...this.names.slice(0, data.nesting), data.name].join(" ");
    const message = failed ? String(error?.cause?.message ?? error?.message) : undefined;
    const isSkipped = data.skip || data.todo || (data.expectFailure && !failed);
    if (hasDirectFailure && !isSkipped) this.report.failGroup(file, name, message);
    this.report.add({ file, name, outcome: isSkipped ? "skip" : failed ? "fail" : "pass", message, line: data.line });
  }
}

function attach() {
  const isRunner = process.execArgv.includes("--test");
  // Newer versions read each file as a glob, where a name such as `[id]` would match nothing.
  const acceptsGlobs = Number.parseInt(process.versions.node) > 20;
  if (isRunner) narrowArguments(1, (file) => (acceptsGlobs ? file.replace(/[[\]{}()]/g, "?") : file));

  if (isRunner) process.env.COUNTERSIGN_NODE_RUNNER = String(process.pid);

  let recorder = isRunner ? new Recorder() : undefined;
  interceptEvents((emitter, event, data) => {
    if (typeof event === "string" && emitter.constructor?.name === "TestsStream") {
      if (event.startsWith("test:")) (recorder ??= new Recorder()).handleEvent(event, data);
      // The totals come last. A test that calls `process.exit` truncates the report before them.
      if (event === "test:diagnostic" && /^duration_ms /.test(data.message)) recorder?.report.end();
    }
  });
}

/** Detects an early `process.exit(0)` in a test file, which the runner treats as normal completion. */
function attachToTestFile() {
  let unfinishedCount = 0;
  interceptEvents((_, event) => {
    if (event === "test:enqueue") unfinishedCount += 1;
    if (event === "test:pass" || event === "test:fail") unfinishedCount -= 1;
  });

  process.prependListener("exit", (code) => {
    const isExplicitExit = /process\.exit/.test(new Error().stack ?? "");
    if (code !== 0 || unfinishedCount <= 0 || !isExplicitExit) return;
    const report = new Report("node --test");
    report.addUnloaded(process.argv[1], "it called process.exit before its last test had ended");
    report.end();
  });
}

module.exports = { attach, attachToTestFile };
