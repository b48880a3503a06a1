// The Chat tab: puts its parts together, and keeps the conversation that is open.

import { linkChat } from "../chat/chat_link.js";
import { chatStore } from "../chat/chat_store.js";
import { newConversation, newestLeaf, scorableReply } from "../chat/conversation.js";
import { createHistoryMenu } from "../chat/history_menu.js";
import { createNotices } from "../chat/notices.js";
import { replaceSystemPrompt } from "../chat/presets.js";
import { keepChatOverReload } from "../chat/reload.js";
import { createReplyInspector } from "../chat/reply_inspector.js";
import { createReplyWriter } from "../chat/reply_writer.js";
import { createTranscript } from "../chat/transcript.js";
import { createTurnActions } from "../chat/turn_actions.js";
import { chooseModel, chosenModel } from "../frame/chosen_model.js";
import { onEnter, partsOf } from "../frame/dom.js";
import { fillSettings, whenPresent } from "../frame/inputs.js";
import { ENDED } from "../frame/run_client.js";
import { openInTab } from "../frame/tabs.js";
import { drawLegend } from "../heatmap/legend.js";

export function mount(widget) {
  const { element, props } = widget;
  const part = partsOf(element);
  const box = part("message");
  const legend = part("legend"); // found before the welcome draws a legend of its own
  drawLegend(legend, props.probability_colour_scale);

  // The tab's parts reach the open conversation, and one another, through this object.
  const chat = { conversation: newConversation(), switchTo, redraw, drawControls };
  chat.notices = createNotices(part("notice"), chat);
  chat.history = createHistoryMenu(part, widget, chat);
  chat.writer = createReplyWriter(widget, chat);
  chat.actions = createTurnActions(part, props, chat);
  const inspector = createReplyInspector(part, props, chat);
  chat.transcript = createTranscript(part("transcript"), props, {
    ...chat.actions,
    ...inspector,
    redraw,
    isBusy: chat.writer.isBusy,
    show: showVersion,
    open: (index, tab) => openInTab(tab, scorableReply(chat.conversation, index)),
  });

  /** Show the newest branch that goes through the turn at `index`. */
  function showVersion(index) {
    chat.conversation.shown = newestLeaf(chat.conversation, index);
    chat.notices.describeShownTurn();
    redraw();
    chatStore.saveViewState(chat.conversation);
  }

  function redraw() {
    // "Look inside" colours replies by token and shows the inspector.
    const looksInside = part("look-inside").checked;
    chat.transcript.draw(chat.conversation, looksInside);
    inspector.reset();
    part("inspector").hidden = !looksInside;
    legend.hidden = !looksInside || !chat.conversation.turns.length;
    part("first-words").hidden = !looksInside && !part("first-words").value;
    drawControls();
  }

  /** Enable or disable the buttons, by whether a reply is being written and whether there is a turn. */
  function drawControls() {
    const isBusy = chat.writer.isBusy();
    part("chat").classList.toggle("busy", isBusy);
    part("transcript").ariaBusy = isBusy;
    part("send").disabled = isBusy;
    part("stop").disabled = !chat.writer.runs.busy;
    for (const name of ["clear", "download", "delete"]) part(name).disabled = !chat.conversation.turns.length;
  }

  /** Open the conversation `next`, with its settings and its model. The one that was open stays saved. */
  async function switchTo(next) {
    chat.writer.leave();
    chat.conversation = next;
    // A turn that was saved in mid-reply was cut off.
    for (const turn of next.turns) if (!ENDED.includes(turn.state)) turn.state = "cut";
    const { system_prompt, ...sliders } = next.settings;
    // Older chats hold sliders but not these two penalties, and so were written with both at 0.
    const penalties = "temperature" in sliders ? { presence_penalty: 0, frequency_penalty: 0 } : {};
    fillSettings("setting", { ...penalties, ...sliders }, props.settings);
    const model = next.turns[next.shown]?.model;
    if (model) chooseModel(model);
    const isMissing = model && model !== chosenModel();
    if (isMissing) chat.notices.say(`This server does not offer ${model}, so ${chosenModel()} will go on.`);
    else chat.notices.describeShownTurn();
    redraw();
    chat.transcript.scrollToEnd();
    chat.history.draw();
    if (system_prompt !== undefined) await replaceSystemPrompt(system_prompt);
  }

  onEnter(box, chat.actions.sendDraft);
  part("composer").onsubmit = (event) => {
    event.preventDefault();
    chat.actions.sendDraft();
    box.focus();
  };
  part("stop").onclick = () => {
    chat.writer.runs.stop();
    box.focus();
  };
  part("clear").onclick = () => {
    switchTo(newConversation());
    box.focus();
  };
  part("look-inside").onchange = redraw;

  const resume = keepChatOverReload(part, props, chat);
  const links = linkChat(part, props, chat);
  redraw();
  whenPresent(props.settings.map((name) => `setting-${name}`))
    .then(resume)
    .finally(links.follow);
}
