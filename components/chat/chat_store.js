// The visitor's conversations, in their own browser.

import { newConversation } from "../chat/conversation.js";
import { toSaved } from "../chat/file_format.js";
import { openStore } from "../frame/indexed_db.js";

const inStore = openStore("token-surprise", "conversations");
const seenVersions = new Set(); // the `updated` of everything that this tab has read or written
let saving = Promise.resolve();

/**
 * Write a conversation, or delete it if it has no turns. If another browser tab has changed the stored one meanwhile,
 * this one gets a new id, so that both are kept.
 */
async function saveNow(conversation) {
  const stored = await inStore("readonly", (store) => store.get(conversation.id));
  if (stored && !seenVersions.has(stored.updated)) conversation.id = newConversation().id;
  if (conversation.turns.length) await inStore("readwrite", (store) => store.put(toSaved(conversation)));
  else await inStore("readwrite", (store) => store.delete(conversation.id));
}

export const chatStore = {
  /** Save a conversation after the saves under way, as two at once would each make a copy. */
  save(conversation) {
    conversation.updated = Date.now();
    seenVersions.add(conversation.updated);
    saving = saving.catch(() => {}).then(() => saveNow(conversation));
    return saving;
  },
  /** Save a minor change, such as which branch is shown, unless another browser tab has changed the conversation. */
  saveViewState(conversation) {
    const write = async () => {
      const stored = await inStore("readonly", (store) => store.get(conversation.id));
      if (stored?.updated === conversation.updated)
        await inStore("readwrite", (store) => store.put(toSaved(conversation)));
    };
    saving = saving
      .catch(() => {})
      .then(write)
      .catch(() => {});
  },
  /** Return a conversation in its saved form, which may be damaged. */
  async open(id) {
    const stored = await inStore("readonly", (store) => store.get(id));
    seenVersions.add(stored?.updated);
    return stored;
  },
  /** Delete a conversation after the saves under way, or one of them would bring it back. */
  remove: (id) => saving.catch(() => {}).then(() => inStore("readwrite", (store) => store.delete(id))),
  clear: () => saving.catch(() => {}).then(() => inStore("readwrite", (store) => store.clear())),
  /** Return each conversation's id and title, newest first. */
  async list() {
    const all = await inStore("readonly", (store) => store.getAll());
    all.sort((a, b) => b.updated - a.updated);
    return all.map(({ id, turns }) => ({ id, title: String(turns?.[0]?.question ?? "Damaged").slice(0, 60) }));
  },
};
