// Showing how a run stands: its message, its progress, and whether its result is out of date.

import { SIGNED_OUT } from "../frame/connection.js";
import { button, showMessage } from "../frame/dom.js";
import { ENDED } from "../frame/run_client.js";

/** Show a run's status message. A run that was cut off also gets a button that calls `again`, or that signs in. */
export function showState(notice, view, message, again) {
  showMessage(notice, message, view.state === "failed" || view.state === "cut");
  if (view.state !== "cut") return;
  const isSignedOut = view.message === SIGNED_OUT;
  notice.append(" ", isSignedOut ? button("Sign in", () => location.reload()) : button("Run again", () => again()));
}

/** Mark the result in `root` as old whenever `read` no longer returns the inputs that made it. */
export function watchForChanges(root, read) {
  let resultInputs = null;

  function check() {
    const isOld = resultInputs !== null && resultInputs !== JSON.stringify(read());
    root.classList.toggle("old", isOld);
    root.querySelector(".old-note").hidden = !isOld;
    for (const button of root.querySelectorAll(".exports button")) button.disabled = isOld;
  }

  // A moment later, as a slider's number follows its handle.
  for (const type of ["input", "change"]) document.addEventListener(type, () => setTimeout(check));
  return {
    /** Record the inputs of the result on screen, or null if there is none. */
    setInputs(inputs) {
      resultInputs = inputs && JSON.stringify(inputs);
      check();
    },
  };
}

/** Set a tab's state, its Stop button and its progress bar. */
export function showProgress(root, view, share) {
  const isEnded = ENDED.includes(view.state);
  root.dataset.state = view.state;
  root.querySelector(".stop").disabled = isEnded;
  Object.assign(root.querySelector(".progress"), { hidden: isEnded, value: share });
}

/** Scroll a node up if it starts near or below the bottom of the screen, as a result does on a phone. */
export function reveal(node) {
  const { top } = node.getBoundingClientRect();
  if (top > innerHeight * 0.7 && node.checkVisibility()) scrollBy(0, top - innerHeight * 0.3);
}
