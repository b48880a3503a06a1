// How widgets reach one another.

const WHY_EVENT = "token-surprise why";
const OPEN_EVENT = "token-surprise open";

function chosenModel() {
  return document.querySelector(".model-choice").value;
}

/** Does nothing if this server does not offer the model. */
function chooseModel(name) {
  const choice = document.querySelector(".model-choice");
  if (choice.value === name || ![...choice.options].some((option) => option.value === name)) return;
  choice.value = name;
  choice.dispatchEvent(new Event("change", { bubbles: true }));
}

function mostMegabytes() {
  return Number(document.querySelector(".masthead").dataset.mostMb) || Infinity;
}

function askWhy(asked, span) {
  const detail = { asked: { ...asked, index: span.position }, token: span.text, parts: span.tokens.length };
  document.dispatchEvent(new CustomEvent(WHY_EVENT, { detail }));
}

function openInTab(name, reading) {
  // On a narrow page, Gradio moves tabs into a menu.
  const tabs = document.querySelectorAll('button[role="tab"], .overflow-dropdown button');
  [...tabs].find((tab) => tab.textContent.trim() === name).click();
  window.tokenSurpriseOpening = { name, reading };
  document.dispatchEvent(new Event(OPEN_EVENT));
}

/** A tab may be built only when it is first shown, so the reading waits until it is taken. */
function whenOpenedWith(name, open) {
  const take = () => {
    const opening = window.tokenSurpriseOpening;
    if (opening?.name !== name) return;
    window.tokenSurpriseOpening = null;
    open(opening.reading);
  };
  document.addEventListener(OPEN_EVENT, take);
  take();
}
