// Sending a form, and showing what came of it where the form was. A second click then lands on that, and on no button.

import { dropDrafts } from "./drafts.js";
import { ask, faultIn, whileDeciding } from "./live.js";
import { hint, make } from "./patching.js";
import { keepingPlace, scrollToShow, wasNotAimedAt } from "./place.js";

const NO_ANSWER = "No answer came, so this may or may not have been done. The page will show which once it is back.";
const PATIENCE = 60000; // ms, for a decision. Verifying a long ledger may take any time
const BUTTON = "[data-act] button";
const sending = new WeakSet();

export function listenToDecisions() {
  document.addEventListener("click", (event) => {
    const button = event.target.closest(BUTTON);
    if (button && !isMeant(button, event.detail)) event.preventDefault();
  });
  // A press that is dragged off the button must not leave the focus there, for Space to decide.
  document.addEventListener("mousedown", (event) => event.target.closest(BUTTON) && event.preventDefault());
  document.addEventListener("submit", (event) => {
    if (!event.target.matches("[data-act]")) return;
    event.preventDefault();
    if (event.submitter?.hidden === false) decide(event.submitter);
  });
}

// `clicks` is 0 for a key, and 2 for the second half of a double click.
function isMeant(button, clicks) {
  if (clicks > 1 || button.ariaDisabled) return false;
  const unread = button.closest("[data-unread]");
  if (unread) scrollToShow(unread);
  else if (clicks && wasNotAimedAt(button)) hint(button, "This button came under the pointer. Aim at it again.");
  else return true;
  return false;
}

// Whether the fields that this button needs are filled in. If not, the browser points at the first.
function isReady(button) {
  const needed = (button.dataset.needs ?? "").split(" ").map((name) => button.form.elements[name]);
  return needed.filter(Boolean).every((field) => {
    field.required = true;
    const isFilled = field.reportValidity();
    field.required = false;
    return isFilled;
  });
}

export async function decide(button) {
  const { form } = button;
  if (sending.has(form) || !isReady(button)) return;
  const address = button.getAttribute("formaction") ?? form.getAttribute("action");
  const body = new URLSearchParams(new FormData(form, button));
  const signal = form.closest(".decision") && AbortSignal.timeout(PATIENCE);
  sending.add(form);
  form.ariaBusy = "true";
  await whileDeciding(async () => {
    const answer = await ask(address, { method: "POST", body, signal });
    sending.delete(form);
    form.ariaBusy = null;
    show(form, outcomeOf(answer));
  });
}

function outcomeOf(answer) {
  const outcome = answer?.page.querySelector(".outcome");
  if (outcome) return outcome;
  const isUnknown = !answer || answer.status >= 500;
  const said = [isUnknown && NO_ANSWER, answer && faultIn(answer)].filter(Boolean).join(" ");
  return Object.assign(make("p", "message outcome bad", said), { role: "alert" });
}

function show(form, outcome) {
  const card = form.closest(".decision");
  for (const earlier of document.querySelectorAll(".outcome")) earlier.role = null;
  keepingPlace(() => form.parentElement.querySelectorAll(".outcome").forEach((earlier) => earlier.remove()), form);
  if (outcome.matches(".bad") || !card) {
    keepingPlace(() => form.after(outcome), form);
    scrollToShow(outcome, "nearest");
    return;
  }
  dropDrafts(form);
  Object.assign(outcome.style, { minHeight: `${form.offsetHeight}px`, marginTop: form.style.marginTop });
  keepingPlace(() => {
    card.querySelector(".notice")?.remove();
    form.replaceWith(outcome);
  }, card);
  card.tabIndex = -1;
  card.focus({ preventScroll: true });
}
