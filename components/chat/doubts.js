// "Least sure at": the places in a reply where the model most nearly said something else.
// Each such place is a doubt: a token's `index`, and the runner-up's `id`, `text` and `continuation`.

import { forcedPositions, replyText } from "../chat/conversation.js";
import { countThinking } from "../chat/thinking.js";
import { button, help, make } from "../frame/dom.js";
import { ENDED } from "../frame/run_client.js";
import { createSpanMaker } from "../heatmap/tokens.js";
import { ask } from "../questions/channel.js";
import { wordsOf } from "../questions/leads.js";

const ABOUT = "A hint of where to check. Click one twice to go on with its other words.";
const NONE = "It never came close to saying something else.";
const WORD_END = /^[\p{L}\p{M}\p{N}'’-]{0,24}/u;
const WORD_START = /[\p{L}\p{M}\p{N}'’-]{0,24}$/u;
const statuses = new WeakMap(); // by turn: what to say while it has no `doubts`

/** Ask for a turn's `doubts`, leaving out its thinking and its forced tokens. `onChange` gets each state of the run. */
export function askForDoubts(turn, question, onChange) {
  const spans = createSpanMaker()(turn.tokens);
  const answerStart = spans[countThinking(spans, turn.prompt).count]?.first ?? turn.tokens.length;
  const forced = forcedPositions(turn);
  const given = [...turn.tokens.keys()].filter((position) => position < answerStart || forced.has(position));
  ask("doubts", { ...question, given }, (view) => {
    statuses.set(turn, ENDED.includes(view.state) ? view.message : "Looking for where it was least sure…");
    if (view.state === "done")
      turn.doubts = view.places.map(({ index, runner_up: { id, text, continuation } }) => ({
        index,
        id,
        text,
        continuation,
      }));
    onChange(view.state);
  });
}

/** Draw a button for each doubt, as "written or other", in whole words. `choose` gets the doubt that is clicked. */
export function drawDoubts(turn, chosen, choose) {
  if (!turn.doubts) return help(statuses.get(turn) ?? "Close this and open it to look again.");
  const whole = replyText(turn);
  const draw = (place) => {
    const before = replyText({ tokens: turn.tokens.slice(0, place.index) });
    const token = turn.tokens[place.index].text;
    // A token may be only part of a word, so add the letters before it and, in `rest`, those after it.
    const inItsWord = (words) => (words.match(WORD_END)[0] ? before.match(WORD_START)[0] : "") + words;
    const rest = token.match(WORD_START)[0] && whole.slice(before.length + token.length).match(WORD_END)[0];
    // A special token with nothing after it, such as <|im_end|>, would have ended the reply.
    const other = /^<.+>$/.test(place.text) && !place.continuation ? "(the end)" : inItsWord(wordsOf(place));
    const visible = (words) => words.replaceAll("\n", "↵").trim() || "a space";
    const label = [
      make("bdi.written", visible(inItsWord(token) + rest)),
      make("span.help", "or"),
      make("bdi.other", visible(other)),
    ];
    return button(label, () => choose(place), "chip doubt", { ariaPressed: place === chosen });
  };
  return [turn.doubts.map(draw), help(turn.doubts.length ? ABOUT : NONE)];
}
