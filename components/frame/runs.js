// The browser's side of `runs.py`: one run at a time, whose views go to `draw`.

import { addressOf, LOST, SIGNED_OUT, watchConnection, whyUnanswered } from "./connection.js";
import { button, showMessage } from "./dom.js";
import { mostMegabytes } from "./links.js";
import { createMemory } from "./remembered.js";

export const ENDED = ["done", "stopped", "failed", "cut"];
export const WAITING = {
  sent: "Waiting for the model…",
  waiting: "Waiting for the model…",
  loading: "Loading the model…",
};
const RELOADED = "The page was reloaded before the run's end.";
const MENDED = { [LOST]: "The connection was lost, and is back.", [SIGNED_OUT]: "Your sign-in had expired." };
const KEEP_EVERY_MS = 10 * 60 * 1000; // well within the time after which `kept.py` removes results

/** A tab gives its `name` to have its result, and how its last run ended, outlast a reload. */
export function createRuns({ props, watch, trigger }, draw, name = null) {
  let view = null; // the latest of the run under way
  let stopWanted = false;
  let runCount = 0;
  let asked = null;
  const memory = name && createMemory(name);
  let [result, last] = [null, null]; // the latest view that had something to show, and the latest

  function show(next) {
    view = ENDED.includes(next.state) ? null : next;
    last = { ...next, asked };
    if (next.slices || next.spans) result = last;
    if (!view || next.state === "sent") save();
    draw(last);
  }

  function save() {
    memory?.remember([...new Set([result, last])].filter(Boolean));
  }

  async function cut(why) {
    const run = view?.run;
    const message = run && (why ?? (await whyUnanswered()));
    if (run && view?.run === run) show({ ...view, state: "cut", message });
  }

  function keepOnServer() {
    if (name && result) fetch(addressOf(`results/${result.key}`), { method: "HEAD" }).catch(() => {});
  }

  watch("value", () => {
    const next = props.value;
    if (!view || !next) return;
    if (next.lost) return cut();
    if (next.run !== view.run) return;
    // A stop that overtook its run found nothing to end, so it is sent again.
    if (stopWanted && !ENDED.includes(next.state)) trigger("halt");
    show(next);
  });
  watchConnection({ isWaiting: () => view !== null, onLost: () => cut(LOST) });
  setInterval(keepOnServer, KEEP_EVERY_MS);
  addEventListener("pagehide", () => view && save());

  return {
    get busy() {
      return view !== null;
    },
    start(next) {
      [stopWanted, asked] = [false, next];
      const run = ++runCount;
      show({ run, state: "sent" });
      // The server would refuse it unread, which Gradio reports only as a lost connection.
      if (!asked.files && new Blob([JSON.stringify(asked)]).size > mostMegabytes() * 1e6) {
        const message = `The text has more than ${mostMegabytes()} MB, which is this server's limit; shorten it.`;
        return show({ run, state: "failed", message });
      }
      trigger("ask", { run, asked });
    },
    stop() {
      stopWanted = true;
      trigger("halt");
    },
    /** Stop, and draw nothing more of this run. */
    abandon() {
      if (view) trigger("halt");
      [view, result, last, runCount] = [null, null, null, runCount + 1];
      save();
    },
    /** Draw again what was shown before a reload. `prepare` first gets what was last asked. */
    async restore(prepare = () => {}) {
      const views = await memory.recall();
      if (runCount || !views.length) return;
      prepare(views.at(-1).asked);
      for (const each of views) {
        asked = each.asked;
        const message = ENDED.includes(each.state) ? MENDED[each.message] : RELOADED;
        show({ ...each, run: ++runCount, ...(message && { state: "cut", message }) });
      }
      keepOnServer();
    },
  };
}

/** Say how a run stands. One that was cut off gets a button that starts it `again`. */
export function showState(notice, view, message, again) {
  showMessage(notice, message, view.state === "failed" || view.state === "cut");
  if (view.state !== "cut") return;
  const isSignedOut = view.message === SIGNED_OUT;
  notice.append(" ", isSignedOut ? button("Sign in", () => location.reload()) : button("Run again", () => again()));
}

/** Marks the result in `root` as old whenever `read` no longer gives the inputs that made it. */
export function watchForChanges(root, read) {
  let made = null;

  function check() {
    const isOld = made !== null && made !== JSON.stringify(read());
    root.classList.toggle("old", isOld);
    root.querySelector(".old-note").hidden = !isOld;
    for (const button of root.querySelectorAll(".exports button")) button.disabled = isOld;
  }

  // A moment later, as a slider's number follows its handle.
  for (const type of ["input", "change"]) document.addEventListener(type, () => setTimeout(check));
  return {
    madeFrom(inputs) {
      made = inputs && JSON.stringify(inputs);
      check();
    },
  };
}

/** Sets a tab's state, its Stop button and its progress bar. */
export function showProgress(root, view, share) {
  const isEnded = ENDED.includes(view.state);
  root.dataset.state = view.state;
  root.querySelector(".stop").disabled = isEnded;
  Object.assign(root.querySelector(".progress"), { hidden: isEnded, value: share });
}

/** After a click, bring a result's start into view. On a phone, the form above it fills the screen. */
export function reveal(node) {
  const { top } = node.getBoundingClientRect();
  if (top > innerHeight * 0.7 && node.checkVisibility()) scrollBy(0, top - innerHeight * 0.3);
}
