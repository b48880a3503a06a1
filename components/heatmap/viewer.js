// Scored texts as heatmaps that share their controls, a legend and an inspector.
// The `unit` says whether a span is a token or a word. A `colouring` is the key of a scale in `components/scales.py`.
// Together they are the viewer's `look`.

import { drawRadios, partsOf } from "../frame/dom.js";
import { joinPresent } from "../frame/format.js";
import { createCharts } from "../heatmap/charts.js";
import { createHeatmap, shadeOf } from "../heatmap/heatmap.js";
import { drawInspector, UNKNOWN_HELP } from "../heatmap/inspector.js";
import { drawLegend } from "../heatmap/legend.js";
import { drawSummary, mostTelling } from "../heatmap/summary.js";
import { createSpanMaker, inTurns, makeWordSpans, unpack } from "../heatmap/tokens.js";

const UNITS = { token: "Tokens", word: "Words" };
const ALTERNATING = "turn"; // the colouring that shows where tokens begin and end
const WORD_HELP = {
  whole: "Here it is given for whole words.",
  plain: "Here it is summed over each word's tokens: the model's server gives too little to correct it.",
  worst: "A word has the colour of its most surprising token.",
};

/** Create the viewer in `root`. `actionsFor` returns the inspector's actions for a span, if there are any. */
export function createViewer(
  root,
  scales,
  { unit = "token", colouring, actionsFor = () => null, onPin, onClick, onUnit } = {},
) {
  const part = partsOf(root);
  const texts = [];
  const group = {
    onPin,
    onClick(span) {
      onClick?.(span);
      const isUnderTheText = part("inspector").offsetLeft === 0;
      if (isUnderTheText) part("inspector").querySelector(".guesses, .next h2")?.scrollIntoView({ block: "nearest" });
    },
  };
  let scale = null;
  const drawnUnit = () => (scale.key === ALTERNATING ? "token" : unit);

  /** Draw the legend, with notes on how words are coloured and on numbers that are not known. */
  function drawScale() {
    const hasUnknown = texts.some((text) => text.tokens.some((span) => span.scored && span[scale.key] === null));
    const help = joinPresent([scale.help, drawnUnit() === "word" && wordHelp(), hasUnknown && UNKNOWN_HELP]);
    drawLegend(part("legend"), { ...scale, help });
  }

  /** Say how a word gets its colour from its tokens. */
  function wordHelp() {
    if (!["surprisal", "probability"].includes(scale.key)) return WORD_HELP.worst;
    const isUncorrected = (span) => span.scored && span.corrected === null;
    return texts.some((text) => text.heatmap.spans.some(isUncorrected)) ? WORD_HELP.plain : WORD_HELP.whole;
  }

  /** Return the number that a span is coloured by, or null. */
  function numberOf(span) {
    if (scale.key === ALTERNATING) return span.index % 2;
    return span.scored ? span[scale.key] : null;
  }

  /**
   * Add a text: its heatmap in `node`, its totals in `summary`, and perhaps charts. Return an object on which to call
   * `clear`, then `append` with tokens, and then `finish` with the totals.
   */
  function addText(node, summary, chartsRoot) {
    const shade = (span) => shadeOf(numberOf(span), scale);
    const inspect = (span) => {
      drawInspector(part("inspector"), span, span.isSlot ? null : actionsFor(span));
      span.onShow?.();
      charts?.mark(span);
    };
    const heatmap = createHeatmap(node, shade, inspect, group);
    const rankScale = scales.find(({ key }) => key === "rank");
    const charts = chartsRoot && createCharts(chartsRoot, heatmap, rankScale);
    let makeSpans = null;
    let totals = null;
    let words = null;

    /** Draw a finished text in the chosen unit, with its totals and charts. */
    function redraw() {
      if (!totals) return;
      if (drawnUnit() === "word") words ??= makeWordSpans(unpack(totals.words), text.tokens);
      const all = drawnUnit() === "word" ? words : text.tokens;
      const spans = totals.conversation ? inTurns(all, totals.conversation.turns) : all;
      // The heatmap is rebuilt only if it holds other spans, as after a change of unit.
      if (spans[0] !== heatmap.spans[0]) {
        const scrolled = node.scrollTop;
        heatmap.clear();
        heatmap.append(spans);
        node.scrollTop = scrolled;
      }
      drawSummary(summary, totals, text.tokens, heatmap);
      if (totals.figures) charts?.draw(JSON.parse(totals.figures)[drawnUnit()]);
      if (spans.length) heatmap.suggest(mostTelling(spans));
      if (heatmap.shown) charts?.mark(heatmap.shown);
    }

    const text = {
      heatmap,
      tokens: [],
      redraw,
      clear() {
        text.tokens = [];
        makeSpans = createSpanMaker();
        totals = null;
        words = null;
        heatmap.clear();
        drawInspector(part("inspector"), heatmap.shown);
      },
      /** Draw more tokens. Words are known only at the end, so until then tokens are drawn. */
      append(tokens) {
        const spans = makeSpans(tokens);
        for (const span of spans) text.tokens.push(span);
        heatmap.append(spans);
      },
      finish(finalTotals) {
        totals = finalTotals;
        redraw();
        drawScale();
      },
    };
    texts.push(text);
    return text;
  }

  /** Draw a radio button for each colour scale. The visitor's choice is used if it is offered, or else the first. */
  function useScales(offered) {
    const choose = (key) => {
      const unitBefore = scale && drawnUnit();
      scale = offered.find((candidate) => candidate.key === key) ?? offered[0];
      for (const text of texts) {
        if (drawnUnit() !== unitBefore) text.redraw();
        text.heatmap.recolour();
      }
      root.classList.toggle("in-turns", scale.key === ALTERNATING);
      drawScale();
    };
    choose(colouring);
    for (const chip of part("colourings").querySelectorAll(".chip")) chip.remove();
    const names = Object.fromEntries(offered.map(({ key, name }) => [key, name]));
    drawRadios(part("colourings"), names, scale.key, (key) => {
      colouring = key;
      choose(key);
    });
  }

  useScales(scales);
  drawRadios(part("units"), UNITS, unit, (key) => {
    unit = key;
    for (const text of texts) text.redraw();
    drawScale();
    onUnit?.();
  });
  drawInspector(part("inspector"), null);
  return {
    addText,
    useScales,
    set look(look) {
      part("units").querySelector(`[value="${look.unit}"]`).click();
      part("colourings")
        .querySelector(`[value="${look.colouring || scales[0].key}"]`)
        .click();
    },
    /** The unit and the colouring that the visitor has chosen. */
    get look() {
      return { unit, colouring: colouring ?? "" };
    },
  };
}
