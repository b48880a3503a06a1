// "Least sure at": the places in a reply where the model most nearly said something else.

import { button, help, make } from "../frame/dom.js";
import { ENDED } from "../frame/runs.js";
import { ask } from "../questions/asking.js";
import { roadOf } from "../questions/leads.js";
import { drawToken } from "../reading/inspector.js";
import { createSpanMaker } from "../reading/tokens.js";
import { givenIn } from "./conversation.js";
import { countThinking } from "./thinking.js";

const ABOUT = "A hint of where to check. Click to select, and again to branch.";
const statuses = new WeakMap(); // by turn: what to say while it has no `doubts`

/** Gives the turn its `doubts`, and calls `changed` after each step. */
export function findDoubts(turn, asked, changed) {
  const spans = createSpanMaker()(turn.tokens);
  const answer = spans[countThinking(spans, turn.prompt).count]?.first ?? turn.tokens.length;
  const own = givenIn(turn);
  const given = [...turn.tokens.keys()].filter((n) => n < answer || own.has(n));
  ask("doubts", { ...asked, given }, (view) => {
    statuses.set(turn, ENDED.includes(view.state) ? view.message : "Looking for where it was least sure…");
    if (view.state === "done")
      turn.doubts = view.places.map(({ index, runner_up: { id, text, continuation } }) => ({
        index,
        id,
        text,
        continuation,
      }));
    changed(view.state);
  });
}

/** `choose` gets the place that is clicked, and `look` asks for the places. */
export function drawDoubts(turn, chosen, choose, look) {
  if (!ENDED.includes(turn.state) || !turn.tokens.some(({ text }) => text)) return null;
  const status = statuses.get(turn);
  if (!turn.doubts)
    return [status && help(status), !status?.endsWith("…") && button("Where was it least sure?", look, "link")];
  const draw = (place) => {
    const other = [drawToken(place.text), make("span.lead", roadOf(place))];
    const label = [drawToken(turn.tokens[place.index].text), make("span.help", "or"), make("span.other", other)];
    return button(label, () => choose(place), "chip doubt", { ariaPressed: place === chosen });
  };
  return turn.doubts.length > 0 && [make("span.chips-title", "Least sure at"), turn.doubts.map(draw), help(ABOUT)];
}
