// Asking the server for the page again, and saying so when that fails.

import { make, patchMain } from "./patching.js";
import { isInView, keepingPlace, scrollToShow } from "./place.js";

const INTERVAL = 4000; // ms, for the header. A page may give another for itself, or "never"
const PATIENCE = 15000;
const { base } = document.body.dataset;
const main = document.querySelector("main");
const header = document.querySelector("header");
let title = titleOf(document);
let latestAsk = 0;
let isBehind = false; // then only the page itself can clear the warning
let decisionsUnderWay = 0;
let shownAt = new Date();

export async function followServer() {
  const { address } = main.dataset;
  if (address) history.replaceState(null, "", base + address + location.hash);
  document.addEventListener("visibilitychange", () => document.hidden || refresh(main.dataset.live !== "never"));
  document.addEventListener("scroll", announceArrivals, { passive: true });
  for (;;) {
    const interval = main.dataset.live === "never" ? Infinity : Number(main.dataset.live) || INTERVAL;
    await new Promise((resolve) => setTimeout(resolve, Math.min(interval, INTERVAL)));
    const isDue = interval <= INTERVAL || Date.now() - shownAt >= interval || (isBehind && interval < Infinity);
    await refresh(isDue && !document.hidden);
  }
}

// Gives the status and the page, or null if no answer came.
export async function ask(url, options) {
  try {
    const response = await fetch(url, options);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    return { status: response.status, page };
  } catch {
    return null;
  }
}

export function faultIn({ status, page }) {
  const said = page.querySelector("[role=alert]") ?? page.body;
  return said.textContent.trim().slice(0, 1000) || `The answer was ${status}.`;
}

// No copy of the page that was asked for before a decision may be shown after it.
export async function whileDeciding(decide) {
  latestAsk++;
  decisionsUnderWay++;
  try {
    await decide();
  } finally {
    decisionsUnderWay--;
  }
  await refresh(true);
}

async function refresh(wantsWhole) {
  const isWhole = wantsWhole && decisionsUnderWay === 0;
  const number = ++latestAsk;
  const own = main.dataset.refresh ? base + main.dataset.refresh : location.href;
  const options = { headers: { "X-Refresh": "1" }, signal: AbortSignal.timeout(PATIENCE) };
  const answer = await ask(isWhole ? own : `${base}/pulse`, options);
  if (number !== latestAsk) return;
  isBehind = answer?.status !== 200 || !answer.page.querySelector("#waiting");
  if (isBehind) return showLoss(answer);
  if (isWhole) title = titleOf(answer.page);
  showCount(answer.page.querySelector("#waiting").textContent);
  if (isWhole) showPage(answer.page.querySelector("main"));
}

function titleOf(page) {
  return page.title.replace(/^\(\d+\) /, "");
}

function showCount(waiting) {
  document.title = waiting ? `(${waiting}) ${title}` : title;
  keepingPlace(() => {
    header.querySelector("#waiting").textContent = waiting;
    header.querySelector(".message")?.remove();
  });
}

function showPage(fresh) {
  const before = new Set(main.querySelectorAll("article"));
  const gone = new Set(main.querySelectorAll(".gone"));
  patchMain(fresh);
  shownAt = new Date();
  if (main.dataset.announce === undefined) return;
  for (const card of main.querySelectorAll("article")) {
    if (!before.has(card)) card.dataset.unread = ""; // until its heading has been on the screen
    if (card.matches(".gone[data-page]:has(.notice)") && !gone.has(card)) sayWhatBecameOf(card);
  }
  announceArrivals();
}

async function sayWhatBecameOf(card) {
  const answer = await ask(base + card.dataset.page);
  const state = answer?.page.querySelector("[data-state]")?.dataset.state;
  const notice = card.querySelector(".notice");
  if (state && notice) keepingPlace(() => (notice.textContent = `This is now ${state}.`));
}

function announceArrivals() {
  for (const card of main.querySelectorAll("[data-unread]")) {
    if (card.matches(".gone") || isInView(card.firstElementChild)) delete card.dataset.unread;
  }
  const unread = main.querySelectorAll("[data-unread]");
  let button = header.querySelector(".news");
  if (unread.length === 0) return button?.remove();
  button ??= header.appendChild(make("button", "primary news"));
  button.textContent = `${unread.length} new ${unread[0].getBoundingClientRect().top < innerHeight ? "above" : "below"}`;
  button.onclick = () => scrollToShow(unread[0]);
}

function showLoss(answer) {
  const asOf = `This page is as of ${shownAt.toLocaleString()}`;
  const notice = make("p", "message bad", `Lost the server. ${asOf}, and will catch up when the server is back.`);
  if (answer?.status === 401) {
    if (localStorage.base === base) delete localStorage.base;
    const link = make("a", "", "Sign in again");
    link.href = location.pathname.slice(base.length) + location.search;
    notice.replaceChildren(`You are signed out, as after a restart of the server. ${asOf}. Your notes are kept. `, link);
  } else if (answer) {
    notice.replaceChildren(`${asOf}, and cannot be updated. ${faultIn(answer)}`);
  }
  document.title = `(!) ${title}`;
  const shown = header.querySelector(".message");
  if (shown?.textContent === notice.textContent) return;
  notice.role = "alert";
  keepingPlace(() => (shown ? shown.replaceWith(notice) : header.append(notice)));
}
