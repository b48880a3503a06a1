// The Token surprise tab: asks for scores, and draws them as they arrive.

import { fillBox, fillSettings, findBox, keepOverReload, readSettings, whenPresent } from "../frame/boxes.js";
import { button, partsOf, showMessage } from "../frame/dom.js";
import { formatNumber, joined, plural } from "../frame/format.js";
import { chooseModel, chosenModel, whenOpenedWith } from "../frame/links.js";
import { createRuns, showProgress, showState, WAITING, watchForChanges } from "../frame/runs.js";
import { createUndo } from "../frame/undo.js";
import { questionsAbout } from "../questions/actions.js";
import { askForLeads } from "../questions/leads.js";
import { createLens } from "../questions/lens.js";
import * as PANELS from "../questions/panels.js";
import { createReading } from "../reading/reading.js";
import { unpackTokens } from "../reading/tokens.js";
import { drawExports } from "../results/exports.js";
import { fitted } from "./replacing.js";

const SHORT_TEXT_TOKENS = 250;
const TYPING_PAUSE_MS = 300;
const OPENING_CHARACTERS = 12;

export function mount(widget) {
  const { element, props } = widget;
  const part = partsOf(element);
  let reply = null; // if a chat's reply was opened here: its model, text, ids and conversation
  let typingPause = null;
  let drawn = null; // the run that is on screen

  const kept = keepOverReload("text", () => ({ ...typed(), reply, live: part("live").checked, look: reading.look }));
  const lens = createLens(part("lens"));
  const onClick = (span) => drawn && askForLeads(question(), span.worst ?? span);
  const reading = createReading(part("reading"), props.scales, {
    ...kept?.look,
    actionsFor,
    onPin: lens.follow,
    onClick,
  });
  const scored = reading.addText(part("heatmap"), part("figures"), part("charts"));
  const panels = Object.values(PANELS).map((create) => create({ replace: replaceIn, point }));
  part("legend").after(...panels.map(({ root }) => root));
  const freshness = watchForChanges(part("single"), inputs);
  const runs = createRuns(widget, draw, "text");
  const enter = createUndo(part("toolbar"), "text", {
    read: () => ({ text: typed().text, context: typed().context, reply }),
    isOwn: ({ text, context, reply }) =>
      text !== reply?.text &&
      ![["", ""], ...Object.values(props.examples)].some((each) => each[0] === text && each[1] === context),
    write(next) {
      fillBox(props.box, next.text);
      fillBox("context", next.context);
      setReply(next.reply);
      if (next.text) score();
    },
  });

  function draw(view) {
    // Shown by words, a short text waits for them, and does not flash up as tokens first.
    const waits = reading.look.unit === "word" && view.total < SHORT_TEXT_TOKENS && runs.busy;
    if (view.slices && !waits) drawTokens(view);
    if (view.state === "done") {
      drawn.key = view.key;
      scored.finish(view);
      for (const panel of panels) panel.offerFor({ ...question(), text: textBefore(Infinity) });
    } else if (view.state === "failed" || (view.state === "stopped" && !view.slices)) {
      clearResult();
    }
    // While a text is read again, the last summary stays, dimmed, so that the page does not jump.
    if (!runs.busy) part("summary").hidden = part("charts").hidden = !drawn?.key;
    showProgress(part("single"), view, drawn?.run === view.run ? drawn.tokens / view.total : 0);
    showState(part("notice"), view, describe(view), score);
  }

  function typed() {
    const settings = readSettings("setting", props.settings);
    return { text: findBox(props.box).value, context: findBox("context").value, settings };
  }

  function inputs() {
    const [{ text, context, settings }, model] = [typed(), chosenModel()];
    const asSampled = reply?.text === text && reply.model === model;
    return { model, text: asSampled ? reply.ids : text, context: reply?.context ?? context, settings };
  }

  const question = () => ({ ...drawn.asked, options: drawn.options });
  const textBefore = (index) => scored.tokens.slice(0, index).reduce((all, each) => all + each.text, "");

  function clearResult() {
    drawn = null;
    scored.clear();
    lens.close();
    for (const panel of panels) panel.offerFor(null);
    freshness.madeFrom(null);
    part("heatmap").hidden = true;
  }

  function drawTokens(view) {
    const scrolled = part("heatmap").scrollTop;
    if (drawn?.run !== view.run) {
      clearResult();
      drawn = { run: view.run, slices: 0, tokens: 0, asked: view.asked, options: view.options };
      freshness.madeFrom(view.asked);
      part("heatmap").hidden = false;
    }
    for (const slice of view.slices.slice(drawn.slices)) {
      const tokens = unpackTokens(slice);
      scored.append(tokens);
      drawn.slices += 1;
      drawn.tokens += tokens.length;
    }
    part("heatmap").scrollTop = scrolled;
  }

  function describe(view) {
    const count = `${formatNumber(drawn?.run === view.run ? drawn.tokens : 0)} of ${plural(view.total, "token")}`;
    const origin = `${view.asked.model} read them${view.asked.context.length ? " after a context" : ""}.`;
    if (view.state === "reading") return `Scored ${count}…`;
    const incomplete = `after ${count}, so this result is incomplete. ${origin}`;
    if (view.state === "stopped") return view.slices ? `Stopped ${incomplete}` : "Stopped.";
    if (view.state === "cut" && view.slices) return `${view.message} The run was cut off ${incomplete}`;
    return WAITING[view.state] ?? view.message ?? joined([...view.notes, view.lesson]);
  }

  function score() {
    clearTimeout(typingPause);
    runs.start(inputs());
  }

  /** As if it were typed, so that Ctrl+Z undoes it. */
  function replaceText(start, end, text) {
    const box = findBox(props.box);
    box.focus({ preventScroll: true });
    box.setSelectionRange(start, end);
    document.execCommand(text ? "insertText" : "delete", false, text);
    part("heatmap").focus({ preventScroll: true });
    score();
  }

  /** Replace a part of the text, if the box still starts with `expected`. Tells whether it did. */
  function replaceIn(expected, start, end, text) {
    const isFresh = findBox(props.box).value.startsWith(expected);
    if (isFresh) replaceText(start, end, text);
    else showMessage(part("notice"), "The text has changed; score it again first.", true);
    return isFresh;
  }

  function point(offset) {
    let end = 0;
    const passes = ({ gap = "", text }) => {
      end += gap.length + text.length;
      return end > offset;
    };
    scored.heatmap.point(scored.heatmap.spans.find(passes));
  }

  function actionsFor(span) {
    if (!drawn) return null; // the stored example
    const replace = (words) => {
      const before = textBefore(span.index);
      const after = findBox(props.box).value.slice(before.length + span.text.length);
      const { text, length } = fitted(before, span.text, after, words);
      replaceIn(before + span.text, before.length, before.length + length, text);
    };
    return {
      hint: "Click a token to see where its guesses lead. Pick one to put it in the text.",
      canPick: (other) => other.is_whole,
      pick: (other) => replace(other.text),
      type: replace,
      questions: questionsAbout(span, question(), scored.heatmap, lens),
    };
  }

  function setReply(opened) {
    reply = opened;
    drawContext();
  }

  /** The context's box is folded away, so this says what it holds. */
  function drawContext() {
    const context = findBox("context").value.replaceAll("\n", "↵");
    const shown = context.length > 80 ? `${context.slice(0, 40)}…${context.slice(-30)}` : context;
    const chat = reply && `Read as a reply to a chat of ${plural(reply.context.length, "message")}.`;
    part("as-reply").hidden = !reply && !context;
    part("as-reply").firstChild.textContent = chat || `Read after “${shown}”`;
  }

  /** An example's context goes when the visitor types another text. */
  function leaveExample() {
    const { text, context } = typed();
    const own = Object.values(props.examples).find((example) => context && example[1] === context);
    if (own && !text.startsWith(own[0].slice(0, OPENING_CHARACTERS))) fillBox("context", "");
    drawContext();
  }

  function showStoredExample() {
    scored.clear();
    scored.append(unpackTokens(props.stored.tokens));
    scored.finish(props.stored);
    const said = `A stored example: the end of a letter, as ${props.stored.model} read it. Type a text of your own above.`;
    showMessage(part("notice"), said);
  }

  function onTyping(event) {
    if (!event.isTrusted || ![findBox(props.box), findBox("context")].includes(event.target)) return;
    if (event.target === findBox("context")) setReply(null);
    else leaveExample();
    clearTimeout(typingPause);
    const isWanted = part("live").checked || (drawn && event.inputType === "historyUndo");
    if (isWanted && findBox(props.box).value) typingPause = setTimeout(score, TYPING_PAUSE_MS);
  }

  document.addEventListener("input", onTyping);
  // The browser undoes in whichever box has the focus.
  part("heatmap").addEventListener("keydown", (event) => {
    if ((event.ctrlKey || event.metaKey) && event.key === "z") findBox(props.box).focus({ preventScroll: true });
  });
  part("forget").onclick = () => enter({ text: typed().text, context: "", reply: null });
  part("live").checked = kept?.live ?? props.live;
  part("score").onclick = score;
  part("stop").onclick = () => runs.stop();
  for (const [name, [text, context]] of Object.entries(props.examples))
    part("examples").append(button(name, () => enter({ text, context, reply: null })));
  if (kept?.text) {
    clearResult();
    showMessage(part("notice"), "Press Score to see what the model expected.");
  } else showStoredExample();
  drawExports(part("exports"), part("notice"), () => ({ key: drawn.key, name: "text", ...reading.look }));

  whenPresent([props.box, "context", ...props.settings.map((name) => `setting-${name}`)]).then(() => {
    if (kept?.settings && !findBox(props.box).value) {
      fillBox(props.box, kept.text);
      fillBox("context", kept.context);
      fillSettings("setting", kept.settings);
      setReply(kept.reply);
    }
    runs.restore();
    whenOpenedWith("Token surprise", (opened) => {
      chooseModel(opened.model);
      enter({ text: opened.text, context: "", reply: opened });
    });
  });
}
