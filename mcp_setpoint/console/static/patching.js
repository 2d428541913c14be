// Making the page equal to a fresh copy, while all that is the same stays as it is: focus, typed text, open details.
//
// A card of the class `decision` is treated apart. Its form goes on naming the state that the owner saw, until they
// say that they have seen the new one; and it stays in its place when the server no longer sends it.

import { restoreDrafts } from "./drafts.js";
import { keepingPlace, scrollToShow } from "./place.js";

const OURS = ".outcome, .notice, .hint"; // put there by the script
const OUR_ATTRIBUTES = ["open", "aria-disabled", "aria-busy", "data-unread", "tabindex", "style"];
const VERSION = "[name=seen], [name=digest], [name=against]";
const HINT_LASTS = 10000; // ms

export function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

// A few words at the foot of a button's card, for a while. They move nothing.
export function hint(button, text) {
  const words = Object.assign(make("p", "message hint info", text), { ariaLive: "assertive" });
  document.querySelector(".hint")?.remove();
  (button.closest(".decision") ?? button.form).append(words);
  setTimeout(() => words.remove(), HINT_LASTS);
  scrollToShow(words, "nearest");
  return words;
}

export function patchMain(fresh) {
  keepingPlace(() => {
    patch(document.querySelector("main"), fresh);
    restoreDrafts();
  });
}

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (old.matches(".decision")) {
    patchDecision(old, fresh);
  } else if (!old.isEqualNode(fresh)) {
    patchElement(old, fresh);
  }
}

function patchElement(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (OUR_ATTRIBUTES.includes(name)) continue;
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    else if (old.getAttribute(name) !== fresh.getAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
  }
  patchChildren(old, fresh);
}

function patchChildren(parent, freshParent) {
  const olds = [...parent.childNodes].filter((node) => !node.matches?.(OURS));
  const freshNodes = [...freshParent.childNodes];
  const places = new Map(olds.map((node, index) => [idOf(node), index]));
  const wanted = new Set(freshNodes.map(idOf).filter(Boolean));
  const unmatched = new Set(olds);
  let next = 0;
  for (const fresh of freshNodes) {
    const index = idOf(fresh) ? places.get(idOf(fresh)) : placeOfAlike(fresh, olds, next, wanted);
    const old = unmatched.delete(olds[index]) ? olds[index] : null;
    if (old && index >= next) next = index + 1;
    else parent.insertBefore(old ?? fresh, olds[next] ?? null);
    if (old) patch(old, fresh);
  }
  unmatched.forEach(leave);
}

// Not `node.id`: a form's field of that name hides it.
function idOf(node) {
  return node.getAttribute?.("id");
}

function placeOfAlike(fresh, olds, from, wanted) {
  const end = fresh.nodeType === Node.ELEMENT_NODE ? olds.length : Math.min(from + 1, olds.length);
  for (let index = from; index < end && !wanted.has(idOf(olds[index])); index++) {
    if (!idOf(olds[index]) && kindOf(olds[index]) === kindOf(fresh)) return index;
  }
}

// A button or a field never turns into another.
function kindOf(node) {
  if (node.nodeName === "BUTTON") return `button ${node.form?.closest(".review") ? node.hidden : node.textContent}`;
  const field = node.nodeName === "LABEL" ? node.control : node;
  return `${node.nodeName} ${field?.getAttribute?.("name")}`;
}

function leave(node) {
  if (node.matches?.(".decision:has(form), .decision:has(.outcome)")) {
    markGone(node);
  } else if (node.querySelector?.(".decision:has(form), .decision:has(.outcome)")) {
    node.querySelectorAll(":scope > .decision").forEach(leave);
    node.querySelectorAll(":scope > h2 > *, :scope > :not(h2, .decision)").forEach((stale) => stale.remove());
  } else if (!node.matches?.(".events > [open]")) {
    node.remove();
  }
}

function markGone(card) {
  if (card.classList.contains("gone")) return;
  card.classList.add("gone");
  card.querySelector(".notice")?.remove();
  if (card.querySelector("form")) card.append(make("p", "message notice", "This no longer waits for you."));
}

function versionOf(card) {
  return [...card.querySelectorAll(VERSION)].map((field) => field.value);
}

function patchDecision(card, fresh) {
  const seen = versionOf(card);
  const hasChanged = seen.length > 0 && seen.join() !== versionOf(fresh).join();
  if (card.classList.contains("gone")) card.querySelectorAll(OURS).forEach((stale) => stale.remove());
  if (!hasChanged) {
    card.querySelector(".notice")?.remove();
    patchElement(card, fresh);
    return;
  }
  const latest = fresh.cloneNode(true);
  const note = card.querySelector("[name=note]")?.value;
  if (!card.classList.contains("frozen")) {
    patchElement(card, fresh);
    card.querySelectorAll(VERSION).forEach((field, index) => (field.value = seen[index]));
  }
  card.querySelector(".outcome:not(.bad)")?.remove();
  card.querySelectorAll("[name=sure], [name=force]").forEach((box) => (box.checked = false));
  if (card.querySelector("form")) offerChange(card, latest);
  else if (note) card.append(make("pre", "outcome", `Your note, which was not sent: ${note}`));
}

function offerChange(card, latest) {
  const isFrozen = card.classList.contains("frozen");
  if (!card.querySelector(".notice")) {
    const button = make("button", "", isFrozen ? "Show it as it is now" : "I have read it again");
    card.append(make("p", "message notice warn", "This has changed since it was first shown.", button));
  }
  card.querySelector(".notice button").onclick = () => {
    keepingPlace(() => takeAsSeen(card, latest));
    card.tabIndex = -1;
    card.focus({ preventScroll: true });
    if (isFrozen) scrollToShow(card);
  };
}

function takeAsSeen(card, latest) {
  card.querySelectorAll(OURS).forEach((stale) => stale.remove());
  patchElement(card, latest);
  restoreDrafts();
}
