// Signing out, which leaves nothing of the visitor's for whoever uses the browser next.

import { chatStore } from "../chat/chat_store.js";
import { plural } from "../frame/format.js";
import { forgetDrafts } from "../frame/session_storage.js";
import { forgetResults } from "../frame/stored_views.js";

/** Show the Sign out button, if the visitor is signed in. It first asks what to do with any saved chats. */
export function offerSigningOut(part) {
  const { root, username } = window.gradio_config;
  if (typeof username !== "string") return;
  const otherTabs = new BroadcastChannel("token-surprise sign-out");
  const question = part("saved-chats-question");

  async function forget() {
    forgetDrafts();
    await forgetResults();
  }

  async function signOut() {
    await forget();
    // If this fails, the address below tries again, and the browser says what is wrong.
    await fetch(`${root}/logout`, { redirect: "manual" }).catch(() => {});
    otherTabs.postMessage("signed out");
    location.replace(`${root}/logout`);
  }

  otherTabs.onmessage = async () => {
    await forget();
    location.replace(`${root}/`);
  };
  part("sign-out").hidden = false;
  part("sign-out").onclick = async () => {
    const chats = await chatStore.list().catch(() => []);
    if (!chats.length) return signOut();
    part("chat-count").textContent = plural(chats.length, "saved chat");
    question.showModal();
  };
  part("delete-chats").onclick = () => chatStore.clear().then(signOut);
  part("keep-chats").onclick = signOut;
  part("stay").onclick = () => question.close();
}
