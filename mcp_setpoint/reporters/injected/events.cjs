// Writes the events of reporters/events.py, for jest, vitest and node.
const { openSync, realpathSync, writeSync } = require("node:fs");
const { join } = require("node:path");
const settings = require("../settings.json");

const PRELOAD = `--require "${join(settings.folder, "node/preload.cjs").replace(/["\\]/g, "\\$&")}"`;
const encode = JSON.stringify;
let descriptor;
let selected;

function emit(event, fields) {
  writeSync(descriptor, `${encode({ event, ...fields })}\n`);
}

function begin(runner) {
  descriptor = openSync(join(settings.folder, "events", `${Date.now()}000000-${process.pid}.jsonl`), "a");
  emit("runner", { runner });
  process.env.SETPOINT_INSIDE_TESTS = settings.folder;
}

function dropPreload() {
  process.env.NODE_OPTIONS = (process.env.NODE_OPTIONS || "").replace(PRELOAD, "").trim();
  if (!process.env.NODE_OPTIONS) delete process.env.NODE_OPTIONS;
}

function finish() {
  emit("finished");
  if (settings.measuring) process.on("exit", () => (process.exitCode = 0)); // so that `a && b` goes on to b
}

function progress(name) {
  if (!settings.planted || !name.includes(settings.planted)) emit("progress");
}

function isSelected(file) {
  if (!settings.files) return true;
  const root = realpathSync(settings.root);
  selected ??= new Set(settings.files.map((each) => join(root, each)));
  return selected.has(file) || !file.startsWith(`${root}/`);
}

function explain(error) {
  const message = String(error?.message ?? error ?? "");
  const cause = error?.name && !message.startsWith(error.name) ? `${error.name}: ${message}` : message;
  return { cause: cause.slice(0, 4000), trace: String(error?.stack ?? "").replace(message, "").slice(0, 8000) };
}

module.exports = { begin, dropPreload, emit, explain, finish, isSelected, progress, settings };
