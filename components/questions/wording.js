// "Likelier wording": small edits that make the text likelier to the model.

import { button, fill, make } from "../frame/dom.js";
import { formatBits } from "../frame/format.js";
import { createPanel } from "../questions/text_panel.js";

const FOUND = "The model finds these likelier; that does not make them right. Click one to apply it.";
const NONE = "No small edit makes this text much likelier to the model.";

export function createWording({ replace, point }) {
  const list = make("div.chips.edits");
  const undoButton = button("Undo", undo, "link");
  let applied = []; // the edits that Undo can take back, each with the whole text `after` it

  /** Draw the edits found so far, best first, and return the closing message. With no `view`, empty the list. */
  function draw(view, payload) {
    // If the text has been changed in another way, the applied edits can no longer be undone.
    if (!view && payload && applied.at(-1)?.after !== payload.text) applied = [];
    if (!view) undoButton.hidden = !applied.length;
    const edits = (view?.found ?? []).toSorted((a, b) => b.bits_saved - a.bits_saved);
    // Edits are only ever added, and a button that is drawn anew would lose the focus.
    if (edits.length !== list.children.length)
      fill(
        list,
        edits.map((edit) => drawEdit(edit, payload)),
      );
    return edits.length ? FOUND : NONE;
  }

  /** Draw a button that shows an edit between its neighbouring words, and applies it. */
  function drawEdit({ start, end, replacement, bits_saved }, payload) {
    const letters = [...payload.text]; // the server counts code points
    const before = letters.slice(0, start).join("");
    const old = letters.slice(start, end).join("");
    const after = letters.slice(end).join("");
    const words = [before.slice(-30).match(/\S*\s?$/)[0], old && make("del", old)];
    words.push(replacement && make("ins", replacement), after.match(/^\s?\S{0,30}/)[0]);
    const apply = () => {
      if (!replace(payload.text, before.length, before.length + old.length, replacement)) return;
      applied.push({ start: before.length, old, replacement, after: before + replacement + after });
    };
    const show = () => point(before.length + old.length - Math.min(old.length, 1));
    const label = [make("bdi", words), make("span.help", ` saves ${formatBits(bits_saved, 1)}`)];
    return button(label, apply, "chip edit", { onpointerenter: show, onfocus: show });
  }

  function undo() {
    const { start, old, replacement, after } = applied.at(-1);
    if (replace(after, start, start + replacement.length, old)) applied.pop();
  }

  const panel = createPanel("suggestions", "Likelier wording", { draw, controls: undoButton, body: list });
  panel.root.classList.add("wording");
  return panel;
}
