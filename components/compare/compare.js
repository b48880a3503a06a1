// The Compare tab: one text, scored by two sides, A and B. A side is a model and a context.
// Side A may instead be hosted: the log-probabilities in an API's answer, which was opened in the Files tab.

import { createComparison } from "../compare/comparison_view.js";
import { chosenModel } from "../frame/chosen_model.js";
import { button, partsOf } from "../frame/dom.js";
import { joinPresent, plural } from "../frame/format.js";
import { createRuns, WAITING } from "../frame/run_client.js";
import { reveal, showProgress, showState, watchForChanges } from "../frame/run_status.js";
import { keepOverReload } from "../frame/session_storage.js";
import { offerLink, openLink } from "../frame/share_links.js";
import { whenOpenedWith } from "../frame/tabs.js";
import { createUndo } from "../frame/undo.js";
import { areIds, areMessages, readJson } from "../frame/url_fragment.js";
import { drawExports } from "../results/export_buttons.js";

const HOSTED = " hosted"; // side A's model when it is hosted; no real model has this name
const NO_PROMPT =
  "A host's answer does not hold its prompt. To give B the same one, type it as its context or question.";
const LINK_FIELDS = ["context", "context_b", "model_b", "question", "joiner", "colouring", "token", "reply"];
const textKey = ({ text, question, contexts }) => JSON.stringify([text, question ?? "", contexts]);

