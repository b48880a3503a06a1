// How widgets reach one another.

export const WHY_EVENT = "token-surprise why";
const OPEN_EVENT = "token-surprise open";

export function chosenModel() {
  return document.querySelector(".model-choice").value;
}

export function isOffered(name) {
  return [...document.querySelector(".model-choice").options].some((option) => option.value === name);
}

/** Does nothing if this server does not offer the model. */
export function chooseModel(name) {
  const choice = document.querySelector(".model-choice");
  if (choice.value === name || !isOffered(name)) return;
  choice.value = name;
  choice.dispatchEvent(new CustomEvent("change", { bubbles: true }));
}

const refusals = {};

export function noteRefusals(model, byQuestion) {
  refusals[model] = byQuestion;
}

/** Why a model cannot answer a kind of question, if that is known. */
export function whyNot(model, question) {
  const why = refusals[model]?.[question];
  return why ? `${why}.` : null;
}

export function mostMegabytes() {
  return Number(document.querySelector(".masthead").dataset.mostMb) || Infinity;
}

export function askWhy(asked, span) {
  const detail = { asked: { ...asked, index: span.position }, token: span.text, parts: span.tokens.length };
  document.dispatchEvent(new CustomEvent(WHY_EVENT, { detail }));
}

export const shownTab = () =>
  document.querySelector('button[role="tab"].selected, .overflow-dropdown .selected')?.textContent.trim();

/** On a narrow page, Gradio moves tabs into a menu. */
export function findTab(name) {
  const tabs = document.querySelectorAll('button[role="tab"], .overflow-dropdown button');
  return [...tabs].find((tab) => tab.textContent.trim() === name);
}

export function openInTab(name, reading) {
  findTab(name).click();
  window.tokenSurpriseOpening = { name, reading };
  document.dispatchEvent(new Event(OPEN_EVENT));
}

/** A tab may be built only when it is first shown, so the reading waits until it is taken. */
export function whenOpenedWith(name, open) {
  const take = () => {
    const opening = window.tokenSurpriseOpening;
    if (opening?.name !== name) return;
    window.tokenSurpriseOpening = null;
    open(opening.reading);
  };
  document.addEventListener(OPEN_EVENT, take);
  take();
}
