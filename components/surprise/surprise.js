// The Token surprise tab: asks for scores, and draws them as they arrive.
// A view is a run's state as the server sends it, and its `slices` are the batches of tokens so far. The slot is the
// empty span after the text, where a step appends tokens.

import { button, partsOf, showMessage } from "../frame/dom.js";
import { fillInput, fillSettings, findInput, whenPresent } from "../frame/inputs.js";
import { createRuns, ENDED } from "../frame/run_client.js";
import { reveal, showProgress, showState } from "../frame/run_status.js";
import { keepOverReload } from "../frame/session_storage.js";
import { whenOpenedWith } from "../frame/tabs.js";
import { createUndo, isUndoKey } from "../frame/undo.js";
import { unpackTokens } from "../heatmap/tokens.js";
import { createViewer } from "../heatmap/viewer.js";
import { askForLeads, wordsOf } from "../questions/leads.js";
import { createLens } from "../questions/lens.js";
import * as PANELS from "../questions/panel_registry.js";
import { questionsAbout } from "../questions/token_questions.js";
import { drawExports } from "../results/export_buttons.js";
import { createEditor } from "../surprise/editing.js";
import { createForm } from "../surprise/form.js";
import { createResultView } from "../surprise/result_view.js";
import { createStepping } from "../surprise/stepping.js";
import { linkSurprise } from "../surprise/surprise_link.js";

const SHORT_TEXT_TOKENS = 250;
const TYPING_PAUSE_MS = 300;
const PRESS_SCORE = "Press Score to see what the model expected.";

