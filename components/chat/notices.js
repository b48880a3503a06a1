// The Chat tab's status line.

import { showMessage } from "../frame/dom.js";
import { joinPresent, plural } from "../frame/format.js";
import { showState } from "../frame/run_status.js";

const INTERRUPTED = "The connection was lost, or the page was left, before its end.";

export function createNotices(notice, chat) {
  const shownTurn = () => chat.conversation.turns[chat.conversation.shown];

  function say(message, failed = false) {
    showMessage(notice, message, failed);
  }

  /** Say that a turn was cut off, and offer to run it again. */
  function sayCut(turn, why) {
    const outcome = turn.tokens.length ? "This reply was cut off." : "Your message was not answered.";
    const message = joinPresent([outcome, why, droppedNote()]);
    showState(notice, { state: "cut", message: why }, message, () => chat.actions.runAgain(turn));
  }

  /** Return the note on messages that did not fit the model's context, or "" if all did. */
  function droppedNote() {
    const dropped = shownTurn()?.dropped;
    if (!dropped) return "";
    return `The conversation has outgrown the model's context: this reply was written without the oldest ${plural(dropped, "message")}. The system prompt stays.`;
  }

  return {
    say,
    /** Show the status of the run that writes `turn`. */
    describeRun(turn, view) {
      if (view.state === "cut") sayCut(turn, view.message);
      else say(view.message ?? droppedNote(), view.state === "failed");
    },
    /** Say whether the last turn on screen was cut off, or left messages out. */
    describeShownTurn() {
      const turn = shownTurn();
      if (turn?.state === "cut") sayCut(turn, INTERRUPTED);
      else say(droppedNote());
    },
  };
}
