// Draws two scorings of a text: a heatmap of their difference, an inspector, and their totals.
// The two scorings are the sides A and B. A colouring is the measure that colours the text: "kl" or "change".

import { drawRadios, fill, help, make, partsOf } from "../frame/dom.js";
import {
  chanceOf,
  formatBits,
  formatChance,
  formatChange,
  formatNumber,
  joinPresent,
  plural,
} from "../frame/format.js";
import { createHeatmap, shadeOf } from "../heatmap/heatmap.js";
import { drawGuesses, drawSpanButtons, drawStat, drawToken } from "../heatmap/inspector.js";
import { drawLegend } from "../heatmap/legend.js";
import { tokenAt, unpack, unpackTokens } from "../heatmap/tokens.js";
import { createChart, linkedTo } from "../plots/chart.js";

const MOVER_COUNT = 6;
const NO_NUMBER = "This reading has no number for it.";
const formatNats = (kl) => (kl === null ? "not known" : `${formatNumber(kl, kl < 0.1 ? 4 : 3)} nats`);

export function createComparison(root, scales) {
  const part = partsOf(root);
  let view = null;
  let sides = [];
  let wanted = null; // the colouring that the visitor chose, if any
  let scale = scales.change;
  const heatmap = createHeatmap(part("heatmap"), (span) => shadeOf(span[scale.key], scale), drawSpan);
  const chart = createChart("along", linkedTo(heatmap));
  const markInChart = (span) => chart.mark(span && span[scale.key] !== null && [span.first + 1, span[scale.key]]);
  fill(part("charts"), chart.node);

  /** Draw all that depends on the colouring. By default, two models are coloured by KL, and two contexts by change. */
  function drawColours() {
    const hasKl = !view || view.divergence;
    const usual = view?.has_two_models ? "kl" : "change";
    scale = hasKl ? scales[wanted ?? usual] : scales.change;
    part("colourings").querySelector("[value=kl]").disabled = !hasKl;
    part("colourings").querySelector(`[value=${scale.key}]`).checked = true;
    drawLegend(part("legend"), { ...scale, help: joinPresent([scale.help, view?.why_no_kl && `${view.why_no_kl}.`]) });
    if (!view) return;
    heatmap.recolour();
    const size = (span) => Math.abs(span[scale.key]);
    const known = heatmap.spans.filter((span) => span[scale.key] !== null);
    const movers = known.toSorted((x, y) => size(y) - size(x)).slice(0, MOVER_COUNT);
    const note = (span) => (scale.key === "kl" ? formatNats(span.kl) : formatChange(span.change, 1));
    chart.draw(JSON.parse(view.figures)[scale.key]);
    heatmap.suggest(movers[0]);
    markInChart(heatmap.shown);
    fill(part("totals"), [
      make("dl", scale.key === "kl" ? drawDivergence(view.divergence) : drawBits(...view.summaries, view.change)),
      drawSpanButtons("Moved most", movers, note, heatmap),
      scale.key === "kl" && view.passages.length > 1 && drawPassages(),
      view.origins.map((origin) => make("p.help.method", origin)),
    ]);
  }

  /** Draw the passages with the highest mean KL as links. Each selects its token with the highest KL. */
  function drawPassages() {
    const drawLink = ({ text, start, end, mean_kl }) => {
      const passageSpans = heatmap.spans.filter((span) => start <= span.start && span.start < end);
      const onclick = () => heatmap.pin(passageSpans.toSorted((x, y) => y.kl - x.kl)[0], { reveal: true });
      const link = make("button.link.passage", text.trim(), { type: "button", dir: "auto", onclick });
      return make("li", [make("span.help", formatNats(mean_kl)), link]);
    };
    const title = make("span.chips-title", "Worst passages, by mean KL");
    return make("div.passages", [title, make("ol", view.passages.map(drawLink))]);
  }

  /** Show a span in the inspector, with A's and B's guesses and surprisal. */
  function drawSpan(span) {
    markInChart(span);
    const drawSide = (name, bits) =>
      drawStat(name, formatBits(bits), bits === null ? NO_NUMBER : `A chance of ${formatChance(chanceOf(bits))}.`);
    const guesses = [span.token_a, span.token_b].map((index, side) =>
      drawGuesses(tokenAt(sides[side], index), null, `${"AB"[side]} expected`),
    );
    fill(part("inspector"), [
      make("h2", [drawToken(span.text), span.kl !== null && make("span", `KL ${formatNats(span.kl)}`)]),
      make("div.both-guesses", guesses),
      make("dl", [
        drawSide("Reading A", span.a),
        drawSide("Reading B", span.b),
        drawStat("B minus A", formatChange(span.change, 3), "Each bit less doubles the chance."),
      ]),
    ]);
  }

  /** Draw a comparison that `comparison` in `components/serialize.py` made. With null, clear the one on screen. */
  function show(nextView, colouring = wanted) {
    view = nextView;
    wanted = colouring;
    sides = nextView?.tokens.map(unpackTokens);
    heatmap.clear();
    if (view) heatmap.append(unpack(view.spans).map((span, first) => ({ ...span, first })));
    part("heatmap").hidden = part("totals").hidden = part("charts").hidden = !view;
    fill(part("inspector"), help("Point at a token to see what each reading expected there."));
    drawColours();
  }

  drawRadios(part("colourings"), { kl: scales.kl.name, change: scales.change.name }, scale.key, (key) => {
    wanted = key;
    drawColours();
  });
  show(null);
  return {
    show,
    heatmap,
    colouring: () => scale.key,
    /** The colouring that the visitor chose, if any. */
    get wanted() {
      return wanted;
    },
    set wanted(key) {
      wanted = key;
      drawColours();
    },
  };
}

/** Draw the total surprisal of A and of B, and the difference. */
function drawBits(a, b, change) {
  const drawSide = (name, { bits, scored_tokens, bits_per_byte }) => {
    const size = `${plural(scored_tokens, "token")}; ${formatNumber(bits_per_byte, 3)} bits per byte.`;
    return drawStat(name, formatBits(bits, 1), size);
  };
  const difference = drawStat("B minus A", formatChange(change, 1), verdictOn(change));
  return [drawSide("Reading A", a), drawSide("Reading B", b), difference];
}

function verdictOn(change) {
  if (change === null) return "A reading lacks the number for some token.";
  if (Math.abs(change) < 0.05) return "The readings agree.";
  return `${change < 0 ? "B" : "A"} expects this text more.`;
}

function drawDivergence({ mean_kl, median_kl, p99_kl, max_kl, same_top, perplexity_ratio, rms_delta_p }) {
  const percent = (share) => (share === null ? "–" : `${formatNumber(100 * share, 1)}%`);
  return [
    drawStat("Mean KL", formatNats(mean_kl), `0 is no change. The median is ${formatNats(median_kl)}.`),
    drawStat("Largest KL", formatNats(max_kl), `99% of tokens are below ${formatNats(p99_kl)}.`),
    drawStat("Same first choice", percent(same_top), "Where A and B put the same token first."),
    drawStat("Perplexity, B ÷ A", formatNumber(perplexity_ratio, 3), "Above 1, B expects this text less."),
    drawStat("Change in chance", percent(rms_delta_p), "Of the real tokens, as a root mean square."),
  ];
}
