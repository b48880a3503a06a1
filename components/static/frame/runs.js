// The browser's side of `runs.py`: one run at a time, whose views go to `draw`.

const ENDED = ["done", "stopped", "failed"];
const WAITING = { sent: "Waiting for the model…", waiting: "Waiting for the model…", loading: "Loading the model…" };
const LOST = "The server did not answer; try again in a moment.";

function createRuns(draw) {
  let view = null; // the latest of the run under way
  let stopWanted = false;
  let runCount = 0;

  function show(next) {
    view = ENDED.includes(next.state) ? null : next;
    draw(next);
  }

  watch("value", () => {
    const next = props.value;
    if (!view || !next) return;
    if (next.lost) return show({ ...view, state: "failed", message: LOST });
    if (next.run !== view.run) return;
    // A stop that overtook its run found nothing to end, so it is sent again.
    if (stopWanted && !ENDED.includes(next.state)) trigger("halt");
    show(next);
  });

  return {
    get busy() {
      return view !== null;
    },
    start(asked) {
      stopWanted = false;
      const run = ++runCount;
      show({ run, state: "sent" });
      // The server would refuse it unread, which Gradio reports only as a lost connection.
      if (!asked.files && new Blob([JSON.stringify(asked)]).size > mostMegabytes() * 1e6) {
        return show({ run, state: "failed", message: `The text has more than ${mostMegabytes()} MB, which is this server's limit; shorten it.` });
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
      view = null;
    },
  };
}
