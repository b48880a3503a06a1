// Draws the branch of a conversation that is shown. `actions` are `chat.js`'s.

import { button, fill, make, onEnter } from "../frame/dom.js";
import { formatNumber, joined, plural } from "../frame/format.js";
import { WAITING } from "../frame/runs.js";
import { createHeatmap, shadeOf } from "../reading/heatmap.js";
import { createSpanMaker } from "../reading/tokens.js";
import { childrenOf, givenIn, pathTo, replyText } from "./conversation.js";
import { drawDoubts } from "./doubts.js";
import { countThinking } from "./thinking.js";
import { drawWelcome } from "./welcome.js";

const AUTO = { dir: "auto" };
const HEATMAP = { tabIndex: 0, role: "group", ariaLabel: "Reply; arrow keys move between tokens" };
const LIMITS = { length: "reached the length limit", context: "filled the model's context" };
const ENDINGS = { stopped: "stopped", failed: "failed", cut: "cut off" };

export function createTranscript(root, props, actions) {
  const replies = new Map(); // those on screen, by their turn
  let chosenDoubt = null;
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
    editing = { turn: conversation.turns[index], nodes: [editor, beginning, buttons] };
    actions.redraw();
    editor.focus();
  }

  function createReply(conversation, index, lidOff) {
    const turn = conversation.turns[index];
    const body = createBody(turn, lidOff, (span, heatmap) => actions.inspect(index, span, heatmap));
    const facts = make("span");
    const prompt = make("pre.prompt", [], { hidden: true });
    const doubts = make("div.chips.doubts");
    const showPrompt = () =>
      Object.assign(prompt, { hidden: !prompt.hidden, textContent: turn.prompt }).scrollIntoView({ block: "nearest" });
    const extras = [
      button("Show the prompt", showPrompt, "link"),
      button("Open in Token surprise", () => actions.open(index, "Token surprise"), "link"),
      button("Open in Compare", () => actions.open(index, "Compare"), "link"),
    ];
    const retry = button("Retry", () => actions.retry(index), "link");
    const footer = make("p.facts", [facts, drawVersions(conversation, index), retry, lidOff && extras]);

    function update() {
      body.update();
      const drawn = turn.tokens.length;
      const parts = [
        drawn ? plural(drawn, "token") : WAITING[turn.state],
        turn.rate && `${formatNumber(turn.rate, 1)} tokens per second`,
        Object.hasOwn(ENDINGS, turn.state) && ENDINGS[turn.state],
        turn.first_words &&
          replyText(turn).trimStart().startsWith(turn.first_words.trim()) &&
          `begun with your “${turn.first_words}”`,
        lidOff && givenIn(turn).size > 0 && "underlined tokens are yours",
        turn.dropped && `without the oldest ${plural(turn.dropped, "message")}`,
        Object.hasOwn(LIMITS, turn.limit) && LIMITS[turn.limit],
        turn.model,
      ];
      facts.textContent = joined(parts, " · ");
      updateDoubts();
    }

    function updateDoubts() {
      fill(
        doubts,
        drawDoubts(turn, chosenDoubt, choose, () => actions.findDoubts(index)),
      );
    }

    function choose(place) {
      if (place === chosenDoubt) return actions.steer(turn, place.index, place.id);
      if (!lidOff) actions.lookInside();
      replies.get(turn).select(place);
    }

    function select(place) {
      const { heatmap } = body;
      heatmap.pin(
        heatmap.spans.find((span) => span.first + span.tokens.length > place.index),
        true,
      );
      chosenDoubt = place;
      updateDoubts();
    }

    update();
    return { node: make("div.reply", [body.nodes, doubts, footer, prompt]), update, updateDoubts, select };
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
      else if (html !== turn.html) answer.node.innerHTML = html = turn.html; // `markdown.py` has escaped the model's tags
      const given = givenIn(turn);
      for (const span of spans) if (given.has(span.position)) span.node?.classList.add("given");
    }

    return { nodes: [fold, answer.node], heatmap: answer.heatmap, update };
  }

  function drawVersions(conversation, index) {
    const versions = childrenOf(conversation, conversation.turns[index].parent);
    if (versions.length === 1) return null;
    const at = versions.indexOf(index);
    const step = (sign, ariaLabel, to) =>
      button(sign, () => actions.show(to), "step", { ariaLabel, disabled: to === undefined });
    const steps = [step("‹", "Earlier version", versions[at - 1]), step("›", "Later version", versions[at + 1])];
    return make("span.versions", [steps[0], `${at + 1} / ${versions.length}`, steps[1]]);
  }

  function onPin(span, heatmap) {
    actions.onPin(span, heatmap);
    if (!chosenDoubt) return;
    chosenDoubt = null;
    for (const reply of replies.values()) reply.updateDoubts();
  }

  return {
    draw(conversation, lidOff) {
      [group, chosenDoubt] = [{ onPin, onClick: actions.onClick }, null];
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
  };
}
