// Making the page equal to a fresh copy, while all that is the same stays as it is: focus, typed text, open details.
//
// A card of the class `decision` is treated apart. Its form goes on naming the state that the owner saw, until they
// say that they have seen the new one; and it stays in its place when the server no longer sends it.

import { restoreDrafts } from "./drafts.js";

const OURS = ".outcome, .notice, .proposal"; // put there by the script
const OUR_ATTRIBUTES = ["open", "aria-disabled", "tabindex", "style"];
const VERSION = "[name=seen], [name=digest], [name=against]";
const STEADY_AFTER = 700; // ms, in which a button that has moved or appeared takes no click
const steadyTimers = new WeakMap();

export function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

export function isInView(element) {
  const { top, bottom, height } = element.getBoundingClientRect();
  return height > 0 && top < innerHeight && bottom > document.querySelector("header").getBoundingClientRect().bottom;
}

// Does `change`, and scrolls so that what the owner is at stays where it was on the screen.
export function keepingPlace(change, held = null) {
  const anchors = new Map([held, ...likelyAnchors()].filter(Boolean).map((it) => [it, it.getBoundingClientRect().top]));
  const buttons = placesOfButtons();
  const focused = document.activeElement;
  change();
  const anchor = [...anchors.keys()].find((it) => it.getClientRects().length);
  if (anchor) putBack(anchor, anchors.get(anchor));
  if (focused.isConnected && document.activeElement === document.body) focused.focus({ preventScroll: true });
  for (const [button, now] of placesOfButtons()) {
    const before = buttons.get(button);
    if (!before || Math.hypot(now.x - before.x, now.y - before.y) > 4) unsteady(button);
  }
}

function likelyAnchors() {
  const spots = ":is(form, .outcome)";
  const selectors = [`.decision:hover > ${spots}`, `.decision:focus-within > ${spots}`, `.decision > ${spots}`];
  const inView = selectors.flatMap((selector) => [...document.querySelectorAll(selector)]).filter(isInView);
  const beingRead = scrollY > 0 ? document.elementsFromPoint(innerWidth / 2, innerHeight / 2) : [];
  return [...inView, ...beingRead];
}

function putBack(anchor, top) {
  const moved = anchor.getBoundingClientRect().top - top;
  if (Math.abs(moved) < 1) return;
  const wanted = scrollY + moved;
  document.body.style.minHeight = `${wanted + innerHeight}px`; // so that even a short page can scroll there
  scrollTo(scrollX, wanted);
  if (wanted < 0 && anchor.matches(".decision:is(:hover, :focus-within) > *")) {
    anchor.style.marginTop = `${parseFloat(getComputedStyle(anchor).marginTop) - wanted}px`;
  }
}

function placesOfButtons() {
  const buttons = [...document.querySelectorAll("[data-act] button:not([hidden])")];
  return new Map(buttons.map((button) => [button, button.getBoundingClientRect()]));
}

function unsteady(button) {
  button.ariaDisabled = "true";
  clearTimeout(steadyTimers.get(button));
  steadyTimers.set(button, setTimeout(() => (button.ariaDisabled = null), STEADY_AFTER));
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
  } else {
    node.remove();
  }
}

function markGone(card) {
  if (card.classList.contains("gone")) return;
  card.classList.add("gone");
  card.querySelector(".notice")?.remove();
  if (card.querySelector("form")) card.append(make("p", "message notice", "This is no longer in the list."));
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
    if (isFrozen) card.scrollIntoView();
  };
}

function takeAsSeen(card, latest) {
  card.querySelectorAll(OURS).forEach((stale) => stale.remove());
  card.querySelectorAll("[name=sure], [name=force]").forEach((box) => (box.checked = false));
  patchElement(card, latest);
  restoreDrafts();
}
