// Looking inside a reply: the inspector for its tokens, and the questions that can be asked about them.

import { chatStore } from "../chat/chat_store.js";
import { scorableReply, settingsAt } from "../chat/conversation.js";
import { askForDoubts } from "../chat/doubts.js";
import { withoutLastSpaces } from "../chat/turn_actions.js";
import { drawInspector, leadOf } from "../heatmap/inspector.js";
import { askForLeads } from "../questions/leads.js";
import { createLens } from "../questions/lens.js";
import { questionsAbout } from "../questions/token_questions.js";

// The value at which each setting does nothing. The temperature is always named.
const SWITCHED_OFF = {
  temperature: null,
  top_p: 1,
  top_k: 0,
  min_p: 0,
  repetition_penalty: 1,
  presence_penalty: 0,
  frequency_penalty: 0,
};

export function createReplyInspector(part, props, chat) {
  const lens = createLens(part("lens"));
  let inspected = null; // the payload for questions about the reply that the inspector shows

  /** Return the payload for a question about a turn's reply. */
  function questionAbout(index) {
    const { model, ids, context } = scorableReply(chat.conversation, index);
    return { model, text: ids, context, options: {} };
  }

  /** Name the settings that a token was sampled with, as the sliders may have moved since. */
  function describeSampling(settings) {
    if (!settings) return "Sampled with the settings of that time.";
    const isOn = (name) => name in settings && Number(settings[name]) !== SWITCHED_OFF[name];
    const used = Object.keys(SWITCHED_OFF)
      .filter(isOn)
      .map((name) => `${props.defaults[`setting-${name}`][0].toLowerCase()} ${settings[name]}`);
    return `Sampled with ${used.join(", ")}.`;
  }

  return {
    onPin: lens.follow,
    onClick: (span) => askForLeads(inspected, span),
    /** Show a span of a turn's reply in the inspector. */
    inspect(index, span, heatmap) {
      const turn = chat.conversation.turns[index];
      inspected = questionAbout(index);
      drawInspector(part("inspector"), span, {
        sampledWith: describeSampling(settingsAt(chat.conversation, turn, span.position)),
        hint: "Pick a guess, and the reply goes on from its words.",
        canPick: () => true,
        pick(guess) {
          const continuation = leadOf(span, guess.id).dataset.words;
          chat.actions.pick(index, span.position, { ...guess, continuation });
        },
        type: (text) => chat.actions.steer(index, span.first, [withoutLastSpaces(text) || text]),
        questions: questionsAbout(span, inspected, heatmap, lens),
      });
    },
    /** Look for the tokens where the model was least sure of a turn's reply, and save them on the turn. */
    findDoubts(index) {
      const turn = chat.conversation.turns[index];
      const question = questionAbout(index);
      if (!question.text.length) return;
      askForDoubts(turn, question, (state) => {
        chat.transcript.update(turn);
        if (state === "done" && chat.conversation.turns.includes(turn)) chatStore.saveViewState(chat.conversation);
      });
    },
    /** Close the lens, and empty the inspector. */
    reset() {
      lens.close();
      drawInspector(part("inspector"), null);
    },
  };
}
