// The Chat tab: asks for replies, and keeps the conversation that is open.

import { fillSettings, keepOverReload, readSettings, whenPresent } from "../frame/boxes.js";
import { onEnter, partsOf, showMessage } from "../frame/dom.js";
import { joined, plural } from "../frame/format.js";
import { chooseModel, chosenModel, openInTab } from "../frame/links.js";
import { createRuns, ENDED, showState } from "../frame/runs.js";
import { questionsAbout } from "../questions/actions.js";
import { askForLeads } from "../questions/leads.js";
import { createLens } from "../questions/lens.js";
import { drawInspector } from "../reading/inspector.js";
import { drawLegend } from "../reading/legend.js";
import { unpackTokens } from "../reading/tokens.js";
import { messagesBefore, newConversation, newestLeaf, replyText } from "./conversation.js";
import { findDoubts } from "./doubts.js";
import { library } from "./library.js";
import { replaceSystemPrompt } from "./presets.js";
import { savedTurn } from "./saved.js";
import { createShelf } from "./shelf.js";
import { createTranscript } from "./transcript.js";

const SAVE_EVERY_MS = 2000;
const INTERRUPTED = "The connection was lost, or the page was left, before its end.";

/** A token starts with its space, so one that ends the visitor's words would be a token of its own. */
const withoutLastSpaces = (text) => text.replace(/(?<=\S) +$|^ +$/, "");

