// The scoring that is on screen in the Token surprise tab, drawn as its tokens arrive.
// A view is a run's state as the server sends it. Its `slices` are the batches of tokens so far, each as JSON.

import { formatNumber, joinPresent, plural } from "../frame/format.js";
import { WAITING } from "../frame/run_client.js";
import { watchForChanges } from "../frame/run_status.js";
import { unpackTokens } from "../heatmap/tokens.js";

/** Create the result in `scored`, a text of the viewer. `onForget` is called whenever it is emptied. */
export function createResultView(part, scored, { form, onForget }) {
  const freshness = watchForChanges(part("single"), form.payload);
  // The `run`, its `payload` and `options`, how much of it is drawn, and once it is done, its `key` on the server.
  let drawn = null;

  /** Empty the result. The heatmap stays in place, and so keeps the focus. */
  function forget() {
    drawn = null;
    scored.clear();
    onForget();
    freshness.setInputs(null);
  }

  /** Clear the last result, and start to draw a new run. */
  function begin({ run, asked, options }) {
    forget();
    drawn = { run, payload: asked, options, sliceCount: 0, tokenCount: 0, writtenCount: 0 };
    freshness.setInputs(asked);
    part("heatmap").hidden = false;
  }

  /** Tell whether a view belongs to the run that is on screen. */
  const isDrawn = (view) => drawn?.run === view.run;

  return {
    isDrawn,
    get drawn() {
      return drawn;
    },
    /** Return the payload for a question about the text on screen. */
    question: () => ({ ...drawn.payload, options: drawn.options }),
    /** Return the share of a run's tokens that is drawn. */
    shareOf: (view) => (isDrawn(view) ? drawn.tokenCount / view.total : 0),
    /** Draw a view's new tokens. Then scroll the heatmap to its end if `followsEnd()`, or else keep its position. */
    drawTokens(view, followsEnd) {
      const scrollTop = part("heatmap").scrollTop;
      if (!isDrawn(view)) begin(view);
      for (const slice of view.slices.slice(drawn.sliceCount)) {
        const tokens = unpackTokens(slice);
        scored.append(tokens);
        drawn.sliceCount += 1;
        drawn.tokenCount += tokens.length;
      }
      part("heatmap").scrollTop = followsEnd() ? part("heatmap").scrollHeight : scrollTop;
    },
    /** Colour a continuation as it comes. `written` has all its tokens so far. */
    drawWritten(written) {
      scored.append(written.slice(drawn.writtenCount));
      drawn.writtenCount = written.length;
      part("heatmap").scrollTop = part("heatmap").scrollHeight;
    },
    /** Empty the result, and hide its heatmap. */
    clear() {
      forget();
      part("heatmap").hidden = true;
    },
    /** Return the status line for a view. */
    describe(view) {
      const count = `${formatNumber(isDrawn(view) ? drawn.tokenCount : 0)} of ${plural(view.total, "token")}`;
      const origin = `${view.asked.model} read them${view.asked.context.length ? " after a context" : ""}.`;
      if (view.state === "reading") return `Scored ${count}…`;
      const incomplete = `after ${count}, so this result is incomplete. ${origin}`;
      if (view.state === "stopped") return view.slices ? `Stopped ${incomplete}` : "Stopped.";
      if (view.state === "cut" && view.slices) return `${view.message} The run was cut off ${incomplete}`;
      return WAITING[view.state] ?? view.message ?? joinPresent([...view.notes, view.lesson]);
    },
  };
}
