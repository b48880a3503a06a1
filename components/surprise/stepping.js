// Growing the text at the slot after its last token, and taking a step back.
// The slot is the empty span that stands for the next token. A step appends tokens there, and scores the text again.

import { refusalOf } from "../frame/chosen_model.js";
import { showMessage } from "../frame/dom.js";
import { fillInput } from "../frame/inputs.js";
import { createSlot } from "../questions/slot.js";
import { saveStored } from "../results/export_buttons.js";

/** Create the slot, and tie it to the tab's form, result and runs. */
export function createStepping(props, { form, viewer, heatmap, lens, result, runs }) {
  let slotPayload = null; // the form's payload for the text that the slot follows
  const isAtSlot = (payload) => JSON.stringify(payload) === JSON.stringify(slotPayload);

  const slot = createSlot(props.sliders, {
    get unit() {
      return viewer.look.unit;
    },
    isLive: props.live,
    isCurrent: () => isAtSlot(form.payload()),
    append,
    undo,
    drawWritten(written) {
      if (result.drawn && !runs.busy) result.drawWritten(written);
    },
    byLayer: (question, position) => lens.toggle(question, { position }, heatmap),
    save(notice, bars) {
      const key = result.drawn?.key;
      if (!key || runs.busy) return showMessage(notice, "The text is still being scored; try again in a moment.");
      saveStored(notice, { key, name: "next", ...viewer.look, ...bars }, "svg");
    },
  });

  function removeSlot() {
    slot.cancel();
    heatmap.setSlot(null);
    slotPayload = null;
  }

  /** Take a step that adds some tokens to the text. */
  function append(ids, remark) {
    const { model, text, appended = [] } = form.payload();
    const from = { model, text: form.typed().text, typed: text, appended };
    const to = { ...from, appended: [...appended, ...ids] };
    goTo(to, remark, (newText) => form.steps.take(from, { ...to, text: newText }));
  }

  function undo() {
    const previous = form.previousStep();
    if (previous) goTo(previous, undefined, form.steps.takeBack);
  }

  /**
   * Move to a step. First fetch the bars for its next token, which also brings its text. Then call `record` with that
   * text to update the history, put the text in the box, and score it.
   */
  function goTo(step, remark, record) {
    const before = JSON.stringify(form.payload());
    const question = { ...form.payload(), options: result.drawn.options, text: step.typed, appended: step.appended };
    const arrive = (text) => {
      if (JSON.stringify(form.payload()) !== before) return false; // the visitor has typed meanwhile
      record(text);
      fillInput(props.box, form.steps.saved.at(-1).text);
      slotPayload = form.payload();
      slot.canUndo = form.steps.saved.length > 1;
      // The browser draws the bars before it turns to the scoring.
      requestAnimationFrame(() => setTimeout(() => runs.start(slotPayload)));
    };
    slot.fetchBars(question, arrive, remark);
  }

  return {
    slot,
    undo,
    removeSlot,
    /** Put the slot after a text that has just been scored. After a step it is there already, with its bars. */
    offerSlot(view) {
      if (heatmap.slot && isAtSlot(view.asked)) return;
      removeSlot();
      slotPayload = view.asked;
      slot.follow({ appended: [], ...result.question() });
      slot.canUndo = Boolean(form.previousStep());
      heatmap.setSlot(slot.span);
      const isWanted = view.is_unfinished && !refusalOf(view.asked.model, "next");
      if (isWanted && !heatmap.isPinned) heatmap.pin(slot.span, { isClick: false });
    },
    /** Stop what the slot is doing, so that the next scoring does not count as a step. */
    interrupt() {
      slot.cancel();
      slotPayload = null;
    },
    /** Tell whether a view is of the text that the slot follows, while the slot is selected. */
    isGrowing: (view) => view.asked === slotPayload && heatmap.shown === slot.span,
  };
}
