// The line to the server, and what to say when it fails.

export const LOST = "The connection to the server was lost.";
export const SIGNED_OUT = "Your sign-in has expired. Your work is kept.";
const NO_ANSWER = "The server did not answer.";
const CHECK_EVERY_MS = 1000;
const PATIENCE_MS = 20_000; // a busy server may be slow, and is not lost
const GATEWAY_ERRORS = [502, 503, 504];

export const addressOf = (path) => `${window.gradio_config.root}/gradio_api/${path}`;

async function isReachable() {
  const options = { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) };
  const response = await fetch(`${window.gradio_config.root}/health`, options).catch(() => null);
  return Boolean(response) && !GATEWAY_ERRORS.includes(response.status);
}

const watchers = [];
let isLost = false;

/** Gradio does not say that a run has broken off. So `/health` is asked while any `isWaiting`, and until it is back. */
export function watchConnection({ isWaiting = () => false, onLost, onBack = () => {} }) {
  if (!watchers.length) setTimeout(check, CHECK_EVERY_MS);
  watchers.push({ isWaiting, onLost, onBack });
}

async function check() {
  if (isLost || !navigator.onLine || watchers.some(({ isWaiting }) => isWaiting())) {
    const wasLost = isLost;
    isLost = !(await isReachable());
    if (isLost) for (const { onLost } of watchers) onLost();
    else if (wasLost) for (const { onBack } of watchers) onBack();
  }
  setTimeout(check, CHECK_EVERY_MS);
}

/** Explain an answer that failed, or with null, the lack of one. */
export function whyFailed(response) {
  if (!response || GATEWAY_ERRORS.includes(response.status)) return LOST;
  return response.status === 401 ? SIGNED_OUT : NO_ANSWER;
}

export async function whyUnanswered() {
  return whyFailed(await fetch(addressOf("app_id"), { signal: AbortSignal.timeout(1000) }).catch(() => null));
}
