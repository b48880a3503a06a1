// The whole text's numbers, and its most surprising spans.

import { fill, make } from "../frame/dom.js";
import { formatBits, formatNumber, plural } from "../frame/format.js";
import { drawSpanButtons, drawStat, UNKNOWN_HELP } from "../heatmap/inspector.js";

const SPOT_COUNT = 6;
const CURVATURE_HELP = "Above 0, the text is likelier than the model's own samples. Not a verdict.";

/**
 * Return the span whose surprisal most exceeds its entropy: where the model was sure, and wrong. Surprisal alone would
 * often pick the first word.
 */
export function mostTelling(spans) {
  const excess = (span) => (span.scored ? span.surprisal - span.entropy : -Infinity);
  return spans.reduce((a, b) => (excess(b) > excess(a) ? b : a));
}

/** Draw a text's totals. Its most surprising spans are among those that the `heatmap` shows, which may be words. */
export function drawSummary(root, { method, summary, settings, conversation }, tokenSpans, heatmap) {
  const firstChoices = tokenSpans.flatMap((span) => span.tokens).filter((token) => token.rank === 1).length;
  const isKnown = tokenSpans.every((span) => !span.scored || span.rank || span.alternatives.length);
  const share =
    summary.scored_tokens && isKnown ? `${formatNumber((100 * firstChoices) / summary.scored_tokens)}%` : "–";
  const lacksEntropy = tokenSpans.some((span) => span.scored && span.entropy === null);
  const name = settings.masking ? "Pseudo-perplexity" : "Perplexity";
  const stats = [
    [name, formatNumber(summary.perplexity, 2), "Like picking each token among this many equal choices."],
    ["Bits per byte", formatNumber(summary.bits_per_byte, 3), "Surprise by text size; it compares across models."],
    ["First choice", share, "The share of tokens that were the model's top guess."],
    ["Total bits", formatNumber(summary.bits, 1), `All the surprisal of ${plural(summary.scored_tokens, "token")}.`],
  ];
  if (!settings.masking)
    stats.push(["Curvature", formatNumber(summary.curvature, 2), lacksEntropy ? UNKNOWN_HELP : CURVATURE_HELP]);
  const totals = make(
    "dl",
    stats.map((stat) => drawStat(...stat)),
  );
  const ranked = heatmap.spans.filter((span) => span.scored).sort((a, b) => b.surprisal - a.surprisal);
  const note = (span) => formatBits(span.surprisal, 1);
  const spots = drawSpanButtons("Most surprising", ranked.slice(0, SPOT_COUNT), note, heatmap);
  const templated =
    conversation &&
    make("details.template", [make("summary.help", "As the model read it"), make("pre", conversation.text)]);
  fill(root, [totals, spots, templated, make("p.help.method", method.join(" · "))]);
}
