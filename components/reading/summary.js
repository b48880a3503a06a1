// The whole text's figures, and its most surprising spots.

import { formatNumber, make, plural } from "../frame/dom.js";
import { drawFigure, drawSpot, UNKNOWN_HELP } from "./inspector.js";

const SPOT_COUNT = 6;

function mostSurprising(spans) {
  return spans
    .filter((span) => span.scored)
    .sort((a, b) => b.surprisal - a.surprisal)
    .slice(0, SPOT_COUNT);
}

/** Where the model was surest and most wrong. A first word is surprising, but teaches nothing. */
export function mostTelling(spans) {
  const excess = (span) => (span.scored ? span.surprisal - span.entropy : -Infinity);
  return spans.reduce((a, b) => (excess(b) > excess(a) ? b : a));
}

/** `spans` are the tokens' or the words', whichever are shown. */
export function drawSummary(root, { method, summary }, tokenSpans, spans, onPick) {
  const firstChoices = tokenSpans.flatMap((span) => span.tokens).filter((token) => token.rank === 1).length;
  const share = summary.scored_tokens ? `${formatNumber((100 * firstChoices) / summary.scored_tokens)}%` : "–";
  const figures = [
    ["Perplexity", formatNumber(summary.perplexity, 2), "Like picking each token among this many equal choices."],
    ["Bits per byte", formatNumber(summary.bits_per_byte, 3), "Surprise by text size; it compares across models."],
    ["First choice", share, "The share of tokens that were the model's top guess."],
    ["Total bits", formatNumber(summary.bits, 1), `All the surprisal of ${plural(summary.scored_tokens, "token")}.`],
    [
      "Curvature",
      formatNumber(summary.curvature, 2),
      tokenSpans.some((span) => span.scored && span.entropy === null)
        ? UNKNOWN_HELP
        : "Above 0, it beats the model's own samples. Not a verdict.",
    ],
  ];
  const spots = mostSurprising(spans).map((span) =>
    drawSpot(span, `${formatNumber(span.surprisal, 1)} bits`, () => onPick(span)),
  );
  root.replaceChildren(
    make("dl", {}, ...figures.map((figure) => drawFigure(...figure))),
    make("div", { className: "chips spots" }, make("span", { className: "chips-title" }, "Most surprising"), ...spots),
    make("p", { className: "help method" }, method.join(" · ")),
  );
}
