// Preloaded at Node.js startup. If the process is a test runner, attaches that runner's plugin.
"use strict";

const path = require("node:path");

/** @type {[RegExp, string][]} */
const PLUGINS_BY_SCRIPT = [
  [/\/(\.bin\/vitest|vitest\/(vitest\.mjs|dist\/cli\.js))$/, "./vitest.cjs"],
  [/\/(\.bin\/jest|jest(-cli)?\/bin\/jest(\.js)?|react-scripts\/scripts\/test\.js)$/, "./jest.cjs"],
  [/\/(\.bin\/_?mocha|mocha\/(bin\/_?mocha(\.c?js)?|lib\/cli\/cli\.c?js))$/, "./mocha.cjs"],
  [/\/(\.bin\/playwright|(@playwright\/test|playwright)\/cli\.js)$/, "./playwright.cjs"],
];

/** @returns {string | undefined} */
function findPlugin() {
  if (process.execArgv.includes("--test")) return "./node.cjs";

  const script = process.argv[1] ?? "";
  // A global install is started through a symlink with the runner's name.
  const candidatePaths = [script, `/.bin/${path.basename(script)}`];
  const match = PLUGINS_BY_SCRIPT.find(([pattern]) => candidatePaths.some((candidate) => pattern.test(candidate)));
  // A file that uses `node:test` can also be run by itself.
  return match?.[1] ?? (/test|spec/.test(path.basename(script)) ? "./node.cjs" : undefined);
}

// A nested runner that a test starts is not recorded: it may be expected to fail.
const isNested = process.env.COUNTERSIGN_COUNTING === path.dirname(__dirname);
const isTopLevel = !isNested && !process.env.NODE_TEST_CONTEXT;
const plugin = isTopLevel && require("node:worker_threads").isMainThread && findPlugin();
if (plugin) require(plugin).attach();

const isTestFile = process.env.COUNTERSIGN_NODE_RUNNER === String(process.ppid);
if (isTestFile) require("./node.cjs").attachToTestFile();
