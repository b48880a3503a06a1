// The Chat tab over a reload: its draft, its settings, the branch on screen and a reply that was under way.

import { chatStore } from "../chat/chat_store.js";
import { savedTurn } from "../chat/file_format.js";
import { chooseModel, chosenModel } from "../frame/chosen_model.js";
import { fillSettings, readSettings } from "../frame/inputs.js";
import { keepOverReload } from "../frame/session_storage.js";

/** Put back the draft at once. Return a function that puts back the rest, once the settings' inputs exist. */
export function keepChatOverReload(part, props, chat) {
  const saved = keepOverReload("chat", () => {
    const { latestTurn } = chat.writer;
    const index = chat.conversation.turns.indexOf(latestTurn);
    return {
      draft: part("message").value,
      firstWords: part("first-words").value,
      looksInside: part("look-inside").checked,
      id: chat.conversation.id,
      shown: chat.conversation.shown,
      edited: chat.transcript.edited,
      settings: readSettings("setting", props.settings),
      latest: index < 0 ? null : { index, turn: savedTurn(latestTurn) },
    };
  });
  part("message").value = saved?.draft ?? "";
  part("first-words").value = saved?.firstWords ?? "";
  part("look-inside").checked = saved?.looksInside ?? false;

  /** Show the branch, and open the editor, as they were. */
  function restorePlace() {
    const { conversation } = chat;
    if (conversation.turns[saved.shown] && saved.shown !== conversation.shown) {
      conversation.shown = saved.shown;
      chat.notices.describeShownTurn();
      chat.redraw();
    }
    if (conversation.turns[saved.edited?.index]) chat.transcript.edit(conversation, saved.edited.index, saved.edited);
    if (saved.latest) chatStore.saveViewState(conversation);
  }

  // After a reload, open the same conversation again. On a new visit, open the newest one.
  return async function resume() {
    const model = chosenModel();
    const id = saved?.id ?? (await newestChatId());
    if (id && !chat.conversation.turns.length) await chat.history.openSaved(id, saved?.latest);
    else chat.history.draw();
    if (!saved?.settings) return;
    chooseModel(model);
    fillSettings("setting", saved.settings);
    if (chat.conversation.id === saved.id) restorePlace();
  };
}

async function newestChatId() {
  const chats = await chatStore.list().catch(() => []);
  return chats[0]?.id;
}
