// What an empty chat shows: a stored example of the colours, and ways to begin.

import { button, fill, help, make } from "../frame/dom.js";
import { formatChance } from "../frame/format.js";
import { createHeatmap, shadeOf } from "../heatmap/heatmap.js";
import { drawLegend } from "../heatmap/legend.js";
import { mostTelling } from "../heatmap/summary.js";
import { createSpanMaker, unpackTokens } from "../heatmap/tokens.js";

const IDEA = "A model guesses each next word. The worse its guess, the redder the word.";
const INVITATION = "Now talk to it. Switch on “Look inside” to see the guesses behind its replies.";

export function drawWelcome({ example, surprisal_colour_scale: scale, openers }, actions) {
  const text = make("div.heatmap", [], { tabIndex: 0, role: "group", ariaLabel: "Example; arrow keys move in it" });
  const verdict = make("p.verdict");
  const legend = make("div.legend");
  const heatmap = createHeatmap(
    text,
    (span) => shadeOf(span.surprisal, scale),
    (span) => fill(verdict, describe(span)),
  );
  heatmap.append(createSpanMaker()(unpackTokens(example.tokens)));
  heatmap.pin(mostTelling(heatmap.spans));
  drawLegend(legend, scale);
  const origin = help(`A stored example: the end of a letter, as ${example.model} read it.`);
  const starts = openers.map((opener) => button(opener, () => actions.send(opener)));
  return make("div.welcome", [
    make("h2", "See what the model expected"),
    make("p", IDEA),
    make("div.stored.card", [text, verdict, legend, origin]),
    make("p", INVITATION),
    make("div.chips", [starts, button("Put words in its mouth", actions.steeredExample)]),
  ]);
}

/** Say what the model expected in a span's place. */
function describe({ text, rank, probability, alternatives: [top] }) {
  const named = (word, chance) => [make("strong", `“${word.trim()}”`), ` (${formatChance(chance)})`];
  if (rank === 1) return ["It expected ", named(text, probability), ", and was right."];
  return ["It expected ", named(top.text, Math.exp(top.logprob)), ", but read ", named(text, probability), "."];
}