export function mount(widget) {
  const { element, props } = widget;
  const part = partsOf(element);
  const [box, legend] = [part("message"), part("legend")];
  drawLegend(legend, props.scale_of_reply);
  let conversation = newConversation();
  let writing = null; // the run under way: its turn, and how to take that back
  let inspected = null; // what is asked about the reply that the inspector shows
  let unsent = null; // why the message in the box was not sent

  const shelf = createShelf(part, widget, {
    get conversation() {
      return conversation;
    },
    switchTo,
    say,
    isBusy: () => runs.busy,
    abandon: () => runs.abandon(),
  });

  const lens = createLens(part("lens"));
  const transcript = createTranscript(part("transcript"), props, {
    send: (question) => ask({ parent: conversation.shown, question }),
    redraw,
    inspect,
    steer,
    findDoubts: lookForDoubts,
    lookInside,
    onPin: lens.follow,
    onClick: (span) => askForLeads(inspected, span),
    isBusy: () => runs.busy,
    retry: (index) => ask(conversation.turns[index]),
    edit(index, draft) {
      const afterFailure = () => transcript.edit(conversation, index, draft);
      ask({ ...conversation.turns[index], ...draft }, { afterFailure });
    },
    show(index) {
      conversation.shown = newestLeaf(conversation, index);
      describe();
      redraw();
      shelf.save();
    },
    open: (index, tab) => openInTab(tab, readingOf(index)),
    steeredExample() {
      part("lid").checked = true;
      ask({ parent: null, question: props.steered[0], first_words: props.steered[1] });
    },
  });

  const runs = createRuns(widget, (view) => {
    const { turn } = writing;
    for (const key of ["state", "html", "rate", "limit", "prompt", "dropped"]) turn[key] = view[key] ?? turn[key];
    for (const slice of (view.slices ?? []).slice(writing.slices)) {
      // A token that was kept keeps what the sliders made of it when it was sampled.
      const kept = turn.prompt === writing.keptPrompt ? writing.kept : [];
      for (const token of unpackTokens(slice)) turn.tokens.push(kept[turn.tokens.length] ?? token);
      writing.slices += 1;
    }
    const isTakenBack = ["failed", "cut"].includes(view.state) && !turn.tokens.length;
    if (isTakenBack) writing.undo();
    else transcript.update(turn);
    drawControls();
    unsent = isTakenBack && view.state === "cut" ? view.message : null;
    if (view.state === "cut") sayCut(view.message, writing.again);
    else say(view.message ?? droppedNote(), view.state === "failed");
    if (view.state === "done" && props.live) lookForDoubts(conversation.shown);
    if (!runs.busy || Date.now() > conversation.updated + SAVE_EVERY_MS) shelf.save();
  });

  function sayCut(why, again) {
    const outcome = unsent ? "Your message was not answered." : "This reply was cut off.";
    showState(part("notice"), { state: "cut", message: why }, joined([outcome, why, droppedNote()]), again);
  }

  function describe() {
    const turn = conversation.turns[conversation.shown];
    if (turn?.state === "cut") sayCut(INTERRUPTED, () => ask(turn));
    else say(droppedNote());
  }

  function droppedNote() {
    const dropped = conversation.turns[conversation.shown]?.dropped;
    if (!dropped) return "";
    return `The conversation has outgrown the model's context: this reply was written without the oldest ${plural(dropped, "message")}. The system prompt stays.`;
  }

  /** Add a turn under `parent`. Its reply starts with the tokens `kept`, then with `begin`. */
  function ask(draft, options = {}) {
    if (runs.busy) return;
    const { parent, question, prompt } = draft;
    const first_words = withoutLastSpaces(draft.first_words ?? "");
    const { system_prompt, ...settings } = currentSettings();
    const { kept = [], begin = first_words, model = chosenModel(), system = system_prompt, afterFailure } = options;
    const { shown } = conversation;
    const unwritten = { prompt: "", state: "sent", dropped: 0, rate: null, limit: null, tokens: [], html: "" };
    const turn = { parent, question, system, model, ...unwritten };
    if (first_words) turn.first_words = first_words;
    conversation.shown = conversation.turns.push(turn) - 1;
    const undo = () => {
      conversation.turns.pop();
      conversation.shown = shown;
      redraw();
      afterFailure?.();
    };
    const again = () => (unsent && options.isFromTheBox ? send() : ask(draft, options));
    writing = { turn, kept, keptPrompt: prompt, undo, again, slices: 0 };
    redraw();
    part("transcript").scrollTop = part("transcript").scrollHeight;
    const messages = messagesBefore(conversation, conversation.shown);
    runs.start({ model, settings, messages, begin: [...kept.map(({ id }) => id), begin] });
    shelf.save();
  }

  function send() {
    if (runs.busy) return;
    const [question, firstWords] = [box.value, part("first-words").value];
    box.value = part("first-words").value = "";
    const afterFailure = () => {
      box.value = [question, box.value].filter(Boolean).join("\n");
      part("first-words").value ||= firstWords;
      redraw();
    };
    ask({ parent: conversation.shown, question, first_words: firstWords }, { afterFailure, isFromTheBox: true });
  }

  /** The reply goes on as it was begun, whatever the model and the system prompt are now. */
  function steer(turn, position, begin) {
    ask(turn, { kept: turn.tokens.slice(0, position), begin, model: turn.model, system: turn.system });
  }

  /** A reply as the other tabs take it. Its ids are given, as its text may not tokenise back to them. */
  function readingOf(index) {
    const turn = conversation.turns[index];
    const ids = turn.tokens.slice(0, turn.tokens.findLastIndex(({ text }) => text) + 1).map(({ id }) => id);
    return { model: turn.model, text: replyText(turn), ids, context: messagesBefore(conversation, index) };
  }

  function questionAbout(index) {
    const { model, ids, context } = readingOf(index);
    return { model, text: ids, context, options: {} };
  }

  function lookForDoubts(index) {
    const [turn, asked] = [conversation.turns[index], questionAbout(index)];
    if (!asked.text.length) return;
    findDoubts(turn, asked, (state) => {
      transcript.update(turn);
      if (state === "done" && conversation.turns.includes(turn)) shelf.save();
    });
  }

  function lookInside() {
    part("lid").checked = true;
    redraw();
  }

  function inspect(index, span, heatmap) {
    const turn = conversation.turns[index];
    inspected = questionAbout(index);
    drawInspector(part("inspector"), span, {
      hint: "Click a token to see where its guesses lead. Pick one, and the reply goes on from there.",
      canPick: () => true,
      pick: (other) => steer(turn, span.position, other.id),
      type: (text) => steer(turn, span.first, withoutLastSpaces(text) || text),
      questions: questionsAbout(span, inspected, heatmap, lens),
    });
  }

  function redraw() {
    const lidOff = part("lid").checked;
    transcript.draw(conversation, lidOff);
    lens.close();
    part("inspector").hidden = !lidOff;
    legend.hidden = !lidOff || !conversation.turns.length;
    part("first-words").hidden = !lidOff && !part("first-words").value;
    drawInspector(part("inspector"), null);
    drawControls();
  }

  function drawControls() {
    part("chat").classList.toggle("busy", runs.busy);
    part("transcript").ariaBusy = part("send").disabled = runs.busy;
    part("stop").disabled = !runs.busy;
    for (const name of ["clear", "download", "delete"]) part(name).disabled = !conversation.turns.length;
  }

  function say(message, failed = false) {
    showMessage(part("notice"), message, failed);
  }

  function currentSettings() {
    return readSettings("setting", props.settings);
  }

  /** Leave the open conversation, which stays saved, for another. */
  async function switchTo(next) {
    if (runs.busy) {
      runs.abandon();
      writing.turn.state = "stopped";
      shelf.save();
    }
    conversation = next;
    for (const turn of next.turns) if (!ENDED.includes(turn.state)) turn.state = "cut";
    const { system_prompt, ...sliders } = next.settings;
    // A chat that was saved without these two was written without them.
    const penalties = "temperature" in sliders && { presence_penalty: 0, frequency_penalty: 0 };
    fillSettings("setting", { ...penalties, ...sliders }, props.settings);
    const model = next.turns[next.shown]?.model;
    if (model) chooseModel(model);
    const isMissing = model && model !== chosenModel();
    if (isMissing) say(`This server does not offer ${model}, so ${chosenModel()} will go on.`);
    else describe();
    redraw();
    part("transcript").scrollTop = part("transcript").scrollHeight;
    shelf.draw();
    if (system_prompt !== undefined) await replaceSystemPrompt(system_prompt);
  }

  onEnter(box, send);
  part("composer").onsubmit = (event) => {
    event.preventDefault();
    send();
    box.focus();
  };
  part("stop").onclick = () => {
    runs.stop();
    box.focus();
  };
  part("clear").onclick = () => {
    switchTo(newConversation());
    box.focus();
  };
  part("lid").onchange = redraw;

  const kept = keepOverReload("chat", () => {
    const index = conversation.turns.indexOf(writing?.turn);
    const typed = { draft: box.value, firstWords: part("first-words").value, lid: part("lid").checked };
    const latest = index < 0 ? null : { index, turn: savedTurn(writing.turn) };
    return { ...typed, id: conversation.id, settings: currentSettings(), latest, unsent };
  });
  box.value = kept?.draft ?? "";
  part("first-words").value = kept?.firstWords ?? "";
  part("lid").checked = kept?.lid ?? false;
  redraw();
  // A reload goes on where it was, and a new visit with the latest conversation.
  whenPresent(props.settings.map((name) => `setting-${name}`)).then(async () => {
    const [model, id] = [chosenModel(), kept?.id ?? (await library.list().catch(() => []))[0]?.id];
    if (id && !conversation.turns.length) await shelf.openSaved(id, kept?.latest);
    else shelf.draw();
    if (!kept?.settings) return;
    chooseModel(model);
    fillSettings("setting", kept.settings);
    if (kept.latest) shelf.save();
    unsent = kept.unsent;
    if (unsent) sayCut(INTERRUPTED, send);
  });
}
