// A reporter for jest. It joins the settings once they are read, since `--reporters` would replace the project's own.
const Module = require("node:module");
const { join } = require("node:path");
const { begin, dropPreload, emit, explain, progress, settings } = require("./events.cjs");

const MEASURING = {
  bail: 0,
  changedFilesWithAncestor: false,
  changedSince: undefined,
  collectCoverage: false,
  lastCommit: false,
  notify: false,
  onlyChanged: false,
  onlyFailures: false,
  passWithNoTests: true,
  testFailureExitCode: 0, // so that `a && b` goes on to b
  watch: false,
  watchAll: false,
  watchman: false,
};

function attach() {
  const load = Module._load;
  Module._load = function (request, parent, ...rest) {
    const loaded = load.call(this, request, parent, ...rest);
    if (request !== "jest-config" || !/@jest[/+]core\//.test(parent?.filename)) return loaded;
    return { ...loaded, readConfigs: async (...args) => adjust(await loaded.readConfigs(...args), args[0]) };
  };
}

function adjust(read, argv) {
  if (argv.listTests || argv.showConfig || argv.clearCache) return read;
  begin("jest");
  dropPreload();
  const reporters = [...(read.globalConfig.reporters || [["default", {}]]), [__filename, {}]];
  const globalConfig = { ...read.globalConfig, reporters, ...(settings.measuring && MEASURING) };
  if (settings.files && !globalConfig.filter) globalConfig.filter = join(__dirname, "jest-filter.cjs");
  const forEachProject = { testLocationInResults: true };
  if (settings.measuring && settings.cache) forEachProject.cacheDirectory = join(settings.cache, "jest");
  return { ...read, globalConfig, configs: read.configs.map((config) => ({ ...config, ...forEachProject })) };
}

function outcomeOf(test) {
  if (test.status === "failed") return "failed";
  return test.status === "passed" && !test.failing ? "passed" : "skipped";
}

function keyOf(suite) {
  return `${suite.context.config.id} ${suite.path}`;
}

class Reporter {
  static attach = attach;

  onTestFileStart(suite) {
    emit("started", { key: keyOf(suite), file: suite.path });
  }

  onTestCaseResult(_suite, test) {
    progress(test.title);
  }

  onTestFileResult(suite, result) {
    const file = suite.path;
    const project = suite.context.config.displayName?.name;
    for (const test of result.testResults) {
      const failure = (test.failureMessages[0] || "").slice(0, 12000);
      emit("case", {
        file,
        title: [...(project ? [project] : []), ...test.ancestorTitles, test.title || "(no title)"].join(" > "),
        name: test.title,
        outcome: outcomeOf(test),
        line: test.location?.line,
        cause: test.failing && test.status === "passed" ? "expected to fail" : failure,
        trace: failure,
      });
    }
    if (result.testExecError) {
      const { cause, trace } = explain(result.testExecError);
      const outcome = result.testResults.length ? "failed" : "error";
      emit("case", { file, outcome, cause: essence(cause || trace), trace: `${trace}\n${cause}` });
    }
    emit("done", { key: keyOf(suite) });
  }

  onRunComplete(_contexts, results) {
    if (results.runExecError) emit("stopped", { reason: explain(results.runExecError).cause });
    else if (!results.wasInterrupted) emit("finished");
  }
}

// A syntax error comes after a page of advice.
function essence(message) {
  return message.match(/^\s*SyntaxError: .*/m)?.[0] ?? message;
}

module.exports = Reporter;
