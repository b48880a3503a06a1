// The line to the server, and what to say when it fails.

export const LOST = "The connection to the server was lost.";
export const SIGNED_OUT = "Your sign-in has expired. Your work is kept.";
const NO_ANSWER = "The server did not answer.";
const LOOK_EVERY_MS = 250;

export const addressOf = (path) => `${window.gradio_config.root}/gradio_api/${path}`;

/** Gradio then sends nothing more, and reloads the page once it can. Only its hidden toast tells. */
function isLost() {
  return Boolean(document.querySelector(".toast-wrap")?.textContent.includes("Attempting reconnection"));
}

const actions = [];

export function whileLost(action) {
  if (!actions.length) setInterval(actIfLost, LOOK_EVERY_MS);
  actions.push(action);
}

function actIfLost() {
  if (isLost()) for (const action of actions) action();
}

/** Explain an answer that failed, or with null, the lack of one. */
export const whyFailed = (response) => (!response ? LOST : response.status === 401 ? SIGNED_OUT : NO_ANSWER);

export async function whyUnanswered() {
  const why = whyFailed(await fetch(addressOf("app_id"), { signal: AbortSignal.timeout(1000) }).catch(() => null));
  return why === NO_ANSWER && isLost() ? LOST : why;
}
