// A hidden widget for each kind of question, through which any tab asks the server.

import { createRuns } from "../frame/run_client.js";

const channels = {};

export function mount(widget) {
  const channel = { props: widget.props, runs: createRuns(widget, (view) => channel.draw(view)) };
  channels[widget.props.question] = channel;
}

export const propsOf = (question) => channels[question].props;

/** Ask a question, which ends the last one of its kind. `draw` gets its views. Return a function that stops it. */
export function ask(question, payload, draw) {
  const channel = channels[question];
  if (channel.runs.busy && channel.draw !== draw) channel.draw({ state: "stopped" });
  channel.draw = draw;
  channel.runs.start(payload);
  return () => {
    if (channel.draw === draw && channel.runs.busy) channel.runs.stop();
  };
}
