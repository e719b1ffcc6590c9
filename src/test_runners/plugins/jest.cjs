// Records jest results from its JSON output, which it writes in addition to the project's reporters.
"use strict";

const { existsSync, readFileSync } = require("node:fs");
const path = require("node:path");
const { RUN_DIRECTORY, Report, addOptions, disableFailFast, narrowArguments } = require("./report.cjs");

/**
 * @typedef {{fullName: string, status: string, failureMessages: string[], invocations?: number, failing?: boolean}} Case
 * @typedef {{name: string, status: string, message: string, assertionResults: Case[]}} File
 */

// With these options the project uses the JSON output itself, or no test runs. The printed output is parsed instead.
const PASSTHROUGH_OPTIONS = /^(--(json|outputFile|output-file|listTests|showConfig|clearCache|version|help)\b|-[vh]$)/;

function attach() {
  disableFailFast(/^(-b|--bail)(=|$)/, "--bail=0");
  if (process.argv.some((argument) => PASSTHROUGH_OPTIONS.test(argument))) return;

  const jsonPath = path.join(RUN_DIRECTORY, `jest-${process.pid}.json`);
  // jest reads each file as a regular expression.
  narrowArguments(2, (file) => file.slice(2).replace(/[^\w/-]/g, "."));
  addOptions("--json", `--outputFile=${jsonPath}`);

  const report = new Report("jest");
  process.on("exit", (code) => {
    const isWritten = existsSync(jsonPath);
    if (isWritten) {
      const { testResults, numTotalTestSuites, wasInterrupted } = JSON.parse(readFileSync(jsonPath, "utf8"));
      for (const file of testResults) recordFile(report, file);
      if (testResults.length === numTotalTestSuites && !wasInterrupted) report.markComplete();
    }
    // jest also exits 0 without a report when it finds no test, but not from inside jest-runner.
    const isExitFromTest = /jest-runner/.test(new Error().stack ?? "");
    if (isWritten || (code === 0 && !isExitFromTest)) report.end();
  });
}

/** @param {Report} report @param {File} file */
function recordFile(report, file) {
  for (const test of file.assertionResults) {
    const outcome = test.status === "passed" && !test.failing ? "pass" : test.status === "failed" ? "fail" : "skip";
    const flaky = outcome === "pass" && (test.invocations ?? 1) > 1;
    const message = test.failureMessages[0]?.split("\n    at ")[0];
    report.add({ file: file.name, name: test.fullName, outcome, flaky, message });
  }

  const hasFailedCase = file.assertionResults.some((test) => test.status === "failed");
  if (file.status === "failed" && !hasFailedCase) report.addUnloaded(file.name, file.message);
  // An `afterAll` hook failed, or an error was thrown outside any test.
  if (/Test suite failed to run/.test(file.message)) report.failGroup(file.name, "", file.message.slice(0, 2000));
}

module.exports = { attach };
