// Keeping the owner's place while the page changes, and keeping a click from a button that was not aimed at.

const STEADY_AFTER = 800; // ms, in which a button that has moved or appeared takes no click
const IDLE_AFTER = 15000; // ms, after which a pointer that rests on a form no longer holds the page still
const SECOND_CLICK = 3000; // ms, for which it does so on the answer to a decision
const JITTER = 8; // px
const steadyTimers = new WeakMap();
const pointer = { x: -1, y: -1, at: -Infinity };
let cameUnderPointer = null; // a button, which takes no click until the pointer has moved

export function followPointer() {
  for (const type of ["pointermove", "pointerdown"]) {
    document.addEventListener(type, ({ clientX: x, clientY: y }) => {
      pointer.at = performance.now();
      if (Math.hypot(x - pointer.x, y - pointer.y) < JITTER) return;
      Object.assign(pointer, { x, y });
      cameUnderPointer = null;
    });
  }
}

export function wasNotAimedAt(button) {
  return button === cameUnderPointer;
}

export function isInView(element) {
  const { top, bottom, height } = element.getBoundingClientRect();
  return height > 0 && top < innerHeight && bottom > document.querySelector("header").getBoundingClientRect().bottom;
}

export function scrollToShow(element, block = "start") {
  guardingButtons(() => element.scrollIntoView({ block }));
}

// Does `change`, and scrolls so that what the owner is at stays where it was on the screen.
export function keepingPlace(change, held = null) {
  const anchors = new Map([held, ...likelyAnchors()].filter(Boolean).map((it) => [it, it.getBoundingClientRect().top]));
  const focused = document.activeElement;
  guardingButtons(() => {
    change();
    const anchor = [...anchors.keys()].find((it) => it.getClientRects().length);
    if (anchor) putBack(anchor, anchors.get(anchor));
  });
  if (focused.isConnected && document.activeElement === document.body) focused.focus({ preventScroll: true });
}

// The likeliest first. An idle page at its top has none, so that it shows what arrives.
function likelyAnchors() {
  const rested = performance.now() - pointer.at;
  const selectors = [
    rested < SECOND_CLICK && ".decision:hover > .outcome",
    rested < IDLE_AFTER && ".decision:hover > form, main li[id]:hover, main details[id]:hover",
    ".decision:focus-within > form",
    scrollY > 0 && ".decision > form, main details[open]",
  ];
  const found = selectors.filter(Boolean).flatMap((selector) => [...document.querySelectorAll(selector)]);
  const beingRead = scrollY > 0 ? document.elementsFromPoint(innerWidth / 2, innerHeight / 2) : [];
  return [...found.filter(isInView), ...beingRead];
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

function guardingButtons(change) {
  const before = placesOfButtons();
  change();
  for (const [button, now] of placesOfButtons()) {
    const was = before.get(button);
    if (was && Math.hypot(now.x - was.x, now.y - was.y) < JITTER / 2) continue;
    if (isUnderPointer(now) && !(was && isUnderPointer(was))) cameUnderPointer = button;
    button.ariaDisabled = "true";
    clearTimeout(steadyTimers.get(button));
    steadyTimers.set(button, setTimeout(() => (button.ariaDisabled = null), STEADY_AFTER));
  }
}

function placesOfButtons() {
  const buttons = [...document.querySelectorAll("[data-act] button:not([hidden])")];
  return new Map(buttons.map((button) => [button, button.getBoundingClientRect()]));
}

function isUnderPointer({ left, right, top, bottom }) {
  const { x, y } = pointer;
  return left - JITTER < x && x < right + JITTER && top - JITTER < y && y < bottom + JITTER;
}
