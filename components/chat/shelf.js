// The Chat tab's saved conversations: saving the open one, and opening, downloading or deleting one.

import { findBox, readSettings } from "../frame/boxes.js";
import { download } from "../frame/dom.js";
import { newConversation, replyText } from "./conversation.js";
import { library } from "./library.js";
import { fromFile, fromSaved, toFile } from "./saved.js";

/** Whether the server would take it. One that it would refuse must not spoil the conversation. */
function isUsable(box) {
  if (box.type === "number") return box.value !== "" && !box.validity.rangeOverflow && !box.validity.rangeUnderflow;
  return box.type === "textarea" || /^\s*-?\d*\s*$/.test(box.value);
}

/** `chat` has the open `conversation`, and the functions `switchTo`, `say`, `isBusy` and `abandon`. */
export function createShelf(part, { props, server }, chat) {
  function withSettings(conversation) {
    const usable = props.settings.filter((name) => isUsable(findBox(`setting-${name}`)));
    Object.assign(conversation.settings, readSettings("setting", usable));
    return conversation;
  }

  async function save() {
    try {
      await library.save(withSettings(chat.conversation));
    } catch (error) {
      const isFull = error?.name === "QuotaExceededError";
      const why = isFull ? "This browser's storage is full" : "This browser does not allow storage here";
      chat.say(`${why}, so this conversation is not saved. Download it, or delete an older one.`, true);
    }
    if (!chat.isBusy()) draw();
  }

  async function draw() {
    const saved = await library.list().catch(() => []);
    const options = saved.map(({ id, title }) => new Option(title, id, false, id === chat.conversation.id));
    const isSaved = options.some((option) => option.selected);
    part("saved").replaceChildren(new Option("New conversation", "", false, !isSaved), ...options);
  }

  async function render(turns) {
    const markup = turns.length ? await server.render_markdown(turns.map(replyText)) : [];
    for (const [index, turn] of turns.entries()) turn.html = markup[index];
  }

  /** `latest` is a reply as it stood just before a reload, which may be after its last save. */
  async function openSaved(id, latest = null) {
    try {
      const saved = id && (await library.open(id));
      if (saved && latest && latest.index <= saved.turns.length) saved.turns[latest.index] = latest.turn;
      const opened = saved ? fromSaved(saved) : newConversation();
      // Stored markup may not set the thinking apart. Without a server it is still better than none.
      await render(opened.turns.filter((turn) => replyText(turn).includes("</think>"))).catch(() => {});
      await chat.switchTo(opened);
    } catch (error) {
      chat.say(`That conversation cannot be opened: ${error.message}. The others are as they were.`, true);
      draw();
    }
  }

  async function openFile(file) {
    try {
      const opened = fromFile(await file.text());
      await render(opened.turns);
      await chat.switchTo({ ...opened, id: newConversation().id }); // a copy, so that it replaces nothing
      save();
    } catch (error) {
      chat.say(`${file.name} cannot be opened: ${error.message}. Nothing was changed.`, true);
    }
  }

  part("saved").onchange = (event) => openSaved(event.target.value);
  part("download").onclick = () =>
    download(`conversation-${new Date().toISOString().slice(0, 10)}.json`, toFile(withSettings(chat.conversation)));
  part("open").onclick = () => part("file").click();
  part("file").onchange = async ({ target }) => {
    if (target.files.length) await openFile(target.files[0]);
    target.value = "";
  };
  part("delete").onclick = async () => {
    if (!confirm("Delete this conversation and all its branches from this browser?")) return;
    chat.abandon();
    await library.remove(chat.conversation.id).catch(() => {}); // without storage there is nothing to remove
    chat.switchTo(newConversation());
  };
  document.addEventListener("change", ({ target }) => {
    if (props.settings.some((name) => target.closest?.(`#setting-${name}`))) save();
  });
  return { save, draw, openSaved };
}
