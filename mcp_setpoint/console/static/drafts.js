// Half-typed notes and ticked disputes. They are kept for this tab, by the thing that they are about, so that they
// outlast a reload, a visit to another page and a new sign-in. A browser's own memory of a form goes by position.

const FIELDS = ".decision [name=note], .review [name=dispute]";

function keyOf(field) {
  return field.name === "dispute" ? `dispute ${field.value}` : `note ${field.closest(".decision").id}`;
}

function save(field) {
  const draft = field.name === "note" || field.checked ? field.value : "";
  if (draft) sessionStorage.setItem(keyOf(field), draft);
  else sessionStorage.removeItem(keyOf(field));
}

export function keepDrafts() {
  document.addEventListener("input", ({ target }) => {
    if (target.matches(FIELDS)) save(target);
    nameReviewButton();
  });
  for (const field of document.querySelectorAll(FIELDS)) {
    if (field.name === "note" ? field.value : field.checked) save(field); // filled in before this script had loaded
  }
  restoreDrafts();
}

export function restoreDrafts() {
  for (const field of document.querySelectorAll(FIELDS)) {
    const draft = sessionStorage.getItem(keyOf(field)) ?? "";
    if (field.name === "dispute") field.checked = draft !== "";
    else if (draft && !field.value) field.value = draft;
  }
  nameReviewButton();
}

export function dropDrafts(form) {
  for (const field of form.elements) {
    if (field.matches(FIELDS)) sessionStorage.removeItem(keyOf(field));
  }
}

export function forgetDrafts() {
  sessionStorage.clear();
}

function nameReviewButton() {
  const button = document.querySelector(".review button.primary");
  if (!button) return;
  const disputed = document.querySelectorAll("[name=dispute]:checked").length;
  button.firstChild.data = disputed ? `Dispute ${disputed}, confirm the rest` : "Confirm review";
  button.dataset.needs = disputed ? "note" : "";
}
