// A hidden widget for each kind of question, through which any tab asks the server.

import { createRuns } from "../frame/run_client.js";

const channels = {};

export function mount(widget) {
  const channel = { props: widget.props, runs: createRuns(widget, (view) => channel.draw(view)) };
  channels[widget.props.question] = channel;
}

export const propsOf = (question) => channels[question].props;

/**
 * Ask a kind of question, such as "lens", which stops the last one of that kind. `draw` gets each view: the run's state
 * and its fields so far. Return a function that stops the run.
 */
export function ask(question, payload, draw) {
  const channel = channels[question];
  if (channel.runs.busy && channel.draw !== draw) channel.draw({ state: "stopped" });
  channel.draw = draw;
  channel.runs.start(payload);
  return () => {
    if (channel.draw === draw && channel.runs.busy) channel.runs.stop();
  };
}
