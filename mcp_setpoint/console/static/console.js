// Keeps a page up to date, and sends its decisions without leaving it. Every page and form works without this.

import { listenToDecisions } from "./decisions.js";
import { forgetDrafts, keepDrafts } from "./drafts.js";
import { listenToKeys } from "./keys.js";
import { followServer } from "./live.js";
import { followPointer } from "./place.js";

const { base } = document.body.dataset;
const { resume, forget } = document.querySelector("main").dataset;

// Unlike a cookie, this storage is not shared with other ports, so the session's secret path is safe in it.
if (base) {
  localStorage.base = base;
  document.querySelector("#sign-out").addEventListener("submit", forgetDrafts);
  keepDrafts();
  followPointer();
  listenToDecisions();
  listenToKeys();
  followServer();
} else if (forget !== undefined) {
  delete localStorage.base;
} else if (resume && localStorage.base) {
  location.replace(localStorage.base + resume + location.hash);
}
