// Deciding requests by keyboard. A letter only proposes a decision. Enter makes it, and any other key takes it back.
// Words that are typed at a request go into its note, so that no letter of theirs can propose anything.

import { decide } from "./decisions.js";
import { make } from "./patching.js";

let proposal = null; // the button, the words that ask for Enter, and the letter, in case it began a word
let rejecting = null; // the card whose note was opened with `r`

export function listenToKeys() {
  window.addEventListener("blur", withdraw);
  document.addEventListener("pointerdown", () => {
    withdraw();
    rejecting = null;
  });
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || event.key === "Shift") return;
    const card = event.target.closest(".request");
    const proposed = withdraw();
    if (event.key === "Enter" && proposed && card?.contains(proposed.button)) {
      event.preventDefault();
      if (!event.repeat) decide(proposed.button);
    } else if (event.target.matches("input:not([type=checkbox]), select")) {
      if (card) inNote(event, card);
    } else if (!event.repeat || "jk".includes(event.key)) {
      atCard(event, card, proposed?.typed ?? "");
    }
  });
}

function inNote(event, card) {
  if (event.key === "Escape") {
    rejecting = null;
    card.focus();
  } else if (event.key === "Enter" && card === rejecting && !event.repeat) {
    propose(card, "r", "");
  }
}

function atCard(event, card, typedSoFar) {
  const { key } = event;
  const note = card?.querySelector("[name=note]");
  const pressesControl = key === " " && (event.target !== card || !typedSoFar);
  if (key === "j" || key === "k") {
    choose(card, key === "j" ? 1 : -1);
  } else if (!note || key.length > 1 || pressesControl) {
    return;
  } else if (key === "a") {
    propose(card, "a", "a");
  } else if (key === "r" && !typedSoFar) {
    event.preventDefault();
    rejecting = card;
    note.focus();
  } else {
    rejecting = null;
    note.focus(); // and the key lands there
    document.execCommand("insertText", false, typedSoFar);
  }
}

function choose(card, step) {
  const cards = [...document.querySelectorAll(".request")].filter((it) => it === card || it.querySelector("form"));
  const chosen = cards[cards.indexOf(card) + step] ?? card ?? cards[0];
  chosen?.focus({ preventScroll: true });
  chosen?.scrollIntoView({ block: chosen.offsetHeight > innerHeight - 110 ? "start" : "nearest" });
}

function propose(card, key, typed) {
  const button = card.querySelector(`[data-key=${key}]`);
  if (!button) return;
  const question = make("p", "message proposal info", `${button.textContent} ${card.id}? Enter confirms it.`);
  question.ariaLive = "assertive";
  card.append(question);
  question.scrollIntoView({ block: "nearest" });
  proposal = { button, question, typed };
}

function withdraw() {
  const proposed = proposal;
  proposal = null;
  proposed?.question.remove();
  return proposed;
}
