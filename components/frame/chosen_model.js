// The model that is chosen in the header, and the questions that each model cannot answer.

export function chosenModel() {
  return document.querySelector(".model-choice").value;
}

/** Tell whether this server offers a model. */
export function isOffered(name) {
  return [...document.querySelector(".model-choice").options].some((option) => option.value === name);
}

/** Choose a model in the header. Do nothing if this server does not offer it. */
export function chooseModel(name) {
  const choice = document.querySelector(".model-choice");
  if (choice.value === name || !isOffered(name)) return;
  choice.value = name;
  choice.dispatchEvent(new CustomEvent("change", { bubbles: true }));
}

const refusals = {};

/** Record a model's reasons for not answering, by kind of question, such as "lens". The kind "any" covers them all. */
export function noteRefusals(model, byQuestion) {
  refusals[model] = byQuestion;
}

/** Return why a model cannot answer a kind of question, or null if no reason is known. */
export function refusalOf(model, question) {
  const why = refusals[model]?.[question];
  return why ? `${why}.` : null;
}
