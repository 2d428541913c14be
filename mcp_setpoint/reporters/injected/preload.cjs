// Every node process of the run loads this first. It does nothing unless the process is a test runner.
const { existsSync, realpathSync } = require("node:fs");
const { join } = require("node:path");
const { isMainThread } = require("node:worker_threads");
const { settings } = require("./events.cjs");

function entryScript() {
  try {
    return realpathSync(process.argv[1]);
  } catch {
    return process.argv[1] || "";
  }
}

// A package manager puts node_modules/.bin first on PATH, and the project's own bun may be there.
function keepBunShimFirst() {
  const shims = join(settings.folder, "bin/bun");
  if (!existsSync(shims)) return;
  const { prototype } = require("node:child_process").ChildProcess;
  const { spawn } = prototype;
  prototype.spawn = function (options) {
    options.envPairs = options.envPairs?.map((pair) => pair.replace(/^PATH=/, () => `PATH=${shims}:`));
    return spawn.call(this, options);
  };
}

function attach() {
  if (process.env.SETPOINT_NODE_TEST_FILE === settings.folder) return require("./node.cjs").runOnlyIfSelected();
  if (process.env.SETPOINT_INSIDE_TESTS === settings.folder) return;
  if (process.execArgv.includes("--test")) return require("./node.cjs").attach();
  const entry = entryScript();
  if (/\/borp\/borp\.js$/.test(entry)) return require("./node.cjs").attach(); // it calls node's runner itself
  if (/\/vitest\/(vitest\.mjs|dist\/cli\.js)$/.test(entry)) return require("./vitest.cjs").attach();
  if (/\/(jest(\.js)?|(react-scripts|craco)\/.*test\.js)$/.test(entry)) return require("./jest.cjs").attach();
  if (/\/(npm-cli|npx-cli|yarn|pnpm)(\.[cm]?js)?$/.test(entry)) keepBunShimFirst();
}

if (isMainThread && !process.versions.bun) attach();
