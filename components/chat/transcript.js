// Draws the branch of a conversation that is shown. `actions` are `chat.js`'s.

import { button, formatNumber, make, onEnter, plural } from "../frame/dom.js";
import { WAITING } from "../frame/runs.js";
import { createHeatmap, shadeOf } from "../reading/heatmap.js";
import { createSpanMaker } from "../reading/tokens.js";
import { childrenOf, pathTo } from "./conversation.js";

const LIMITS = { length: "reached the length limit", context: "filled the model's context" };

export function createTranscript(root, props, actions) {
  let lastReply = null;
  let editing = null; // the turn whose question is being edited, and its editor, which outlasts a redraw
  let group = {};

  function drawTurn(conversation, index, lidOff) {
    const turn = conversation.turns[index];
    const question = make("div", { className: "question" });
    question.append(
      button("Edit", () => edit(conversation, index, turn.question), "link"),
      make("p", { className: "bubble", dir: "auto" }, turn.question),
    );
    if (editing?.turn === turn) question.replaceChildren(...editing.nodes);
    lastReply = createReply(conversation, index, lidOff);
    return make("article", { className: "turn" }, question, lastReply.node);
  }

  function edit(conversation, index, draft) {
    const editor = make("textarea", { className: "editor", value: draft, ariaLabel: "Edit your text", dir: "auto" });
    const cancel = () => {
      editing = null;
      actions.redraw();
    };
    const save = () => {
      if (actions.isBusy()) return;
      editing = null;
      actions.edit(index, editor.value);
    };
    onEnter(editor, save);
    const buttons = make("div", { className: "turn-actions" }, button("Cancel", cancel), button("Save", save));
    editing = { turn: conversation.turns[index], nodes: [editor, buttons] };
    actions.redraw();
    editor.focus();
  }

  function createReply(conversation, index, lidOff) {
    const turn = conversation.turns[index];
    const body = lidOff
      ? make("div", {
          className: "heatmap",
          tabIndex: 0,
          role: "group",
          ariaLabel: "Reply; arrow keys move between tokens",
        })
      : make("div", { className: "markdown", dir: "auto" });
    const shade = (span) => shadeOf(span.surprisal, props.scale_of_surprisal);
    const heatmap = lidOff && createHeatmap(body, shade, (span) => actions.inspect(index, span), group);
    const makeSpans = createSpanMaker();
    const facts = make("span");
    const prompt = make("pre", { className: "prompt", hidden: true });
    const showPrompt = () => Object.assign(prompt, { hidden: !prompt.hidden, textContent: turn.prompt });
    const extras = [
      button("Show the prompt", showPrompt, "link"),
      button("Open in Token surprise", () => actions.open(index, "Token surprise"), "link"),
      button("Open in Compare", () => actions.open(index, "Compare"), "link"),
    ];
    const retry = button("Retry", () => actions.retry(index), "link");
    const footer = make(
      "p",
      { className: "facts" },
      facts,
      drawVersions(conversation, index),
      retry,
      ...(lidOff ? extras : []),
    );
    let drawn = 0;

    function update() {
      if (heatmap) heatmap.append(makeSpans(turn.tokens.slice(drawn)));
      else body.innerHTML = turn.html; // `markdown.py` has escaped every tag that the model wrote
      drawn = turn.tokens.length;
      const parts = [
        drawn ? plural(drawn, "token") : WAITING[turn.state],
        turn.rate && `${formatNumber(turn.rate, 1)} tokens per second`,
        ["stopped", "failed"].includes(turn.state) && turn.state,
        turn.dropped && `without the oldest ${plural(turn.dropped, "message")}`,
        Object.hasOwn(LIMITS, turn.limit) && LIMITS[turn.limit],
        turn.model,
      ];
      facts.textContent = parts.filter(Boolean).join(" · ");
    }

    update();
    return { node: make("div", { className: "reply" }, body, footer, prompt), update };
  }

  function drawVersions(conversation, index) {
    const versions = childrenOf(conversation, conversation.turns[index].parent);
    if (versions.length === 1) return null;
    const at = versions.indexOf(index);
    const step = (sign, ariaLabel, to) =>
      Object.assign(
        button(sign, () => actions.show(to), "step"),
        { ariaLabel, disabled: to === undefined },
      );
    const steps = [step("‹", "Earlier version", versions[at - 1]), step("›", "Later version", versions[at + 1])];
    return make("span", { className: "versions" }, steps[0], `${at + 1} / ${versions.length}`, steps[1]);
  }

  function drawWelcome() {
    const openers = props.openers.map((opener) => button(opener, () => actions.send(opener)));
    return make(
      "div",
      { className: "welcome" },
      make("h2", {}, "Talk to the model"),
      make(
        "p",
        {},
        "It writes one token at a time, guessing at each step. Switch on “Look inside” to see its guesses, and steer them.",
      ),
      make("div", { className: "chips" }, ...openers, button("Put words in its mouth", actions.steeredExample)),
    );
  }

  return {
    draw(conversation, lidOff) {
      group = {};
      const turns = pathTo(conversation, conversation.shown).map((index) => drawTurn(conversation, index, lidOff));
      root.replaceChildren(...(turns.length ? turns : [drawWelcome()]));
    },
    /** Follow a growing reply, unless the visitor has scrolled up to read. */
    updateLastReply() {
      const atEnd = root.scrollHeight - root.scrollTop - root.clientHeight < 40;
      lastReply.update();
      if (atEnd) root.scrollTop = root.scrollHeight;
    },
    edit,
  };
}
