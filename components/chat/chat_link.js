// A link to a chat holds its system prompt, its settings and its first question.

import { newConversation, pathTo } from "../chat/conversation.js";
import { chooseModel, chosenModel } from "../frame/chosen_model.js";
import { fillSettings, readSettings } from "../frame/inputs.js";
import { offerLink, openLink, settingsIn } from "../frame/share_links.js";
import { whenOpenedWith } from "../frame/tabs.js";
import { createUndo } from "../frame/undo.js";

/** Add "Copy link" to the tab. Return an object whose `follow` starts to open links to this tab. */
export function linkChat(part, props, chat) {
  const read = () => ({
    model: chosenModel(),
    settings: readSettings("setting", props.settings),
    text: part("message").value,
    first_words: part("first-words").value,
  });
  const replace = createUndo(part("links"), "draft and settings", {
    read,
    isVisitorsWork: ({ text }) => text !== "" || isChanged,
    write({ model, settings, text, first_words }) {
      fillSettings("setting", settings);
      chooseModel(model);
      part("message").value = text;
      part("first-words").value = first_words;
      chat.redraw();
    },
  });
  let isChanged = false; // the visitor has set something
  document.addEventListener("input", (event) => {
    isChanged ||= event.isTrusted;
  });

  offerLink(part("links"), "chat", () => {
    const { turns, shown } = chat.conversation;
    const current = read();
    const firstTurn = turns[pathTo(chat.conversation, shown)[0]];
    const { text, first_words } = firstTurn ? { ...firstTurn, text: firstTurn.question } : current;
    const { seed, ...settings } = current.settings;
    return { model: current.model, ...settings, seed: seed || null, first_words: first_words || null, text };
  });

  /** Start a new conversation with a link's settings, and put the link's question in the box, unsent. */
  function open(fields) {
    const settings = {
      ...settingsIn(fields, props.defaults),
      system_prompt: fields.system_prompt ?? props.system_prompt,
    };
    chat.switchTo(newConversation());
    replace({ model: fields.model, settings, text: fields.text ?? "", first_words: fields.first_words ?? "" });
  }

  return {
    /** Start to follow links. Call this once the page has put back what the visitor had. */
    follow: () =>
      whenOpenedWith("Chat", ({ link }) => openLink(link, [...props.settings, "first_words"], () => open(link))),
  };
}
