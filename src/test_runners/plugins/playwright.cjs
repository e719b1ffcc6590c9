// Records Playwright results. Playwright adds the reporter in `PW_TEST_REPORTER` to the project's reporters.
"use strict";

const { Report, disableFailFast, narrowArguments } = require("./report.cjs");

/**
 * @typedef {object} Case
 * @property {() => string[]} titlePath The titles of the root, project, file, groups and test.
 * @property {() => "expected" | "unexpected" | "flaky" | "skipped"} outcome
 * @property {string} expectedStatus
 * @property {{file: string, line: number}} location
 * @property {{error?: {message?: string}, steps: Step[]}[]} results
 */

/** @typedef {{title: string, error?: unknown, steps: Step[]}} Step */

/** Playwright attributes a failed `afterAll` hook to the last test only. @param {Step} step @returns {boolean} */
function hasFailedAfterAll(step) {
  return Boolean(step.error) && (/^afterAll hook/.test(step.title) || step.steps.some(hasFailedAfterAll));
}

class Reporter {
  report = new Report("playwright");
  /** @type {{allTests: () => Case[]} | undefined} */
  suite;

  static attach() {
    if (process.argv[2] !== "test" || process.env.PW_TEST_REPORTER) return;
    process.env.PW_TEST_REPORTER = __filename;
    // Playwright reads each file as a regular expression.
    narrowArguments(3, (file) => file.slice(2).replace(/[^\w/-]/g, "."));
    disableFailFast(/^(-x|--max-failures)(=|$)/, "--max-failures=0");
  }

  printsToStdio() {
    return false;
  }

  /** @param {unknown} _config @param {Reporter["suite"]} suite */
  onBegin(_config, suite) {
    this.suite = suite;
  }

  /** @param {{message?: string, location?: {file: string}}} error */
  onError({ message, location }) {
    if (location) this.report.addUnloaded(location.file, message);
    else if (!/No tests found|Testing stopped early/.test(message ?? "")) {
      this.report.addProblem(`an error was thrown outside any test: ${message}`);
      this.report.add({ file: null, name: "an error outside any test", outcome: "fail", message });
    }
  }

  onEnd() {
    for (const test of this.suite?.allTests() ?? []) {
      const [, project, , ...titles] = test.titlePath();
      const name = [...(project ? [`[${project}]`] : []), ...titles].join(" ");
      if (test.outcome() === "skipped" && test.expectedStatus !== "skipped") {
        this.report.addUnreached(test.location.file, name);
        continue;
      }
      if (test.results.at(-1)?.steps.some(hasFailedAfterAll)) {
        this.report.addProblem(`an afterAll hook failed after ${name}`);
      }

      const hasRun = test.outcome() !== "skipped" && test.expectedStatus === "passed";
      const outcome = test.outcome() === "unexpected" ? "fail" : hasRun ? "pass" : "skip";
      this.report.add({
        ...test.location,
        name,
        outcome,
        flaky: test.outcome() === "flaky",
        message: outcome === "fail" ? test.results.at(-1)?.error?.message : undefined,
      });
    }
    if (this.suite?.allTests().length) this.report.markComplete();
    this.report.end();
  }
}

module.exports = Reporter;