export function mount(widget) {
  const { element, props } = widget;
  const part = partsOf(element);
  const sides = [...element.querySelectorAll(".side")].map((side) => ({
    model: side.querySelector("select"),
    context: side.querySelector("textarea"),
  }));
  const comparison = createComparison(element, props.scales);
  let key = null; // the server's key for the result on screen
  let hosted = null; // if a host's reply was opened here: its model's name, and its key in `hostedScores`
  const hostedScores = new Map(); // hosts' scores as JSON, which are too large to keep with what is typed
  let linked = null; // the text and the token of a link, until they have been shown
  let isAwaited = false; // a click has asked for the result, so it is brought into view
  const hostedOption = new Option("", HOSTED);
  let reply = null; // if a chat's reply was opened here: its model, text, ids and earlier turns
  const freshness = watchForChanges(part("compare"), payload);
  const runs = createRuns(widget, draw, "compare");
  const replace = createUndo(part("toolbar"), "comparison", {
    read: typed,
    isVisitorsWork: (state) => !isEmptyOrExample(state),
    write(next) {
      enter(next);
      if (next.text && !next.waits) start();
    },
  });

  function isEmptyOrExample(state) {
    const ours = [{ text: "", contexts: ["", ""] }, ...Object.values(props.examples)];
    return ours.some((example) => textKey(example) === textKey(state));
  }

  /** Show a run's status, and once the run has ended, its comparison. */
  function draw(view) {
    showProgress(part("compare"), view, view.share ?? 0);
    const states = { ...WAITING, reading: "Reading…", stopped: "Stopped." };
    const message = states[view.state] ?? view.message ?? joinPresent([...view.notes, lessonFor(view.asked.sides)]);
    showState(part("notice"), view, message, start);
    if (runs.busy || view.state === "cut") return;
    const isDone = view.state === "done";
    key = view.key;
    part("outcome").hidden = !isDone;
    if (isDone) part("welcome").hidden = true;
    freshness.setInputs(isDone ? view.asked : null);
    comparison.show(isDone ? view : null);
    if (isDone && linked?.text === part("text").value) comparison.heatmap.pin(comparison.heatmap.spans[linked.token]);
    if (isAwaited) reveal(part(isDone ? "heatmap" : "notice"));
    linked = null;
    isAwaited = false;
  }

  /** Return what the form holds, as `enter` takes it. */
  function typed() {
    return {
      text: part("text").value,
      question: part("template").checked ? part("question").value : undefined,
      contexts: sides.map((side) => side.context.value),
      models: sides.map((side) => side.model.value),
      joiner: part("joiner").value,
      reply,
      hosted,
    };
  }

  /** Return the lesson of the example that was compared, or a hint if side B lacks a hosted reply's prompt. */
  function lessonFor([a, b]) {
    if ("hosted" in a) return !b.context.length && NO_PROMPT;
    const fits = ({ text, models }) => text === a.text && `${props.pairs[models]}` === `${[a.model, b.model]}`;
    return Object.values(props.examples).find(fits)?.lesson;
  }

  /** Return what to send for each side. A reply goes as its ids if both sides use the model that wrote it. */
  function payload() {
    const text = part("text").value;
    const joiner = part("joining").hidden ? "" : part("joiner").value;
    const sidePayloads = sides.map(({ model, context }) => {
      if (model.value === HOSTED) return { hosted: hostedScores.get(hosted?.key) ?? null, text };
      const system = context.value.trim() ? [{ role: "system", content: context.value }] : [];
      const messages = [...system, ...(reply?.earlier ?? []), { role: "user", content: part("question").value }];
      const asSampled = reply?.text === text && sides.every((side) => side.model.value === reply.model);
      const before = part("template").checked ? messages : context.value;
      return { model: model.value, text: asSampled ? reply.ids : text, context: before, joiner };
    });
    return { sides: sidePayloads };
  }

  function start() {
    isAwaited = true;
    runs.start(payload());
    part("notice").scrollIntoView({ block: "nearest" });
  }

  /** Fill the form from a state that `typed` returned, or from an example. A `question` makes the text a reply. */
  function enter({ text, question, contexts, models, joiner, ...opened }) {
    reply = opened.reply ?? null;
    hosted = opened.hosted ?? null;
    hostedOption.text = `${hosted?.name} (hosted)`;
    if (hosted) sides[0].model.append(hostedOption);
    else hostedOption.remove();
    part("text").value = text;
    part("joiner").value = joiner ?? "";
    part("template").checked = question !== undefined;
    part("question").value = question ?? "";
    sides.forEach((side, index) => {
      side.context.value = contexts[index];
      side.model.value = models[index];
    });
    drawMode();
    part("text").dispatchEvent(new Event("input", { bubbles: true }));
  }

  /** Show the inputs for a plain text or for a chat's reply, whichever is chosen. */
  function drawMode() {
    const isReply = part("template").checked;
    part("question").hidden = !isReply;
    part("joining").hidden = isReply || !sides.some(({ context }) => context.value);
    const count = isReply ? reply?.earlier.length : 0;
    part("earlier").textContent = count ? `Both readings include the chat's ${plural(count, "earlier message")}.` : "";
    for (const { model, context } of sides) {
      context.placeholder = isReply ? "System prompt" : "Context: read first, but not scored";
      context.disabled = model.value === HOSTED;
    }
  }

  function showExample(example) {
    replace({ ...example, models: props.pairs[example.models] ?? [chosenModel(), chosenModel()] });
  }

  /** Compare a reply from the Chat tab. */
  function showReply({ model, text, ids, context }) {
    const system = context[0].role === "system" ? context[0].content : "";
    const opened = { model, text, ids, earlier: context.slice(system ? 1 : 0, -1) };
    // With a system prompt, side B is the same model without it. Otherwise, side B is another model.
    const other = system ? model : (props.models.find((name) => name !== model) ?? model);
    const models = [model, other].map((name) => (props.models.includes(name) ? name : chosenModel()));
    replace({ text, question: context.at(-1).content, contexts: [system, ""], models, reply: opened });
  }

  /** Compare a hosted reply from the Files tab with the chosen model. */
  function showHosted({ name, text, scores }) {
    const key = `${Date.now()}`;
    hostedScores.set(key, scores);
    replace({ text, contexts: ["", ""], models: [HOSTED, chosenModel()], hosted: { name, key } });
  }

  /** Return the fields of a link to the tab's state. */
  function describeLink() {
    const { text, question, contexts, models, joiner } = typed();
    if (models[0] === HOSTED) throw new Error("a host's answer does not fit into one; export the comparison");
    const ids = payload().sides[0].text;
    const isFresh = key && !part("compare").classList.contains("old");
    return {
      model: models[0],
      model_b: models[1],
      colouring: comparison.wanted,
      token: isFresh ? comparison.heatmap.pinned?.index : null,
      joiner: joiner || null,
      reply: reply && JSON.stringify({ ids: Array.isArray(ids) ? ids : [], earlier: reply.earlier }),
      question,
      context: contexts[0] || null,
      context_b: contexts[1] || null,
      text,
    };
  }

  /** Put a link's state in the tab. On ZeroGPU, a link spends none of the visitor's quota before a click. */
  function followLink(fields, hasModels) {
    const { text = "", context = "", context_b = "", question, joiner, colouring = null, token } = fields;
    const opened = readJson(fields, "reply", ({ ids, earlier }) => areIds(ids) && areMessages(earlier));
    if (colouring && !Object.hasOwn(props.scales, colouring)) throw new Error("its colouring is not known");
    const named = [fields.model, fields.model_b ?? fields.model];
    const models = named.map((name) => (props.models.includes(name) ? name : chosenModel()));
    const reply = opened && { ...opened, model: fields.model, text: opened.ids.length ? text : null };
    const waits = !(props.scores_links_at_once && hasModels);
    comparison.wanted = colouring;
    replace({ text, question, contexts: [context, context_b], models, joiner, reply, waits });
    linked = /^\d+$/.test(token) ? { text, token } : null;
  }

  for (const { model } of sides) model.append(...props.models.map((name) => new Option(name)));
  for (const [name, example] of Object.entries(props.examples)) {
    if (!example.models || props.pairs[example.models])
      part("examples").append(button(name, () => showExample(example)));
  }
  part("start").onclick = start;
  part("stop").onclick = () => runs.stop();
  part("template").onchange = sides[0].model.onchange = drawMode;
  for (const { context } of sides) context.oninput = drawMode;
  part("joining").title = props.joiner_help;
  offerLink(part("links"), "compare", describeLink);
  const current = () => ({ key, name: "comparison", unit: "token", colouring: comparison.colouring() });
  drawExports(part("exports"), current);
  const saved = keepOverReload("compare", () => ({ ...typed(), colouring: comparison.wanted }));
  comparison.wanted = saved?.colouring ?? null;
  const offeredOrFirst = (name) => ([HOSTED, ...props.models].includes(name) ? name : props.models[0]);
  // Where there are two models, the tab opens with an example of them, ready to be compared.
  const example = Object.values(props.examples).findLast(({ models }) => props.pairs[models]);
  const opening = saved ?? { text: "", contexts: ["", ""], ...example, models: props.pairs[example?.models] };
  enter({ ...opening, models: sides.map((_, index) => offeredOrFirst(opening.models?.[index])) });
  runs.restore(({ sides: [a] }) => {
    if (hosted && a.hosted) hostedScores.set(hosted.key, a.hosted);
  });
  whenOpenedWith("Compare", ({ link, ...opened }) => {
    if (link) openLink(link, LINK_FIELDS, (hasModels) => followLink(link, hasModels));
    else if (opened.hosted) showHosted(opened.hosted);
    else showReply(opened);
  });
}
