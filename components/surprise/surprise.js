// The Token surprise tab: asks for scores, and draws them as they arrive.

import { offerLink, openLink, sayOfLink } from "../frame/address.js";
import { fillBox, fillSettings, findBox, keepOverReload, readSettings, whenPresent } from "../frame/boxes.js";
import { button, partsOf, showMessage } from "../frame/dom.js";
import { formatNumber, joined, plural } from "../frame/format.js";
import { chooseModel, chosenModel, isOffered, whenOpenedWith, whyNot } from "../frame/links.js";
import { createRuns, ENDED, reveal, showProgress, showState, WAITING, watchForChanges } from "../frame/runs.js";
import { createUndo } from "../frame/undo.js";
import { questionsAbout } from "../questions/actions.js";
import { askForLeads, wordsOf } from "../questions/leads.js";
import { createLens } from "../questions/lens.js";
import * as PANELS from "../questions/panels.js";
import { createSlot } from "../questions/slot.js";
import { createReading } from "../reading/reading.js";
import { unpackTokens } from "../reading/tokens.js";
import { drawExports, saveKept } from "../results/exports.js";
import { fieldsOf, LINKED, spanNamed, stateOf } from "./linking.js";
import { fitted, overlap } from "./replacing.js";
import { createSteps } from "./steps.js";

const SHORT_TEXT_TOKENS = 250;
const TYPING_PAUSE_MS = 300;
const OPENING_CHARACTERS = 12;

