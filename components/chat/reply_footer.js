// The line of facts and links under a reply, and its two folding sections: "Least sure at" and "More".

import { childrenOf, forcedPositions, replyText } from "../chat/conversation.js";
import { drawDoubts } from "../chat/doubts.js";
import { button, fill, make } from "../frame/dom.js";
import { formatNumber, joinPresent, plural, shortName } from "../frame/format.js";
import { ENDED, WAITING } from "../frame/run_client.js";

const LIMITS = { length: "reached the length limit", context: "filled the model's context" };
const ENDINGS = { stopped: "stopped", failed: "failed", cut: "cut off" };
const openFolds = new WeakMap(); // each turn's open sections, by label, so that they outlast a redraw

/** Create a reply's footer. `select` selects the token at a position. `actions` come from `chat/chat.js`. */
export function createReplyFooter(conversation, index, actions, select) {
  const turn = conversation.turns[index];
  if (!openFolds.has(turn)) openFolds.set(turn, new Set());
  const openLabels = openFolds.get(turn);
  const line = make("span.line");
  const details = make("span");
  const doubts = make("div.chips.doubts");
  const prompt = make("pre.prompt", [], { hidden: true });
  const more = make("div.more", [
    details,
    button("Show the prompt", togglePrompt, "link"),
    button("Open in Token surprise", () => actions.open(index, "Token surprise"), "link"),
    button("Open in Compare", () => actions.open(index, "Compare"), "link"),
    prompt,
  ]);
  const doubtsButton = drawFold("Least sure at", doubts, () => turn.doubts || actions.findDoubts(index));
  const retry = button("Retry", () => actions.retry(index), "link");
  const firstLine = make("p.quiet-line", [
    line,
    drawVersions(conversation, index, actions),
    doubtsButton,
    retry,
    drawFold("More", more),
  ]);
  let chosen = null; // the doubt that has been clicked once

  /** Draw a button that shows and hides `body`. */
  function drawFold(label, body, onOpen) {
    const draw = () => {
      toggle.ariaExpanded = openLabels.has(label);
      body.hidden = !openLabels.has(label);
    };
    const onclick = () => {
      if (openLabels.has(label)) openLabels.delete(label);
      else openLabels.add(label);
      draw();
      if (body.hidden) return;
      onOpen?.();
      body.scrollIntoView({ block: "nearest" });
    };
    const toggle = button(label, onclick, "link");
    draw();
    return toggle;
  }

  function togglePrompt() {
    Object.assign(prompt, { hidden: !prompt.hidden, textContent: turn.prompt }).scrollIntoView({ block: "nearest" });
  }

  /** Select a doubt's token on the first click. On the second, write the reply again with the runner-up there. */
  function choose(place) {
    if (place === chosen) return actions.pick(index, place.index, place);
    select(place.index);
    chosen = place;
    update();
  }

  /** Fill in the footer's texts from the turn, which may still be growing. */
  function update() {
    const count = turn.tokens.length;
    const ending = [
      Object.hasOwn(ENDINGS, turn.state) && ENDINGS[turn.state],
      Object.hasOwn(LIMITS, turn.limit) && LIMITS[turn.limit],
    ];
    line.textContent = joinPresent(
      [...ending, count ? plural(count, "token") : WAITING[turn.state], shortName(turn.model)],
      " · ",
    );
    const isBegun = turn.first_words && replyText(turn).trimStart().startsWith(turn.first_words.trim());
    const parts = [
      turn.model,
      turn.rate && `${formatNumber(turn.rate, 1)} tokens per second`,
      isBegun && `begun with your “${turn.first_words}”`,
      forcedPositions(turn).size > 0 && "with Look inside, the tokens that you chose are underlined",
      turn.dropped && `without the oldest ${plural(turn.dropped, "message")}`,
    ];
    details.textContent = joinPresent(parts, " · ");
    doubtsButton.hidden = !ENDED.includes(turn.state) || !turn.tokens.some(({ text }) => text);
    if (!doubtsButton.hidden) fill(doubts, drawDoubts(turn, chosen, choose));
  }

  return {
    node: make("div.facts", [firstLine, doubts, more]),
    update,
    forgetChoice() {
      if (!chosen) return;
      chosen = null;
      update();
    },
  };
}

/** Draw the arrows between a turn's versions, if it has several. */
function drawVersions(conversation, index, actions) {
  const versions = childrenOf(conversation, conversation.turns[index].parent);
  if (versions.length === 1) return null;
  const position = versions.indexOf(index);
  const step = (sign, ariaLabel, to) =>
    button(sign, () => actions.show(to), "step", { ariaLabel, disabled: to === undefined });
  const steps = [
    step("‹", "Earlier version", versions[position - 1]),
    step("›", "Later version", versions[position + 1]),
  ];
  return make("span.versions", [steps[0], `${position + 1} / ${versions.length}`, steps[1]]);
}
