// A question about the whole text, behind a button under the heatmap.
// It shows its progress, can be stopped, and saves its answer.

import { refusalOf } from "../frame/chosen_model.js";
import { button, fill, make, showMessage } from "../frame/dom.js";
import { formatNumber } from "../frame/format.js";
import { ENDED, WAITING } from "../frame/run_client.js";
import { ask } from "../questions/channel.js";
import { saveStored } from "../results/export_buttons.js";

/**
 * Create a question's panel. `draw` gets each view, or null when the panel is emptied, and returns what to say once it
 * is done. `controls` stand beside the button, and `body` under it.
 */
export function createPanel(question, label, { draw, controls = [], body }) {
  const notice = make("span.status", [], { role: "status" });
  const isOpen = () => toggle.ariaExpanded === "true";
  const toggle = button(label, () => open(!isOpen()), "chip", { ariaExpanded: false });
  const stopButton = button("Stop looking", () => stop(), "link");
  const saveButton = button("Save as CSV", () => saveStored(notice, { key, name: question }, "csv"), "link");
  const root = make("div.panel", [], { hidden: true });
  fill(root, [make("div.chips", [toggle, notice, stopButton, saveButton, controls]), body]);
  let payload = null;
  let stop = null;
  let key = null;

  /** Empty the panel, and ask the question again if it `isWanted`. */
  function open(isWanted) {
    stop?.();
    toggle.ariaExpanded = isWanted;
    const refusal = payload && refusalOf(payload.model, question);
    root.hidden = !payload;
    toggle.hidden = Boolean(refusal);
    stopButton.hidden = true;
    saveButton.hidden = true;
    draw(null, payload);
    showMessage(notice, refusal ?? "");
    if (isWanted && payload && !refusal) stop = ask(question, payload, receive);
  }

  function receive(view) {
    if (!payload || !isOpen()) return;
    root.dataset.state = view.state;
    key = view.key;
    stopButton.hidden = ENDED.includes(view.state);
    saveButton.hidden = view.state !== "done";
    const progress = `Looking, ${formatNumber(view.share * 100)}% done…`;
    const messages = { ...WAITING, reading: progress, stopped: "Stopped.", done: draw(view, payload) };
    showMessage(notice, view.message ?? messages[view.state], view.state === "failed");
  }

  return {
    root,
    /** Offer the question for the text that was just scored, or with null, for none. */
    offerFor(next) {
      payload = next;
      open(isOpen());
    },
  };
}
