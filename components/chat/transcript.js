// Draws the branch of a conversation that is shown. `actions` are `chat.js`'s.

import { button, fill, make, onEnter } from "../frame/dom.js";
import { plural } from "../frame/format.js";
import { createHeatmap, shadeOf } from "../reading/heatmap.js";
import { createSpanMaker } from "../reading/tokens.js";
import { givenIn, pathTo } from "./conversation.js";
import { createFacts } from "./facts.js";
import { countThinking } from "./thinking.js";
import { drawWelcome } from "./welcome.js";

const AUTO = { dir: "auto" };
const HEATMAP = { tabIndex: 0, role: "group", ariaLabel: "Reply; arrow keys move between tokens" };

export function createTranscript(root, props, actions) {
  const replies = new Map(); // those on screen, by their turn
  let editing = null; // the turn whose question is being edited, and its editor, which outlasts a redraw
  let group = {};

  function drawTurn(conversation, index, lidOff) {
    const turn = conversation.turns[index];
    const editButton = button("Edit", () => edit(conversation, index, turn), "link");
    const question = editing?.turn === turn ? editing.nodes : [editButton, make("p.bubble", turn.question, AUTO)];
    replies.set(turn, createReply(conversation, index, lidOff));
    return make("article.turn", [make("div.question", question), replies.get(turn).node]);
  }

  function edit(conversation, index, draft) {
    const editor = make("textarea.editor", [], { value: draft.question, ariaLabel: "Edit your text", ...AUTO });
    const words = make("input", [], {
      type: "text",
      value: draft.first_words ?? "",
      ariaLabel: "Edit the first words",
      ...AUTO,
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

  function createReply(conversation, index, lidOff) {
    const turn = conversation.turns[index];
    const body = createBody(turn, lidOff, (span, heatmap) => actions.inspect(index, span, heatmap));
    const select = (position) => {
      const spans = body.heatmap?.spans ?? [];
      body.heatmap?.pin(spans.find((span) => span.first + span.tokens.length > position));
    };
    const facts = createFacts(conversation, index, actions, select);

    function update() {
      body.update();
      facts.update();
    }

    update();
    return { node: make("div.reply", [body.nodes, facts.node]), update, facts, heatmap: body.heatmap };
  }

  /** Thinking is folded away, and always coloured. The answer is coloured only with the lid off. */
  function createBody(turn, lidOff, inspect) {
    const createText = () => {
      const node = make("div.heatmap", [], HEATMAP);
      const shade = (span) => shadeOf(span.probability, props.scale_of_reply);
      const heatmap = createHeatmap(node, shade, (span) => inspect(span, heatmap), group);
      return { node, heatmap };
    };
    const [thinking, answer] = [createText(), lidOff ? createText() : { node: make("div.markdown", [], AUTO) }];
    const [title, fold, spans, makeSpans] = [make("summary"), make("details.thinking"), [], createSpanMaker()];
    let [drawn, html] = [0, null];

    function update() {
      for (const span of makeSpans(turn.tokens.slice(drawn))) spans.push(span);
      drawn = turn.tokens.length;
      const { count, isOver } = countThinking(spans, turn.prompt);
      if (count && !fold.hasChildNodes()) {
        fill(fold, [title, thinking.node]);
        answer.heatmap?.clear(); // its opening tag may have come in several pieces
      }
      title.textContent = `Thinking · ${plural(count, "token")}`;
      [fold.hidden, answer.node.hidden] = [!count, !isOver];
      thinking.heatmap.append(spans.slice(thinking.heatmap.spans.length, count));
      if (lidOff) answer.heatmap.append(spans.slice(count + answer.heatmap.spans.length));
      else if (turn.html === null)
        fill(
          answer.node,
          make(
            "p.unrendered",
            spans.slice(count).map(({ text }) => text),
          ),
        );
      else if (html !== turn.html) answer.node.innerHTML = html = turn.html; // `markdown.py` has escaped the model's tags
      const given = givenIn(turn);
      for (const span of spans) if (given.has(span.position)) span.node?.classList.add("given");
    }

    return { nodes: [fold, answer.node], heatmap: answer.heatmap, update };
  }

  function onPin(span, heatmap) {
    actions.onPin(span, heatmap);
    for (const { facts } of replies.values()) facts.forgetChoice();
  }

  return {
    draw(conversation, lidOff) {
      group = { onPin, onClick: actions.onClick };
      replies.clear();
      const turns = pathTo(conversation, conversation.shown).map((index) => drawTurn(conversation, index, lidOff));
      fill(root, turns.length ? turns : drawWelcome(props, actions));
    },
    /** Follow a growing reply, unless the visitor has scrolled up to read. */
    update(turn) {
      const atEnd = root.scrollHeight - root.scrollTop - root.clientHeight < 40;
      replies.get(turn)?.update();
      if (atEnd) root.scrollTop = root.scrollHeight;
    },
    edit,
    focus: (turn) => (replies.get(turn)?.heatmap ?? root).focus(),
    /** What is in the open editor, if there is one on screen. */
    get edited() {
      return replies.has(editing?.turn) ? editing.typed() : null;
    },
  };
}
