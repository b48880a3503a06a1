// The ways to ask for a reply: send, edit, retry, run again, and steer from one of a reply's tokens.
// A turn's `first_words` are typed by the visitor, and its reply is forced to begin with them.

import { actionOf, newestLeaf } from "../chat/conversation.js";
import { chosenModel } from "../frame/chosen_model.js";
import { joinPresent } from "../frame/format.js";
import { readSettings } from "../frame/inputs.js";
import { wordsOf } from "../questions/leads.js";

/** Trim trailing spaces. A token starts with its space, so one at the end would be a token of its own. */
export const withoutLastSpaces = (text) => text.replace(/(?<=\S) +$|^ +$/, "");

export function createTurnActions(part, props, chat) {
  const box = part("message");
  const { perform, isBusy } = chat.writer;

  /** Return the action that asks a question with the model and the settings that are in view. */
  function newAction({ parent, question, first_words = "" }) {
    const { system_prompt: system, ...settings } = readSettings("setting", props.settings);
    const model = chosenModel();
    return actionOf({ parent, question, first_words: withoutLastSpaces(first_words), model, system, settings });
  }

  /** Put a message that the server refused back into the message box. */
  function putBack({ question, first_words = "" }) {
    box.value = joinPresent([question, box.value], "\n");
    part("first-words").value ||= first_words;
    chat.redraw();
  }

  /**
   * Write the reply of turn `from` again from a token's `position`, forcing the ids or texts in `begin` there. The new
   * turn has the old one's model and system prompt, and the current sampling settings.
   */
  function steer(from, position, begin) {
    const turn = chat.conversation.turns[from];
    perform({ ...newAction(turn), model: turn.model, system: turn.system, steering: { from, position, begin } });
  }

  return {
    steer,
    send: (question) => perform(newAction({ parent: chat.conversation.shown, question })),
    /** Send what is in the message box. */
    sendDraft() {
      if (isBusy()) return;
      const draft = { question: box.value, first_words: part("first-words").value };
      box.value = part("first-words").value = "";
      perform(newAction({ parent: chat.conversation.shown, ...draft }), () => putBack(draft));
    },
    retry: (index) => perform(newAction(chat.conversation.turns[index])),
    edit(index, draft) {
      const reopenEditor = () => chat.transcript.edit(chat.conversation, index, draft);
      perform(newAction({ ...chat.conversation.turns[index], ...draft }), reopenEditor);
    },
    /** Repeat a turn that was cut off. If it is the newest and got no token, the repetition replaces it. */
    runAgain(turn) {
      if (isBusy()) return;
      const { conversation } = chat;
      const action = actionOf({ settings: newAction(turn).settings, ...turn });
      if (turn.tokens.length || turn !== conversation.turns.at(-1)) return perform(action);
      conversation.turns.pop();
      conversation.shown = newestLeaf(conversation, turn.parent);
      perform(action, () => putBack(action));
    },
    /** Steer a reply to an alternative token. Its `continuation`, if any, is forced too, and then sampling starts. */
    pick(from, position, guess) {
      const { tokens } = chat.conversation.turns[from];
      const words = wordsOf(guess);
      if (words.startsWith(guess.text)) return steer(from, position, [guess.id, guess.continuation ?? ""]);
      // The guess is only some bytes of a character, and `words` has all of it, so go back to where it starts.
      const characterStart = tokens.slice(0, position).findLastIndex(({ text }) => text) + 1;
      steer(from, characterStart, [words]);
    },
    /** Send the example that forces its reply's first words, with Look inside on. */
    steeredExample() {
      const [question, first_words] = props.prefill_example;
      part("look-inside").checked = true;
      perform(newAction({ parent: null, question, first_words }));
    },
  };
}
