// The Chat tab's saved conversations: saving the open one, and opening, downloading or deleting one.

import { chatStore } from "../chat/chat_store.js";
import { newConversation, replyText } from "../chat/conversation.js";
import { fromFile, fromSaved, toFile } from "../chat/file_format.js";
import { download } from "../frame/dom.js";

/** Create the menu of saved conversations, and its buttons. */
export function createHistoryMenu(part, { server }, chat) {
  /** Save the open conversation, or say why the browser cannot. */
  async function save() {
    try {
      await chatStore.save(chat.conversation);
    } catch (error) {
      const isFull = error?.name === "QuotaExceededError";
      const why = isFull ? "This browser's storage is full" : "This browser does not allow storage here";
      chat.notices.say(`${why}, so this conversation is not saved. Download it, or delete an older one.`, true);
    }
    if (!chat.writer.isBusy()) draw();
  }

  /** Fill the menu with the saved conversations, and select the open one. */
  async function draw() {
    const saved = await chatStore.list().catch(() => []);
    const options = saved.map(({ id, title }) => new Option(title, id, false, id === chat.conversation.id));
    const isSaved = options.some((option) => option.selected);
    part("saved").replaceChildren(new Option("New conversation", "", false, !isSaved), ...options);
  }

  /** Have the server render the turns' Markdown. If it cannot, each turn keeps the `html` that it has, or null. */
  async function render(turns) {
    const canRender = turns.length > 0 && navigator.onLine;
    const markup = canRender ? await server.render_markdown(turns.map(replyText)).catch(() => null) : null;
    for (const [index, turn] of turns.entries()) turn.html = markup?.[index] ?? turn.html;
  }

  /**
   * Open a saved conversation, or with no `id`, a new one. `latest` holds a `turn` and its `index` from just before a
   * reload, and replaces the saved turn, which may be older.
   */
  async function openSaved(id, latest = null) {
    try {
      const saved = id && (await chatStore.open(id));
      if (saved && latest && latest.index <= saved.turns.length) saved.turns[latest.index] = latest.turn;
      const opened = saved ? fromSaved(saved) : newConversation();
      // Older markup may not set the thinking apart.
      await render(opened.turns.filter((turn) => turn.html === null || replyText(turn).includes("</think>")));
      await chat.switchTo(opened);
    } catch (error) {
      chat.notices.say(`That conversation cannot be opened: ${error.message}. The others are as they were.`, true);
      draw();
    }
  }

  /** Open a downloaded conversation, and save it under a new id. */
  async function openFile(file) {
    try {
      const opened = fromFile(await file.text());
      for (const turn of opened.turns) turn.html = null; // a file's own markup cannot be trusted
      await render(opened.turns);
      await chat.switchTo({ ...opened, id: newConversation().id }); // a copy, so that it replaces nothing
      save();
    } catch (error) {
      chat.notices.say(`${file.name} cannot be opened: ${error.message}. Nothing was changed.`, true);
    }
  }

  part("saved").onchange = (event) => openSaved(event.target.value);
  part("download").onclick = () =>
    download(`conversation-${new Date().toISOString().slice(0, 10)}.json`, toFile(chat.conversation));
  part("open").onclick = () => part("file").click();
  part("file").onchange = async ({ target }) => {
    if (target.files.length) await openFile(target.files[0]);
    target.value = "";
  };
  part("delete").onclick = async () => {
    if (!confirm("Delete this conversation and all its branches from this browser?")) return;
    chat.writer.runs.abandon();
    await chatStore.remove(chat.conversation.id).catch(() => {}); // without storage there is nothing to remove
    chat.switchTo(newConversation());
  };
  return { save, draw, openSaved };
}
