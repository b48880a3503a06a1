// The browser's side of `components/runs.py`: one run at a time, whose views go to `draw`.
// A run is one request, which starts with a payload. A view is the run's whole state so far: its number (`run`), its
// `state`, and the fields to draw. The browser adds two states to the server's: "sent", and "cut" for a run that was
// cut off by a lost connection, an expired sign-in or a reload.

import { apiUrl, LOST, SIGNED_OUT, uploadLimitMb, watchConnection, whyUnanswered } from "../frame/connection.js";
import { createViewStore } from "../frame/stored_views.js";

export const ENDED = ["done", "stopped", "failed", "cut"];
export const WAITING = {
  sent: "Waiting for the model…",
  waiting: "Waiting for the model…",
  loading: "Loading the model…",
};
const RELOADED = "The page was reloaded before the run's end.";
const AFTER_RECOVERY = { [LOST]: "The connection was lost, and is back.", [SIGNED_OUT]: "Your sign-in had expired." };
const KEEP_EVERY_MS = 10 * 60 * 1000; // well within the time after which `result_store.py` removes results

/**
 * Create a widget's runs. Each view carries the payload that started its run, as `asked`. A tab passes its `name` to
 * have its result, and how its last run ended, outlast a reload.
 */
export function createRuns({ props, watch, trigger }, draw, name = null) {
  let activeView = null; // the latest view of the run under way, or null if there is no such run
  let stopWanted = false;
  let runCount = 0;
  let payload = null;
  const viewStore = name && createViewStore(name);
  let resultView = null; // the latest view that had tokens, rows or a comparison
  let lastView = null; // the latest view of all

  /** Record a view, and draw it. */
  function show(next) {
    activeView = ENDED.includes(next.state) ? null : next;
    lastView = { ...next, asked: payload };
    if (next.slices || next.spans) resultView = lastView;
    if (!activeView || next.state === "sent") save();
    draw(lastView);
  }

  /** Store the last result and the last view in the browser, so that `restore` can draw them after a reload. */
  function save() {
    viewStore?.remember([...new Set([resultView, lastView])].filter(Boolean));
  }

  /** End the run under way as cut off. Without a reason, the server is probed for one. */
  async function cut(why) {
    const run = activeView?.run;
    if (!run) return;
    const message = why ?? (await whyUnanswered());
    if (activeView?.run === run) show({ ...activeView, state: "cut", message });
  }

  /** Touch the stored result, so that the server does not remove it as idle. */
  function keepOnServer() {
    if (name && resultView) fetch(apiUrl(`results/${resultView.key}`), { method: "HEAD" }).catch(() => {});
  }

  watch("value", () => {
    const next = props.value;
    if (!activeView || !next) return;
    // `components/runs.py` sets `lost` when Gradio's event fails.
    if (next.lost) return cut();
    if (next.run !== activeView.run) return;
    // A stop may reach the server before its run has started, and then does nothing, so it is sent again.
    if (stopWanted && !ENDED.includes(next.state)) trigger("halt");
    show(next);
  });
  watchConnection({ isWaiting: () => activeView !== null, onLost: () => cut(LOST) });
  setInterval(keepOnServer, KEEP_EVERY_MS);
  addEventListener("pagehide", () => activeView && save());

  return {
    get busy() {
      return activeView !== null;
    },
    /** Send a payload to the widget's Python. This ends any run under way. */
    start(next) {
      stopWanted = false;
      payload = next;
      const run = ++runCount;
      show({ run, state: "sent" });
      // The server would refuse it unread, which Gradio reports only as a lost connection.
      if (!payload.files && new Blob([JSON.stringify(payload)]).size > uploadLimitMb() * 1e6) {
        const message = `The text has more than ${uploadLimitMb()} MB, which is this server's limit; shorten it.`;
        return show({ run, state: "failed", message });
      }
      trigger("ask", { run, asked: payload });
    },
    stop() {
      stopWanted = true;
      trigger("halt");
    },
    /** Stop, and draw nothing more of this run. */
    abandon() {
      if (activeView) trigger("halt");
      activeView = null;
      resultView = null;
      lastView = null;
      runCount += 1;
      save();
    },
    /** Draw again what was shown before a reload. `prepare` first gets the last payload. */
    async restore(prepare = () => {}) {
      const views = await viewStore.recall();
      if (runCount || !views.length) return;
      prepare(views.at(-1).asked);
      for (const stored of views) {
        payload = stored.asked;
        // A run that the reload or a lost connection ended is shown as cut off, with a message that is true now.
        const message = ENDED.includes(stored.state) ? AFTER_RECOVERY[stored.message] : RELOADED;
        show({ ...stored, run: ++runCount, ...(message && { state: "cut", message }) });
      }
      keepOnServer();
    },
  };
}
