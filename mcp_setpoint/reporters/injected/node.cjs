// Listens to `node --test`. A reporter cannot be added once node has started, and one more would change its output.
const { resolve } = require("node:path");
const { Readable } = require("node:stream");
const { begin, dropPreload, emit, explain, finish, isSelected, progress, settings } = require("./events.cjs");

const entries = new Set();
const errorLines = new Map();
const exitedBadly = new Map();
const withFailures = new Set();
const reportedTitles = [];
const runningTitles = [];
let lastEntry;

function attach() {
  begin("node");
  if (settings.files && !/test-isolation[= ]none/.test(process.execArgv.join(" "))) {
    process.env.SETPOINT_NODE_TEST_FILE = settings.folder;
  } else {
    dropPreload();
  }
  const original = Readable.prototype.emit;
  let tests;
  Readable.prototype.emit = function (type, ...args) {
    if (typeof type === "string" && type.startsWith("test:") && this === (tests ??= this)) take(type, args[0]);
    return original.call(this, type, ...args);
  };
}

// In the process of one test file.
function runOnlyIfSelected() {
  delete process.env.SETPOINT_NODE_TEST_FILE;
  dropPreload();
  if (!isSelected(resolve(process.argv[1]))) process.exit(0);
}

function take(type, data) {
  if (type === "test:plan" && data.nesting === 0 && !data.file) return finishAll();
  if (type === "test:diagnostic") return noteDiagnostic(data.message);
  if (type === "test:stderr") return noteError(resolve(data.file), data.message);
  if (typeof data?.name !== "string") return;
  const named = resolve(data.name);
  if (data.nesting === 0 && (named === data.file || entries.has(named))) return takeFile(type, data, named);
  // Before node 26, a test that a helper defines is known only by the helper's file.
  if (entries.has(data.file)) lastEntry = data.file;
  takeTest(type, data, data.entryFile ?? lastEntry ?? data.file);
}

// node leaves out a file's own failure, such as a late throw, once any test in it has failed. The planted one has.
function finishAll() {
  for (const [file, error] of exitedBadly) {
    const cause = errorLines.get(file) ?? `Its process exited with status ${error.exitCode ?? error.signal}.`;
    if (!withFailures.has(file)) emit("case", { file, outcome: "failed", cause });
  }
  finish();
}

// Of a late error. It names the test, but in some versions not the file, and comes after that file's tests.
function noteDiagnostic(message) {
  if (lastEntry && message.includes("asynchronous activity")) errorLines.set(lastEntry, message);
}

function noteError(file, line) {
  if (/^\w*Error\b/.test(line)) errorLines.set(file, line);
}

// node has a test for each file, which passes even if the file defined none or left before they ran.
function takeFile(type, data, file) {
  entries.add(file);
  if (!isSelected(file)) return;
  if (type === "test:dequeue") emit("started", { key: file, file });
  if (["test:complete", "test:pass", "test:fail"].includes(type)) emit("done", { key: file });
  if (type === "test:complete" && data.details.error) exitedBadly.set(file, data.details.error);
  if (type === "test:pass") emit("case", { file, outcome: "skipped", cause: "It exited before it ran a test." });
  if (type !== "test:fail") return;
  const { error } = data.details;
  if (error?.failureType === "hookFailed") emit("case", { file, outcome: "failed", ...explain(error.cause) });
  else emit("case", { file, outcome: "error", cause: errorLines.get(file) ?? explain(error).cause });
}

function takeTest(type, data, file) {
  const key = `${data.file} ${data.nesting} ${data.line} ${data.column} ${data.name}`;
  const identity = { file, name: data.name, line: data.file === file ? data.line : undefined };
  if (type === "test:dequeue") emit("started", { key, title: titleIn(runningTitles, data), ...identity });
  if (type === "test:start") titleIn(reportedTitles, data);
  if (type !== "test:pass" && type !== "test:fail") return;
  emit("done", { key });
  const { error, type: kind } = data.details;
  const outcome = outcomeOf(data);
  const why = outcome === "failed" || outcome === "error" ? explain(error.cause ?? error) : {};
  if (why.cause !== undefined && data.name !== settings.planted) withFailures.add(file);
  if (outcome === "skipped" && data.expectFailure && !data.skip) why.cause = "expected to fail";
  if (kind !== "suite") {
    emit("case", { title: titleIn(reportedTitles, data), outcome, ...identity, ...why });
    progress(data.name);
  } else if (outcome === "failed" && error.failureType !== "subtestsFailed") {
    emit("case", { file, outcome, ...why });
  }
}

function titleIn(titles, data) {
  titles.length = data.nesting;
  titles.push(data.name);
  return titles.join(" > ");
}

function outcomeOf(data) {
  const { error } = data.details;
  if (data.name === settings.planted && !data.skip) return error ? "failed" : "passed";
  if (data.skip || data.todo || (data.expectFailure && !error)) return "skipped";
  if (!error) return "passed";
  return error.failureType === "cancelledByParent" ? "error" : "failed";
}

module.exports = { attach, runOnlyIfSelected };
