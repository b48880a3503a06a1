// The Chat tab: asks for replies, and keeps the conversation that is open.

import { fillSettings, keepOverReload, readSettings, whenPresent } from "../frame/boxes.js";
import { onEnter, partsOf, showMessage } from "../frame/dom.js";
import { joined, plural } from "../frame/format.js";
import { chooseModel, chosenModel, openInTab } from "../frame/links.js";
import { createRuns, ENDED, showState } from "../frame/runs.js";
import { questionsAbout } from "../questions/actions.js";
import { askForLeads, wordsOf } from "../questions/leads.js";
import { createLens } from "../questions/lens.js";
import { drawInspector, leadOf } from "../reading/inspector.js";
import { drawLegend } from "../reading/legend.js";
import { unpackTokens } from "../reading/tokens.js";
import {
  actionOf,
  keptBy,
  messagesBefore,
  newConversation,
  newestLeaf,
  replyText,
  settingsAt,
} from "./conversation.js";
import { findDoubts } from "./doubts.js";
import { library } from "./library.js";
import { linkChat } from "./linked.js";
import { replaceSystemPrompt } from "./presets.js";
import { savedTurn } from "./saved.js";
import { createShelf } from "./shelf.js";
import { createTranscript } from "./transcript.js";

const SAVE_EVERY_MS = 2000;
const LONGEST_SAVE_MS = 500; // for which a message waits
const SWITCHED_OFF = {
  temperature: null,
  top_p: 1,
  top_k: 0,
  min_p: 0,
  repetition_penalty: 1,
  presence_penalty: 0,
  frequency_penalty: 0,
};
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
  let isStoring = false; // an action is stored before it is sent
  const isBusy = () => runs.busy || isStoring;

  const shelf = createShelf(part, widget, {
    get conversation() {
      return conversation;
    },
    switchTo,
    say,
    isBusy,
    abandon: () => runs.abandon(),
  });

  const lens = createLens(part("lens"));
  const transcript = createTranscript(part("transcript"), props, {
    send: (question) => perform(newAction({ parent: conversation.shown, question })),
    redraw,
    inspect,
    pick,
    findDoubts: lookForDoubts,
    onPin: lens.follow,
    onClick: (span) => askForLeads(inspected, span),
    isBusy,
    retry: (index) => perform(newAction(conversation.turns[index])),
    edit(index, draft) {
      perform(newAction({ ...conversation.turns[index], ...draft }), () => transcript.edit(conversation, index, draft));
    },
    show(index) {
      conversation.shown = newestLeaf(conversation, index);
      describe();
      redraw();
      library.note(conversation);
    },
    open: (index, tab) => openInTab(tab, readingOf(index)),
    steeredExample() {
      part("lid").checked = true;
      perform(newAction({ parent: null, question: props.steered[0], first_words: props.steered[1] }));
    },
  });

  const runs = createRuns(widget, (view) => {
    const { turn } = writing;
    for (const key of ["state", "html", "rate", "limit", "prompt", "dropped"]) turn[key] = view[key] ?? turn[key];
    for (const slice of (view.slices ?? []).slice(writing.slices)) {
      // A token that was kept keeps what the sliders made of it when it was sampled.
      const kept = turn.prompt === conversation.turns[turn.steering?.from]?.prompt ? keptBy(conversation, turn) : [];
      for (const token of unpackTokens(slice)) turn.tokens.push(kept[turn.tokens.length] ?? token);
      writing.slices += 1;
    }
    drawControls();
    if (view.state === "cut") sayCut(turn, view.message);
    else say(view.message ?? droppedNote(), view.state === "failed");
    if (view.state === "failed" && !turn.tokens.length) writing.undo();
    else transcript.update(turn);
    if (!runs.busy || Date.now() > conversation.updated + SAVE_EVERY_MS) shelf.save();
  });

  function sayCut(turn, why) {
    const outcome = turn.tokens.length ? "This reply was cut off." : "Your message was not answered.";
    const message = joined([outcome, why, droppedNote()]);
    showState(part("notice"), { state: "cut", message: why }, message, () => runAgain(turn));
  }

  function describe() {
    const turn = conversation.turns[conversation.shown];
    if (turn?.state === "cut") sayCut(turn, INTERRUPTED);
    else say(droppedNote());
  }

  function droppedNote() {
    const dropped = conversation.turns[conversation.shown]?.dropped;
    if (!dropped) return "";
    return `The conversation has outgrown the model's context: this reply was written without the oldest ${plural(dropped, "message")}. The system prompt stays.`;
  }

  /** A question, to be answered with the model and the settings that are in view. */
  function newAction({ parent, question, first_words = "" }) {
    const { system_prompt: system, ...settings } = currentSettings();
    return actionOf({
      parent,
      question,
      first_words: withoutLastSpaces(first_words),
      model: chosenModel(),
      system,
      settings,
    });
  }

  /** Store an action as a new turn, and then send it. If the server refuses it, it is taken back. */
  async function perform(action, afterRefusal) {
    if (isBusy()) return;
    const { shown, settings } = conversation;
    const turn = { ...action, prompt: "", state: "sent", dropped: 0, rate: null, limit: null, tokens: [], html: "" };
    conversation.shown = conversation.turns.push(turn) - 1;
    conversation.settings = { ...action.settings, system_prompt: action.system };
    const undo = () => {
      conversation.turns.pop();
      Object.assign(conversation, { shown, settings });
      redraw();
      afterRefusal?.();
    };
    [writing, isStoring] = [{ turn, undo, slices: 0 }, true];
    const messages = messagesBefore(conversation, conversation.shown);
    const begin = [
      ...keptBy(conversation, turn).map(({ id }) => id),
      ...(turn.steering?.begin ?? [turn.first_words ?? ""]),
    ];
    redraw();
    part("transcript").scrollTop = part("transcript").scrollHeight;
    if (turn.steering) transcript.focus(turn);
    await Promise.race([shelf.save(), new Promise((resolve) => setTimeout(resolve, LONGEST_SAVE_MS))]);
    isStoring = false;
    if (turn.state === "sent") runs.start({ model: turn.model, settings: turn.settings, messages, begin });
    else drawControls(); // the visitor has left the chat meanwhile
  }

  /** A turn that got no word gives way to its repetition. */
  function runAgain(turn) {
    if (isBusy()) return;
    const action = actionOf({ settings: newAction(turn).settings, ...turn });
    if (turn.tokens.length || turn !== conversation.turns.at(-1)) return perform(action);
    conversation.turns.pop();
    conversation.shown = newestLeaf(conversation, turn.parent);
    perform(action, () => putBack(action));
  }

  function send() {
    if (isBusy()) return;
    const typed = { question: box.value, first_words: part("first-words").value };
    box.value = part("first-words").value = "";
    perform(newAction({ parent: conversation.shown, ...typed }), () => putBack(typed));
  }

  function putBack({ question, first_words = "" }) {
    box.value = [question, box.value].filter(Boolean).join("\n");
    part("first-words").value ||= first_words;
    redraw();
  }

  /** The reply goes on as it was begun, whatever the model and the system prompt are now. */
  function steer(from, position, begin) {
    const turn = conversation.turns[from];
    perform({ ...newAction(turn), model: turn.model, system: turn.system, steering: { from, position, begin } });
  }

  /** The words that were shown after a guess are kept, and sampling starts after them. */
  function pick(from, position, guess) {
    const { tokens } = conversation.turns[from];
    const words = wordsOf(guess);
    if (words.startsWith(guess.text)) return steer(from, position, [guess.id, guess.continuation ?? ""]);
    // The guess is a piece of a character, which its words hold whole.
    steer(from, tokens.slice(0, position).findLastIndex(({ text }) => text) + 1, [words]);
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
      if (state === "done" && conversation.turns.includes(turn)) library.note(conversation);
    });
  }

  function inspect(index, span, heatmap) {
    const turn = conversation.turns[index];
    inspected = questionAbout(index);
    drawInspector(part("inspector"), span, {
      sampledWith: describeSampling(settingsAt(conversation, turn, span.position)),
      hint: "Pick a guess, and the reply goes on from its words.",
      canPick: () => true,
      pick: (other) => pick(index, span.position, { ...other, continuation: leadOf(span, other.id).dataset.words }),
      type: (text) => steer(index, span.first, [withoutLastSpaces(text) || text]),
      questions: questionsAbout(span, inspected, heatmap, lens),
    });
  }

  /** The sliders may have moved since, so the column of sampled chances says what it was made with. */
  function describeSampling(settings) {
    if (!settings) return "Sampled with the settings of that time.";
    const isOn = (name) => name in settings && Number(settings[name]) !== SWITCHED_OFF[name];
    const used = Object.keys(SWITCHED_OFF)
      .filter(isOn)
      .map((name) => `${props.defaults[`setting-${name}`][0].toLowerCase()} ${settings[name]}`);
    return `Sampled with ${used.join(", ")}.`;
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
    part("chat").classList.toggle("busy", isBusy());
    part("transcript").ariaBusy = part("send").disabled = isBusy();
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
    if (isBusy()) {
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
    const place = { id: conversation.id, shown: conversation.shown, edited: transcript.edited };
    return { ...typed, ...place, settings: currentSettings(), latest };
  });
  box.value = kept?.draft ?? "";
  part("first-words").value = kept?.firstWords ?? "";
  part("lid").checked = kept?.lid ?? false;
  const links = linkChat(part, props, {
    get conversation() {
      return conversation;
    },
    startAnew: () => switchTo(newConversation()),
    redraw,
  });
  redraw();
  whenPresent(props.settings.map((name) => `setting-${name}`))
    .then(resume)
    .finally(links.follow);

  /** A reload goes on where it was, and a new visit with the latest conversation. */
  async function resume() {
    const [model, id] = [chosenModel(), kept?.id ?? (await library.list().catch(() => []))[0]?.id];
    if (id && !conversation.turns.length) await shelf.openSaved(id, kept?.latest);
    else shelf.draw();
    if (!kept?.settings) return;
    chooseModel(model);
    fillSettings("setting", kept.settings);
    if (conversation.id !== kept.id) return;
    if (conversation.turns[kept.shown] && kept.shown !== conversation.shown) {
      conversation.shown = kept.shown;
      describe();
      redraw();
    }
    if (conversation.turns[kept.edited?.index]) transcript.edit(conversation, kept.edited.index, kept.edited);
    if (kept.latest) library.note(conversation);
  }
}
