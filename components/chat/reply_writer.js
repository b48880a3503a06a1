// Adds a turn to the conversation, and fills in its reply as the server writes it.
// A view is the run's state as the server sends it. Its `slices` are the batches of tokens so far, each as JSON.

import { inheritedTokens, messagesBefore } from "../chat/conversation.js";
import { createRuns } from "../frame/run_client.js";
import { unpackTokens } from "../heatmap/tokens.js";

const SAVE_EVERY_MS = 2000;
const LONGEST_SAVE_MS = 500; // the longest that sending waits for the save
const FIELDS_FROM_VIEW = ["state", "html", "rate", "limit", "prompt", "dropped"];

export function createReplyWriter(widget, chat) {
  const runs = createRuns(widget, receive);
  let writing = null; // the latest run's `turn`, the `undo` that removes it, and how many slices have been read
  let isStoring = false; // an action is stored before it is sent
  const isBusy = () => runs.busy || isStoring;

  /** Copy a view into the turn that is being written, and draw that. */
  function receive(view) {
    const { turn } = writing;
    for (const field of FIELDS_FROM_VIEW) turn[field] = view[field] ?? turn[field];
    for (const slice of (view.slices ?? []).slice(writing.sliceCount)) {
      appendTokens(turn, unpackTokens(slice));
      writing.sliceCount += 1;
    }
    chat.drawControls();
    chat.notices.describeRun(turn, view);
    if (view.state === "failed" && !turn.tokens.length) writing.undo();
    else chat.transcript.update(turn);
    if (!runs.busy || Date.now() > chat.conversation.updated + SAVE_EVERY_MS) chat.history.save();
  }

  /**
   * Add tokens to a reply. Where a steered turn repeats its source's tokens after the same prompt, the source's records
   * are used, as only they have the chances with which the tokens were sampled.
   */
  function appendTokens(turn, tokens) {
    const source = chat.conversation.turns[turn.steering?.from];
    const inherited = turn.prompt === source?.prompt ? inheritedTokens(chat.conversation, turn) : [];
    for (const token of tokens) turn.tokens.push(inherited[turn.tokens.length] ?? token);
  }

  /**
   * Add an action (see `actionOf`) as a new turn, save it, and ask the server for its reply. If the run fails before
   * its first token, the turn is removed and `afterRefusal` is called.
   */
  async function perform(action, afterRefusal) {
    if (isBusy()) return;
    const { conversation } = chat;
    const { shown, settings } = conversation;
    const turn = { ...action, prompt: "", state: "sent", dropped: 0, rate: null, limit: null, tokens: [], html: "" };
    conversation.turns.push(turn);
    conversation.shown = conversation.turns.length - 1;
    conversation.settings = { ...action.settings, system_prompt: action.system };
    const undo = () => {
      chat.conversation.turns.pop();
      Object.assign(chat.conversation, { shown, settings });
      chat.redraw();
      afterRefusal?.();
    };
    writing = { turn, undo, sliceCount: 0 };
    isStoring = true;
    const messages = messagesBefore(conversation, conversation.shown);
    const inheritedIds = inheritedTokens(conversation, turn).map(({ id }) => id);
    const forced = turn.steering?.begin ?? [turn.first_words ?? ""];
    const begin = [...inheritedIds, ...forced];
    chat.redraw();
    chat.transcript.scrollToEnd();
    chat.transcript.reveal();
    if (turn.steering) chat.transcript.focus(turn);
    await Promise.race([chat.history.save(), new Promise((resolve) => setTimeout(resolve, LONGEST_SAVE_MS))]);
    isStoring = false;
    if (turn.state === "sent") runs.start({ model: turn.model, settings: turn.settings, messages, begin });
    else chat.drawControls(); // the visitor has left the chat meanwhile
  }

  return {
    runs,
    isBusy,
    perform,
    /** The turn that is being written, or was written last. */
    get latestTurn() {
      return writing?.turn;
    },
    /** Stop any reply under way and save it, as its conversation is being left. */
    leave() {
      if (!isBusy()) return;
      runs.abandon();
      writing.turn.state = "stopped";
      chat.history.save();
    },
  };
}
