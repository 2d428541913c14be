// Asking the server for the page again, and saying so when that fails.

import { isInView, keepingPlace, make, patchMain } from "./patching.js";

const INTERVAL = 4000; // ms, for the header. A page may give another for itself, or "never"
const PATIENCE = 15000;
const { base } = document.body.dataset;
const main = document.querySelector("main");
const header = document.querySelector("header");
const title = document.title.replace(/^\(\d+\) /, "");
const arrivals = new Set(); // cards that have come, and that have yet to be on the screen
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

async function refresh(isWhole) {
  if (decisionsUnderWay) return;
  const number = ++latestAsk;
  const own = main.dataset.refresh ? base + main.dataset.refresh : location.href;
  const options = { headers: { "X-Refresh": "1" }, signal: AbortSignal.timeout(PATIENCE) };
  const answer = await ask(isWhole ? own : `${base}/pulse`, options);
  if (number !== latestAsk) return;
  isBehind = answer?.status !== 200 || !answer.page.querySelector("#waiting");
  if (isBehind) return showLoss(answer);
  showCount(answer.page.querySelector("#waiting").textContent);
  if (isWhole) showPage(answer.page.querySelector("main"));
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
  patchMain(fresh);
  shownAt = new Date();
  if (main.dataset.announce === undefined) return;
  for (const card of main.querySelectorAll("article")) if (!before.has(card)) arrivals.add(card);
  announceArrivals();
}

function announceArrivals() {
  for (const card of arrivals) {
    if (!card.isConnected || card.matches(".gone") || isInView(card.firstElementChild)) arrivals.delete(card);
  }
  let button = header.querySelector(".news");
  if (arrivals.size === 0) return button?.remove();
  button ??= header.appendChild(make("button", "primary news"));
  const first = [...main.querySelectorAll("article")].find((card) => arrivals.has(card));
  button.textContent = `${arrivals.size} new ${first.getBoundingClientRect().top < innerHeight ? "above" : "below"}`;
  button.onclick = () => first.scrollIntoView();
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