export function mount(widget) {
  const { element, props } = widget;
  const part = partsOf(element);
  let typingPause = null;
  let isRestoring = false; // a result from before a reload is being drawn again
  let findSelection = null; // a function that finds the span to select once the text is scored
  let isAwaited = false; // a click has asked for the result, so it is brought into view

  const saved = keepOverReload("text", () => ({
    ...form.typed(),
    reply: form.reply,
    steps: form.steps.saved,
    live: part("live").checked,
    look: viewer.look,
  }));
  const form = createForm(part, props, saved?.steps);
  const lens = createLens(part("lens"));
  const viewer = createViewer(part("reading"), props.scales, {
    ...saved?.look,
    actionsFor,
    onPin(span) {
      lens.follow(span, heatmap);
      if (span.isSlot && (props.live || !isRestoring)) slot.fetchGuesses();
    },
    onClick(span) {
      if (result.drawn) askForLeads(result.question(), span.opening ?? span);
    },
    onUnit() {
      slot.redraw();
      if (heatmap.shown === slot.span) slot.fetchGuesses();
    },
  });
  const scored = viewer.addText(part("heatmap"), part("figures"), part("charts"));
  const { heatmap } = scored;
  const editor = createEditor(part, props, scored, (findSpan) => {
    findSelection = findSpan;
    score();
  });
  const panels = Object.values(PANELS).map((create) => create({ replace: editor.replaceRange, point: editor.point }));
  part("under-text").after(...panels.map(({ root }) => root));
  const result = createResultView(part, scored, {
    form,
    onForget() {
      lens.close();
      for (const panel of panels) panel.offerFor(null);
    },
  });
  const runs = createRuns(widget, draw, "text");
  const stepping = createStepping(props, { form, viewer, heatmap, lens, result, runs });
  const { slot } = stepping;
  /** Put a state in the form and score it, in a way that the visitor can undo. */
  const enter = createUndo(part("toolbar"), "text", {
    read: form.read,
    isVisitorsWork: form.isVisitorsWork,
    write(state) {
      form.write(state);
      if (state.text && !state.waits) scoreAndReveal();
      else if (state.isLink) waitForScore();
    },
  });

  /** Draw a view's new tokens and its status, and tidy up once its run has ended. */
  function draw(view) {
    // Words are known only at the end. A short text waits for them, so that it does not flash up as tokens first.
    const waitsForWords = viewer.look.unit === "word" && view.total < SHORT_TEXT_TOKENS && runs.busy;
    if (view.slices && !waitsForWords) result.drawTokens(view, () => stepping.isGrowing(view));
    if (view.state === "done") {
      finish(view);
    } else if (view.state === "failed" || (view.state === "stopped" && !view.slices)) {
      stepping.removeSlot();
      result.clear();
    } else if (ENDED.includes(view.state) && result.isDrawn(view)) {
      stepping.removeSlot(); // the text on screen is incomplete, so nothing can be added after it
    }
    // While a text is scored again, the last summary stays, dimmed, so that the page does not jump.
    if (!runs.busy) part("summary").hidden = part("charts").hidden = !result.drawn?.key;
    showProgress(part("single"), view, result.shareOf(view));
    showState(part("notice"), view, result.describe(view), scoreAndReveal);
    if (isAwaited && (view.slices || !runs.busy)) {
      reveal(part(view.slices ? "heatmap" : "notice"));
      isAwaited = false;
    }
  }

  /** Draw a finished scoring's totals, and offer what can be asked about it. */
  function finish(view) {
    result.drawn.key = view.key;
    stepping.offerSlot(view);
    scored.finish(view);
    heatmap.pin(findSelection?.(), { reveal: true, isClick: false });
    findSelection = null;
    for (const panel of panels)
      panel.offerFor({ ...result.question(), text: editor.scoredText(), appended: undefined });
  }

  function score() {
    clearTimeout(typingPause);
    stepping.interrupt();
    runs.start(form.payload());
  }

  function scoreAndReveal() {
    isAwaited = true;
    score();
  }

  /** Clear the result, and leave it to the visitor to press Score. */
  function waitForScore() {
    runs.abandon();
    stepping.removeSlot();
    result.clear();
    part("summary").hidden = part("charts").hidden = true;
    showProgress(part("single"), { state: "stopped" }, 0);
    delete part("single").dataset.state;
    showMessage(part("notice"), PRESS_SCORE);
  }

  /** Return what the inspector offers for a span. */
  function actionsFor(span) {
    if (!result.drawn || result.drawn.writtenCount) return null; // the stored example, or a text that is being written
    return {
      hint: "Click a token to see where its guesses lead. Pick a guess, or the words after it, to put that in the text.",
      canPick: (guess) => guess.is_whole,
      pick: (guess) => editor.replaceSpan(span, wordsOf(guess), Boolean(guess.continuation)),
      type: (words) => editor.replaceSpan(span, words, false),
      questions: questionsAbout(span, result.question(), heatmap, lens),
    };
  }

  function showStoredExample() {
    scored.clear();
    scored.append(unpackTokens(props.stored.tokens));
    scored.finish(props.stored);
    const message = `A stored example: the end of a letter, as ${props.stored.model} read it. Type a text of your own above.`;
    showMessage(part("notice"), message);
  }

  /** Score after a pause in typing, if live scoring is on or the visitor has undone an edit. */
  function onTyping(event) {
    if (!event.isTrusted || ![findInput(props.box), findInput("context")].includes(event.target)) return;
    if (event.target === findInput("context")) form.setReply(null);
    else form.leaveExample();
    clearTimeout(typingPause);
    const isWanted = part("live").checked || (result.drawn && event.inputType === "historyUndo");
    if (isWanted && findInput(props.box).value) typingPause = setTimeout(score, TYPING_PAUSE_MS);
  }

  /** On Ctrl+Z, take back a step. With none, focus the box, as the browser undoes wherever the focus is. */
  function onUndoKey(event) {
    if (!isUndoKey(event) || event.target.matches("textarea, [type=text]")) return;
    if (!form.previousStep()) return findInput(props.box).focus({ preventScroll: true });
    event.preventDefault();
    event.stopPropagation();
    stepping.undo();
  }

  /** Put back the form and the result from before a reload. */
  function resume() {
    if (saved?.settings && !findInput(props.box).value) {
      fillInput(props.box, saved.text);
      fillInput("context", saved.context);
      fillSettings("setting", saved.settings);
      form.setReply(saved.reply);
    } else if (findInput(props.box).value && part("live").checked) {
      score(); // it was typed before this script had started
    }
    isRestoring = true;
    runs.restore().finally(() => {
      isRestoring = false;
    });
  }

  part("reading").addEventListener("keydown", onUndoKey);
  part("forget").onclick = () => enter({ text: form.typed().text, context: "", reply: null });
  part("live").checked = saved?.live ?? props.live;
  part("score").onclick = scoreAndReveal;
  part("stop").onclick = () => runs.stop();
  for (const [name, [text, context]] of Object.entries(props.examples))
    part("examples").append(button(name, () => enter({ text, context, reply: null })));
  if (saved?.text) {
    result.clear();
    showMessage(part("notice"), PRESS_SCORE);
  } else {
    showStoredExample();
  }
  const followLink = linkSurprise(part, props, {
    form,
    viewer,
    heatmap,
    sliders: slot.sliders,
    enter,
    hasResult: () => result.drawn !== null,
    selectWhenScored(findSpan) {
      findSelection = findSpan;
    },
  });
  drawExports(part("exports"), () => ({ key: result.drawn.key, name: "text", ...viewer.look }));

  whenPresent([props.box, "context", ...props.settings.map((name) => `setting-${name}`)]).then(() => {
    document.addEventListener("input", onTyping);
    resume();
    whenOpenedWith("Token surprise", (opened) => {
      if (opened.link) followLink(opened.link);
      else enter({ model: opened.model, text: opened.text, context: "", reply: opened });
    });
  });
}