export function mount(widget) {
  const { element, props } = widget;
  const part = partsOf(element);
  let reply = null; // if a chat's reply was opened here: its model, text, ids and conversation
  let typingPause = null;
  let isRestoring = false; // a result from before a reload
  let slotInputs = null; // what `inputs` gave for the text that the slot follows
  let choose = null; // it finds the span to select once the text is scored
  let isAwaited = false; // a click has asked for the result, so it is brought into view
  let drawn = null; // the run that is on screen

  const kept = keepOverReload("text", () => ({
    ...typed(),
    reply,
    steps: steps.saved,
    live: part("live").checked,
    look: reading.look,
  }));
  const steps = createSteps(kept?.steps);
  const lens = createLens(part("lens"));
  const onClick = (span) => drawn && askForLeads(question(), span.opening ?? span);
  const reading = createReading(part("reading"), props.scales, {
    ...kept?.look,
    actionsFor,
    onPin(span, heatmap) {
      lens.follow(span, heatmap);
      if (span.isSlot && (props.live || !isRestoring)) slot.fetchGuesses();
    },
    onClick,
    onUnit() {
      slot.redraw();
      if (scored.heatmap.shown === slot.span) slot.fetchGuesses();
    },
  });
  const scored = reading.addText(part("heatmap"), part("figures"), part("charts"));
  const slot = createSlot(props.sliders, {
    get unit() {
      return reading.look.unit;
    },
    isLive: props.live,
    isCurrent: () => JSON.stringify(inputs()) === JSON.stringify(slotInputs),
    append,
    undo,
    drawWritten,
    byLayer: (asked, position) => lens.toggle(asked, { position }, scored.heatmap),
    save(notice, bars) {
      if (!drawn?.key || runs.busy)
        return showMessage(notice, "The text is still being scored; try again in a moment.");
      saveKept(notice, { key: drawn.key, name: "next", ...reading.look, ...bars }, "svg");
    },
  });
  const panels = Object.values(PANELS).map((create) => create({ replace: replaceIn, point }));
  part("under-text").after(...panels.map(({ root }) => root));
  const freshness = watchForChanges(part("single"), inputs);
  const runs = createRuns(widget, draw, "text");
  const enter = createUndo(part("toolbar"), "text", {
    read: () => ({ ...typed(), model: chosenModel(), reply, steps: steps.saved }),
    isOwn: (now, next) => isTyped(now) || (next.isLink && changesSettings(now)),
    write(next) {
      if (next.settings) fillSettings("setting", next.settings);
      if (next.model) chooseModel(next.model);
      fillBox(props.box, next.text);
      fillBox("context", next.context);
      setReply(next.reply);
      steps.restore(next.steps);
      if (next.text && !next.waits) scoreNow();
      else if (next.isLink) waitForScore();
    },
  });

  function isTyped({ text, context, reply }) {
    const isExample = [["", ""], ...Object.values(props.examples)].some(
      (each) => each[0] === text && each[1] === context,
    );
    return text !== reply?.text && !isExample;
  }

  function changesSettings({ settings }) {
    return Object.entries(settings).some(([name, value]) => `${value}` !== `${props.defaults[`setting-${name}`][1]}`);
  }

  function draw(view) {
    // Shown by words, a short text waits for them, and does not flash up as tokens first.
    const waits = reading.look.unit === "word" && view.total < SHORT_TEXT_TOKENS && runs.busy;
    if (view.slices && !waits) drawTokens(view);
    if (view.state === "done") {
      drawn.key = view.key;
      offerSlot(view);
      scored.finish(view);
      scored.heatmap.pin(choose?.(), true, false);
      choose = null;
      for (const panel of panels) panel.offerFor({ ...question(), text: textBefore(Infinity), appended: undefined });
    } else if (view.state === "failed" || (view.state === "stopped" && !view.slices)) {
      removeSlot();
      clearResult();
    } else if (ENDED.includes(view.state) && drawn?.run === view.run) {
      removeSlot(); // the text on screen has no end
    }
    // While a text is read again, the last summary stays, dimmed, so that the page does not jump.
    if (!runs.busy) part("summary").hidden = part("charts").hidden = !drawn?.key;
    showProgress(part("single"), view, drawn?.run === view.run ? drawn.tokens / view.total : 0);
    showState(part("notice"), view, describe(view), scoreNow);
    if (isAwaited && (view.slices || !runs.busy)) {
      reveal(part(view.slices ? "heatmap" : "notice"));
      isAwaited = false;
    }
  }

  function typed() {
    const settings = readSettings("setting", props.settings);
    return { text: findBox(props.box).value, context: findBox("context").value, settings };
  }

  function inputs() {
    const [{ text, context, settings }, model] = [typed(), chosenModel()];
    const [asSampled, step] = [reply?.text === text && reply.model === model, steps.at(text, model)];
    const read = step?.appended.length
      ? { text: step.typed, appended: step.appended }
      : { text: asSampled ? reply.ids : text };
    return { model, ...read, context: reply?.context ?? context, settings };
  }

  /** After a step the slot has its bars already. After any other change it starts anew. */
  function offerSlot(view) {
    const { heatmap } = scored;
    const isAStep = heatmap.slot && JSON.stringify(view.asked) === JSON.stringify(slotInputs);
    if (isAStep) return;
    removeSlot();
    slotInputs = view.asked;
    slot.follow({ appended: [], ...question() });
    slot.canUndo = Boolean(steps.before(typed().text, chosenModel()));
    heatmap.setSlot(slot.span);
    const isWanted = view.is_unfinished && !whyNot(view.asked.model, "next");
    if (isWanted && !heatmap.isPinned) heatmap.pin(slot.span, false, false);
  }

  function removeSlot() {
    slot.cancel();
    scored.heatmap.setSlot(null);
    slotInputs = null;
  }

  /** The step that the box is at. */
  function here() {
    const { model, text, appended = [] } = inputs();
    return { model, text: typed().text, typed: text, appended };
  }

  function append(ids, remark) {
    const from = here();
    const to = { ...from, appended: [...from.appended, ...ids] };
    goTo(to, remark, (text) => steps.take(from, { ...to, text }));
  }

  function undo() {
    const earlier = steps.before(typed().text, chosenModel());
    if (earlier) goTo(earlier, undefined, steps.takeBack);
  }

  /** The new bars come first. Then the box gets the text, and that is scored. */
  function goTo(step, remark, record) {
    const before = JSON.stringify(inputs());
    const asked = { ...inputs(), options: drawn.options, text: step.typed, appended: step.appended };
    const arrive = (text) => {
      if (JSON.stringify(inputs()) !== before) return false; // the visitor has typed meanwhile
      record(text);
      fillBox(props.box, steps.saved.at(-1).text);
      slotInputs = inputs();
      slot.canUndo = steps.saved.length > 1;
      // The browser draws the bars before it turns to the scoring.
      requestAnimationFrame(() => setTimeout(() => runs.start(slotInputs)));
    };
    slot.look(asked, arrive, remark);
  }

  /** Colour a continuation as it comes. `written` has all its tokens so far. */
  function drawWritten(written) {
    if (!drawn || runs.busy) return;
    scored.append(written.slice(drawn.written));
    drawn.written = written.length;
    part("heatmap").scrollTop = part("heatmap").scrollHeight;
  }

  const question = () => ({ ...drawn.asked, options: drawn.options });
  const textBefore = (index) => scored.tokens.slice(0, index).reduce((all, each) => all + each.text, "");

  function clearResult() {
    forgetResult();
    part("heatmap").hidden = true;
  }

  /** The heatmap stays in place, and so keeps the focus. */
  function forgetResult() {
    drawn = null;
    scored.clear();
    lens.close();
    for (const panel of panels) panel.offerFor(null);
    freshness.madeFrom(null);
  }

  function drawTokens(view) {
    const scrolled = part("heatmap").scrollTop;
    if (drawn?.run !== view.run) {
      forgetResult();
      drawn = { run: view.run, slices: 0, tokens: 0, written: 0, asked: view.asked, options: view.options };
      freshness.madeFrom(view.asked);
      part("heatmap").hidden = false;
    }
    for (const slice of view.slices.slice(drawn.slices)) {
      const tokens = unpackTokens(slice);
      scored.append(tokens);
      drawn.slices += 1;
      drawn.tokens += tokens.length;
    }
    const hasGrown = view.asked === slotInputs && scored.heatmap.shown === slot.span;
    part("heatmap").scrollTop = hasGrown ? part("heatmap").scrollHeight : scrolled;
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
    slot.cancel();
    slotInputs = null;
    runs.start(inputs());
  }

  function scoreNow() {
    isAwaited = true;
    score();
  }

  function waitForScore() {
    runs.abandon();
    removeSlot();
    clearResult();
    part("summary").hidden = part("charts").hidden = true;
    showProgress(part("single"), { state: "stopped" }, 0);
    delete part("single").dataset.state;
    showMessage(part("notice"), "Press Score to see what the model expected.");
  }

  /** On ZeroGPU, a link spends none of the visitor's quota before a click. */
  function followLink(fields, hasModel) {
    const state = stateOf(fields, isOffered(fields.model) ? fields.model : chosenModel(), props);
    enter({ ...state, isLink: true, waits: !(props.live && hasModel) });
    [reading.look, slot.sliders.values] = [state.look, state.sliders];
    choose = () => {
      if (!("token" in fields) || typed().text !== state.text) return null;
      const span = spanNamed(fields.token, scored.heatmap);
      if (!span) sayOfLink(`The link selects token ${fields.token.slice(0, 20)}, which this text does not have.`);
      return span;
    };
  }

  function describeLink() {
    const now = { ...typed(), model: chosenModel(), reply, look: reading.look, sliders: slot.sliders.values };
    const isFresh = drawn && !part("single").classList.contains("old");
    return fieldsOf(
      { ...now, step: steps.at(now.text, now.model), chosen: isFresh ? scored.heatmap.pinned : null },
      props,
    );
  }

  /** As if it were typed, so that Ctrl+Z undoes it. */
  function replaceText(start, end, text) {
    const box = findBox(props.box);
    box.focus({ preventScroll: true });
    box.setSelectionRange(start, end);
    document.execCommand(text ? "insertText" : "delete", false, text);
    part("heatmap").focus({ preventScroll: true });
    choose = () => spanAt(start + text.search(/\S|$/)); // so that the arrow keys go on from there
    score();
  }

  /** Replace a part of the text, if the box still starts with `expected`. Tells whether it did. */
  function replaceIn(expected, start, end, text) {
    const isFresh = findBox(props.box).value.startsWith(expected);
    if (isFresh) replaceText(start, end, text);
    else showMessage(part("notice"), "The text has changed; score it again first.", true);
    return isFresh;
  }

  function spanAt(offset) {
    let end = 0;
    const passes = ({ gap = "", text }) => {
      end += gap.length + text.length;
      return end > offset;
    };
    return scored.heatmap.spans.find(passes);
  }

  function point(offset) {
    scored.heatmap.point(spanAt(offset));
  }

  function actionsFor(span) {
    if (!drawn || drawn.written) return null; // the stored example, or a text that is being written
    /** The span's whole word goes. If the text goes on with a `lead`'s words anyway, they are not doubled. */
    const replace = (words, isALead) => {
      const before = textBefore((span.opening ?? span).index);
      const old = span.isWord ? span.opening.text.match(/^\s*/)[0] + span.text : span.text;
      const after = findBox(props.box).value.slice(before.length + old.length);
      let { text, length } = fitted(before, old, after, words);
      if (isALead) length += overlap(words, after.slice(length - old.length));
      replaceIn(before + old, before.length, before.length + length, text);
    };
    return {
      hint: "Click a token to see where its guesses lead. Pick a guess, or the words after it, to put that in the text.",
      canPick: (other) => other.is_whole,
      pick: (other) => replace(wordsOf(other), Boolean(other.continuation)),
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

  // The browser undoes in whichever box has the focus.
  part("reading").addEventListener("keydown", (event) => {
    if (!(event.ctrlKey || event.metaKey) || event.key !== "z" || event.target.matches("textarea, [type=text]")) return;
    if (!steps.before(typed().text, chosenModel())) return findBox(props.box).focus({ preventScroll: true });
    event.preventDefault();
    event.stopPropagation();
    undo();
  });
  part("forget").onclick = () => enter({ text: typed().text, context: "", reply: null });
  part("live").checked = kept?.live ?? props.live;
  part("score").onclick = scoreNow;
  part("stop").onclick = () => runs.stop();
  for (const [name, [text, context]] of Object.entries(props.examples))
    part("examples").append(button(name, () => enter({ text, context, reply: null })));
  if (kept?.text) {
    clearResult();
    showMessage(part("notice"), "Press Score to see what the model expected.");
  } else showStoredExample();
  offerLink(part("links"), "surprise", describeLink);
  drawExports(part("exports"), () => ({ key: drawn.key, name: "text", ...reading.look }));

  whenPresent([props.box, "context", ...props.settings.map((name) => `setting-${name}`)]).then(() => {
    document.addEventListener("input", onTyping);
    if (kept?.settings && !findBox(props.box).value) {
      fillBox(props.box, kept.text);
      fillBox("context", kept.context);
      fillSettings("setting", kept.settings);
      setReply(kept.reply);
    } else if (findBox(props.box).value && part("live").checked) {
      score(); // it was typed before this script had started
    }
    isRestoring = true;
    runs.restore().finally(() => {
      isRestoring = false;
    });
    whenOpenedWith("Token surprise", (opened) => {
      const { link } = opened;
      const names = [...LINKED, ...props.settings, ...props.sliders.map(({ name }) => name)];
      if (link) openLink(link, names, (hasModel) => followLink(link, hasModel));
      else enter({ model: opened.model, text: opened.text, context: "", reply: opened });
    });
  });
}
