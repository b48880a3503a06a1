// A link to a chat holds its system prompt, its settings and its first question.

import { offerLink, openLink, settingsIn } from "../frame/address.js";
import { fillSettings, readSettings } from "../frame/boxes.js";
import { chooseModel, chosenModel, whenOpenedWith } from "../frame/links.js";
import { createUndo } from "../frame/undo.js";
import { pathTo } from "./conversation.js";

/** `chat` has the open `conversation`, and the functions `startAnew` and `redraw`. */
export function linkChat(part, props, chat) {
  const read = () => ({
    model: chosenModel(),
    settings: readSettings("setting", props.settings),
    text: part("message").value,
    first_words: part("first-words").value,
  });
  const replace = createUndo(part("links"), "draft and settings", {
    read,
    isOwn: ({ text }) => text !== "" || isChanged,
    write({ model, settings, text, first_words }) {
      fillSettings("setting", settings);
      chooseModel(model);
      [part("message").value, part("first-words").value] = [text, first_words];
      chat.redraw();
    },
  });
  let isChanged = false; // the visitor has set something
  document.addEventListener("input", (event) => {
    isChanged ||= event.isTrusted;
  });

  offerLink(part("links"), "chat", () => {
    const { turns, shown } = chat.conversation;
    const [now, first] = [read(), turns[pathTo(chat.conversation, shown)[0]]];
    const { text, first_words } = first ? { ...first, text: first.question } : now;
    const { seed, ...settings } = now.settings;
    return { model: now.model, ...settings, seed: seed || null, first_words: first_words || null, text };
  });

  function open(fields) {
    const settings = {
      ...settingsIn(fields, props.defaults),
      system_prompt: fields.system_prompt ?? props.system_prompt,
    };
    chat.startAnew();
    replace({ model: fields.model, settings, text: fields.text ?? "", first_words: fields.first_words ?? "" });
  }

  return {
    /** Call this once the page has put back what the visitor had. */
    follow: () =>
      whenOpenedWith("Chat", ({ link }) => openLink(link, [...props.settings, "first_words"], () => open(link))),
  };
}
