// A question about the whole text, behind a button under the heatmap.
// It shows its progress, can be stopped, and saves its answer.

import { button, fill, make, showMessage } from "../frame/dom.js";
import { formatNumber } from "../frame/format.js";
import { whyNot } from "../frame/links.js";
import { ENDED, WAITING } from "../frame/runs.js";
import { saveKept } from "../results/exports.js";
import { ask } from "./asking.js";

/**
 * `draw` gets each view, or null when the panel is emptied, and gives what to say once it is done.
 * `controls` stand beside the button, and `body` under it.
 */
export function createPanel(question, label, { draw, controls = [], body }) {
  const notice = make("span.status", [], { role: "status" });
  const isOpen = () => toggle.ariaExpanded === "true";
  const toggle = button(label, () => open(!isOpen()), "chip", { ariaExpanded: false });
  const stopButton = button("Stop looking", () => stop(), "link");
  const saveButton = button("Save as CSV", () => saveKept(notice, { key, name: question }, "csv"), "link");
  const root = make("div.panel", [], { hidden: true });
  fill(root, [make("div.chips", [toggle, notice, stopButton, saveButton, controls]), body]);
  let [asked, stop, key] = [null, null, null];

  function open(isWanted) {
    stop?.();
    toggle.ariaExpanded = isWanted;
    const refusal = asked && whyNot(asked.model, question);
    [root.hidden, toggle.hidden, stopButton.hidden, saveButton.hidden] = [!asked, Boolean(refusal), true, true];
    draw(null, asked);
    showMessage(notice, refusal ?? "");
    if (isWanted && asked && !refusal) stop = ask(question, asked, receive);
  }

  function receive(view) {
    if (!asked || !isOpen()) return;
    root.dataset.state = view.state;
    [key, stopButton.hidden, saveButton.hidden] = [view.key, ENDED.includes(view.state), view.state !== "done"];
    const reading = `Looking, ${formatNumber(view.share * 100)}% done…`;
    const said = { ...WAITING, reading, stopped: "Stopped.", done: draw(view, asked) };
    showMessage(notice, view.message ?? said[view.state], view.state === "failed");
  }

  return {
    root,
    /** Give the text that was just scored, or null while there is none. */
    offerFor(next) {
      asked = next;
      open(isOpen());
    },
  };
}
