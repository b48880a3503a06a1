// Draws the branch of a conversation that is shown. `actions` come from `chat/chat.js`.

import { forcedPositions, pathTo } from "../chat/conversation.js";
import { createReplyFooter } from "../chat/reply_footer.js";
import { countThinking } from "../chat/thinking.js";
import { drawWelcome } from "../chat/welcome.js";
import { button, fill, make, onEnter } from "../frame/dom.js";
import { plural } from "../frame/format.js";
import { createHeatmap, shadeOf } from "../heatmap/heatmap.js";
import { createSpanMaker } from "../heatmap/tokens.js";

const NEAR_THE_END_PX = 40;
const AUTO_DIRECTION = { dir: "auto" };
const HEATMAP = { tabIndex: 0, role: "group", ariaLabel: "Reply; arrow keys move between tokens" };

export function createTranscript(root, props, actions) {
  const replies = new Map(); // those on screen, by their turn
  let editing = null; // the turn whose question is being edited, and its editor, which outlasts a redraw
  let group = {}; // shared by the replies' heatmaps, so that only one of them has a selection

  function drawTurn(conversation, index, looksInside) {
    const turn = conversation.turns[index];
    const editButton = button("Edit", () => edit(conversation, index, turn), "link");
    const question =
      editing?.turn === turn ? editing.nodes : [editButton, make("p.bubble", turn.question, AUTO_DIRECTION)];
    replies.set(turn, createReply(conversation, index, looksInside));
    return make("article.turn", [make("div.question", question), replies.get(turn).node]);
  }

  /** Open the editor in place of a turn's question, filled from `draft`. */
  function edit(conversation, index, draft) {
    const editor = make("textarea.editor", [], {
      value: draft.question,
      ariaLabel: "Edit your text",
      ...AUTO_DIRECTION,
    });
    const words = make("input", [], {
      type: "text",
      value: draft.first_words ?? "",
      ariaLabel: "Edit the first words",
      ...AUTO_DIRECTION,
    });
    const beginning =
      draft.first_words && make("label.beginning", [make("span.help", "First words of the reply"), words]);
    const cancel = () => {
      editing = null;
      actions.redraw();
    };
    const save = () => {
      if (actions.isBusy()) return;
      editing = null;
      actions.edit(index, { question: editor.value, first_words: words.value });
    };
    for (const box of [editor, words]) onEnter(box, save);
    const buttons = make("div.turn-actions", [button("Cancel", cancel), button("Save", save)]);
    const typed = () => ({ index, question: editor.value, first_words: words.value });
    editing = { turn: conversation.turns[index], nodes: [editor, beginning, buttons], typed };
    actions.redraw();
    editor.focus();
  }

  /** Create a reply's text and footer. The returned `update` draws what the turn has gained since. */
  function createReply(conversation, index, looksInside) {
    const turn = conversation.turns[index];
    const body = createBody(turn, looksInside, (span, heatmap) => actions.inspect(index, span, heatmap));
    const select = (position) => {
      const spans = body.heatmap?.spans ?? [];
      body.heatmap?.pin(spans.find((span) => span.first + span.tokens.length > position));
    };
    const footer = createReplyFooter(conversation, index, actions, select);

    function update() {
      body.update();
      footer.update();
    }

    update();
    return { node: make("div.reply", [body.nodes, footer.node]), update, footer, heatmap: body.heatmap };
  }

  /** Create a reply's text. Thinking is folded away, and always coloured. The answer is coloured with Look inside. */
  function createBody(turn, looksInside, inspect) {
    const createText = () => {
      const node = make("div.heatmap", [], HEATMAP);
      const shade = (span) => shadeOf(span.probability, props.probability_colour_scale);
      const heatmap = createHeatmap(node, shade, (span) => inspect(span, heatmap), group);
      return { node, heatmap };
    };
    const thinking = createText();
    const answer = looksInside ? createText() : { node: make("div.markdown", [], AUTO_DIRECTION) };
    const title = make("summary");
    const fold = make("details.thinking");
    const spans = [];
    const makeSpans = createSpanMaker();
    let drawnCount = 0;
    let html = null;

    function update() {
      for (const span of makeSpans(turn.tokens.slice(drawnCount))) spans.push(span);
      drawnCount = turn.tokens.length;
      const { count, isOver } = countThinking(spans, turn.prompt);
      if (count && !fold.hasChildNodes()) {
        fill(fold, [title, thinking.node]);
        answer.heatmap?.clear(); // its opening tag may have come in several pieces
      }
      title.textContent = `Thinking · ${plural(count, "token")}`;
      fold.hidden = !count;
      answer.node.hidden = !isOver;
      thinking.heatmap.append(spans.slice(thinking.heatmap.spans.length, count));
      if (looksInside) answer.heatmap.append(spans.slice(count + answer.heatmap.spans.length));
      else drawRendered(spans.slice(count));
      const forced = forcedPositions(turn);
      for (const span of spans) if (forced.has(span.position)) span.node?.classList.add("given");
    }

    /** Draw the answer as rendered Markdown, or as plain text if the server has rendered none. */
    function drawRendered(answerSpans) {
      if (turn.html === null) {
        const texts = answerSpans.map(({ text }) => text);
        fill(answer.node, make("p.unrendered", texts));
      } else if (html !== turn.html) {
        html = turn.html;
        answer.node.innerHTML = html; // `chat/markdown.py` has escaped the model's tags
      }
    }

    return { nodes: [fold, answer.node], heatmap: answer.heatmap, update };
  }

  function onPin(span, heatmap) {
    actions.onPin(span, heatmap);
    for (const { footer } of replies.values()) footer.forgetChoice();
  }

  return {
    draw(conversation, looksInside) {
      group = { onPin, onClick: actions.onClick };
      replies.clear();
      const turns = pathTo(conversation, conversation.shown).map((index) => drawTurn(conversation, index, looksInside));
      fill(root, turns.length ? turns : drawWelcome(props, actions));
    },
    /** Draw a turn's new tokens, and scroll to the end, unless the visitor has scrolled up to read. */
    update(turn) {
      const atEnd = root.scrollHeight - root.scrollTop - root.clientHeight < NEAR_THE_END_PX;
      replies.get(turn)?.update();
      if (atEnd) root.scrollTop = root.scrollHeight;
    },
    /** Scroll the page to the transcript. On a phone, one can send while it lies above the screen. */
    reveal() {
      root.scrollIntoView({ block: "nearest" });
    },
    scrollToEnd() {
      root.scrollTop = root.scrollHeight;
    },
    edit,
    focus: (turn) => (replies.get(turn)?.heatmap ?? root).focus(),
    /** What is in the open editor, if there is one on screen. */
    get edited() {
      return replies.has(editing?.turn) ? editing.typed() : null;
    },
  };
}
