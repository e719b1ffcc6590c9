// Shared code of the Node.js plugins: the run configuration (order.json) and the report writer.
"use strict";

const { EventEmitter } = require("node:events");
const { appendFileSync, existsSync, readFileSync } = require("node:fs");
const path = require("node:path");

/**
 * @typedef {object} Test
 * @property {string | null} file
 * @property {string} name
 * @property {"pass" | "fail" | "skip"} outcome
 * @property {string} [message]
 * @property {number} [line]
 * @property {boolean} [flaky]
 * @property {boolean} [unloaded]
 */

const RUN_DIRECTORY = path.dirname(__dirname);
/** @type {{root: string, narrowing: {files: string[]} | null}} */
const RUN_CONFIG = JSON.parse(readFileSync(path.join(RUN_DIRECTORY, "order.json"), "utf8"));
/** Set when selected tests decide the result, so that another test's failure must not stop the run. */
const RUN_TO_END = Boolean(process.env.COUNTERSIGN_RUN_TO_END);

class Report {
  /** @param {string} runner */
  constructor(runner) {
    this.file = path.join(RUN_DIRECTORY, "reports", `${process.hrtime.bigint()}-${process.pid}.jsonl`);
    /** @type {{test?: Test, [key: string]: unknown}[]} */
    this.entries = [];
    appendFileSync(this.file, `${JSON.stringify({ runner })}\n`);
    process.env.COUNTERSIGN_COUNTING = RUN_DIRECTORY;
  }

  /** @param {Test} test */
  add(test) {
    this.entries.push({ test: { ...test, message: test.message?.slice(0, 2000) } });
  }

  /** @param {string} file @param {string | undefined} message */
  addUnloaded(file, message) {
    this.add({ file, name: file, outcome: "fail", unloaded: true, message });
  }

  /** Records a collected test that did not run. @param {string | null} file @param {string} name */
  addUnreached(file, name) {
    this.entries.push({ collected: { file, name } });
  }

  /** Records a failure that belongs to no test, so that none counts as passed. @param {string} description */
  addProblem(description) {
    this.entries.push({ problem: description.split("\n")[0].slice(0, 200) });
  }

  /** Records that the report lists every test that the runner was going to run. */
  markComplete() {
    this.entries.push({ complete: null });
  }

  /**
   * Fails the passing tests that a failed hook or parent test enclosed.
   * @param {string | null} file @param {string} group Empty for the whole file.
   * @param {string | undefined} message
   */
  failGroup(file, group, message) {
    for (const { test } of this.entries) {
      const isInGroup = test?.file === file && (!group || test.name.startsWith(`${group} `));
      if (isInGroup && test.outcome === "pass") Object.assign(test, { outcome: "fail", message });
    }
  }

  end() {
    const lines = [...this.entries.splice(0), { end: null }].map((entry) => JSON.stringify(entry));
    // A lone surrogate is not valid Unicode.
    appendFileSync(this.file, `${lines.join("\n").replace(/(?<!\\)\\ud[89a-f]../g, "?")}\n`);
  }
}

/**
 * If specific test files are requested, replaces the file operands in `process.argv` with them.
 * @param {number} first The index in `process.argv` of the runner's first argument.
 * @param {(file: string) => string} formatPath Converts a relative path to the runner's argument syntax.
 */
function narrowArguments(first, formatPath = (file) => file) {
  const args = process.argv.slice(first);
  // The argument after an option may be its value. If it is actually a file, extra tests run.
  const isOperand = args.map((argument, index) => {
    const followsOption = /^-[^=]*$/.test(args[index - 1] ?? "") && args[index - 1] !== "--run";
    return !followsOption && !argument.startsWith("-") && (existsSync(argument) || argument.includes("*"));
  });
  const searchPaths = args.filter((_, index) => isOperand[index]).map((argument) => argument.split("*")[0]);

  // One command may start runners for several directories.
  const isInSearchPaths = (/** @type {string} */ file) =>
    (searchPaths.length > 0 ? searchPaths : ["."]).some((searchPath) => file.startsWith(path.resolve(searchPath)));
  const requestedFiles = (RUN_CONFIG.narrowing?.files ?? []).map((file) => path.join(RUN_CONFIG.root, file));
  const matchingFiles = requestedFiles.filter(
    (file) => /\.[cm]?[jt]sx?$/.test(file) && existsSync(file) && isInSearchPaths(file),
  );
  if (matchingFiles.length === 0) return;

  const options = args.filter((_, index) => !isOperand[index]);
  const files = matchingFiles.map((file) => formatPath(`./${path.relative(".", file)}`));
  const hasSubcommand = ["run", "test"].includes(options[0]);
  process.argv.splice(first, Infinity, ...options.splice(0, hasSubcommand ? 1 : 0), ...files, ...options);
}

/** Adds `options` to the command line, before any `--`. @param {string[]} options */
function addOptions(...options) {
  const end = process.argv.indexOf("--");
  process.argv.splice(end < 0 ? Infinity : end, 0, ...options);
}

/**
 * If `RUN_TO_END` is set, replaces the fail-fast options and their values.
 * @param {RegExp} pattern Matches such an option. @param {string} replacement
 */
function disableFailFast(pattern, replacement) {
  if (!RUN_TO_END) return;
  const isValue = (/** @type {number} */ index) =>
    /^(\d+|true)$/.test(process.argv[index]) && pattern.test(process.argv[index - 1] ?? "");
  const remainingArgs = process.argv.filter((argument, index) => !pattern.test(argument) && !isValue(index));
  process.argv.splice(0, Infinity, ...remainingArgs);
  addOptions(replacement);
}

/**
 * Calls `listener` for every event emitted in the process. This adds no reporter, so it replaces none of the project's.
 * @param {(emitter: EventEmitter, event: string | symbol, ...values: any[]) => void} listener
 */
function interceptEvents(listener) {
  const emit = EventEmitter.prototype.emit;
  /** @param {string | symbol} event @param {any[]} values */
  EventEmitter.prototype.emit = function (event, ...values) {
    listener(this, event, ...values);
    return emit.call(this, event, ...values);
  };
}

module.exports = { RUN_DIRECTORY, RUN_TO_END, Report, addOptions, disableFailFast, narrowArguments, interceptEvents };
