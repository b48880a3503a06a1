// The connection to the server, and what to say when it fails.

export const LOST = "The connection to the server was lost.";
export const SIGNED_OUT = "Your sign-in has expired. Your work is kept.";
const NO_ANSWER = "The server did not answer.";
const CHECK_EVERY_MS = 1000;
const HEALTH_TIMEOUT_MS = 20_000; // a busy server may be slow, and is not lost
const GATEWAY_ERRORS = [502, 503, 504];

/** Return the address of one of our routes under Gradio's prefix. */
export const apiUrl = (path) => `${window.gradio_config.root}/gradio_api/${path}`;

async function isReachable() {
  const options = { cache: "no-store", signal: AbortSignal.timeout(HEALTH_TIMEOUT_MS) };
  const response = await fetch(`${window.gradio_config.root}/health`, options).catch(() => null);
  return Boolean(response) && !GATEWAY_ERRORS.includes(response.status);
}

const watchers = [];
let isLost = false;

/**
 * Call `onLost` and `onBack` as the connection goes and returns. Gradio does not say that a run has broken off, so
 * `/health` is polled while any watcher `isWaiting`, and then until the server is back.
 */
export function watchConnection({ isWaiting = () => false, onLost, onBack = () => {} }) {
  if (!watchers.length) setTimeout(check, CHECK_EVERY_MS);
  watchers.push({ isWaiting, onLost, onBack });
}

/** Poll the server if there is a reason to, tell the watchers the outcome, and schedule the next check. */
async function check() {
  if (isLost || !navigator.onLine || watchers.some(({ isWaiting }) => isWaiting())) {
    const wasLost = isLost;
    isLost = !(await isReachable());
    if (isLost) for (const { onLost } of watchers) onLost();
    else if (wasLost) for (const { onBack } of watchers) onBack();
  }
  setTimeout(check, CHECK_EVERY_MS);
}

/** Return the message for a failed response, or with null, for a request that got none. */
export function whyFailed(response) {
  if (!response || GATEWAY_ERRORS.includes(response.status)) return LOST;
  return response.status === 401 ? SIGNED_OUT : NO_ANSWER;
}

/** Probe the server, and explain why a request got no answer. */
export async function whyUnanswered() {
  return whyFailed(await fetch(apiUrl("app_id"), { signal: AbortSignal.timeout(1000) }).catch(() => null));
}

/** Return the size of the largest request that the server takes. */
export function uploadLimitMb() {
  return Number(document.querySelector(".masthead").dataset.mostMb) || Infinity;
}
