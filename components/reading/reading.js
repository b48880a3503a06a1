// Scored texts as heatmaps that share their controls, a legend and an inspector.

import { make, partsOf } from "../frame/dom.js";
import { joined } from "../frame/format.js";
import { createCharts } from "./charts.js";
import { createHeatmap, shadeOf } from "./heatmap.js";
import { drawInspector, UNKNOWN_HELP } from "./inspector.js";
import { drawLegend } from "./legend.js";
import { drawSummary, mostTelling } from "./summary.js";
import { createSpanMaker, inTurns, makeWordSpans, unpack } from "./tokens.js";

const UNITS = { token: "Tokens", word: "Words" };
const IN_TURNS = "turn"; // the colouring that shows where tokens begin and end
const WORD_HELP = {
  whole: "Here it is given for whole words.",
  plain: "Here it is summed over each word's tokens: the model's server gives too little to correct it.",
  worst: "A word has the colour of its most surprising token.",
};

export function drawRadios(root, labels, chosen, onChoose) {
  const name = `radios-${Math.random()}`;
  for (const [key, label] of Object.entries(labels)) {
    const state = { type: "radio", name, value: key, checked: key === chosen, onchange: () => onChoose(key) };
    root.append(make("label.chip", [make("input", [], state), label]));
  }
}

/** `actionsFor` gives the inspector's actions for a span, if there are any. */
export function createReading(
  root,
  scales,
  { unit = "token", colouring, actionsFor = () => null, onPin, onClick, onUnit } = {},
) {
  const find = partsOf(root);
  const texts = [];
  const group = {
    onPin,
    onClick(span) {
      onClick?.(span);
      const isUnderTheText = find("inspector").offsetLeft === 0;
      if (isUnderTheText) find("inspector").querySelector(".guesses, .next h2")?.scrollIntoView({ block: "nearest" });
    },
  };
  let scale = null;
  const drawnUnit = () => (scale.key === IN_TURNS ? "token" : unit);

  function drawScale() {
    const unknown = texts.some((text) => text.tokens.some((span) => span.scored && span[scale.key] === null));
    const isPlain = texts.some((text) => text.heatmap.spans.some((span) => span.scored && span.corrected === null));
    const isAdded = ["surprisal", "probability"].includes(scale.key);
    const byWord = WORD_HELP[isAdded ? (isPlain ? "plain" : "whole") : "worst"];
    const help = joined([scale.help, drawnUnit() === "word" && byWord, unknown && UNKNOWN_HELP]);
    drawLegend(find("legend"), { ...scale, help });
  }

  /** The heatmap in `node`, with its totals in `summary`, and perhaps charts. */
  function addText(node, summary, chartsRoot) {
    const numberOf = (span) => (scale.key === IN_TURNS ? span.index % 2 : span.scored ? span[scale.key] : null);
    const shade = (span) => shadeOf(numberOf(span), scale);
    const inspect = (span) => {
      drawInspector(find("inspector"), span, span.isSlot ? null : actionsFor(span));
      span.onShow?.();
      charts?.mark(span);
    };
    const heatmap = createHeatmap(node, shade, inspect, group);
    const charts =
      chartsRoot &&
      createCharts(
        chartsRoot,
        heatmap,
        scales.find(({ key }) => key === "rank"),
      );
    let [makeSpans, totals, words] = [null, null, null];

    function redraw() {
      if (!totals) return;
      if (drawnUnit() === "word") words ??= makeWordSpans(unpack(totals.words), text.tokens);
      const all = drawnUnit() === "word" ? words : text.tokens;
      const spans = totals.conversation ? inTurns(all, totals.conversation.turns) : all;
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
        [text.tokens, makeSpans, totals, words] = [[], createSpanMaker(), null, null];
        heatmap.clear();
        drawInspector(find("inspector"), heatmap.shown);
      },
      /** Words are known only at the end, so until then tokens are drawn. */
      append(tokens) {
        const spans = makeSpans(tokens);
        for (const span of spans) text.tokens.push(span);
        heatmap.append(spans);
      },
      finish(given) {
        totals = given;
        redraw();
        drawScale();
      },
    };
    texts.push(text);
    return text;
  }

  /** The first of the scales is used until the visitor has chosen one. */
  function useScales(offered) {
    const choose = (key) => {
      const unitBefore = scale && drawnUnit();
      scale = offered.find((each) => each.key === key) ?? offered[0];
      for (const text of texts) {
        if (drawnUnit() !== unitBefore) text.redraw();
        text.heatmap.recolour();
      }
      root.classList.toggle("in-turns", scale.key === IN_TURNS);
      drawScale();
    };
    choose(colouring);
    for (const chip of find("colourings").querySelectorAll(".chip")) chip.remove();
    const names = Object.fromEntries(offered.map(({ key, name }) => [key, name]));
    drawRadios(find("colourings"), names, scale.key, (key) => {
      colouring = key;
      choose(key);
    });
  }

  useScales(scales);
  drawRadios(find("units"), UNITS, unit, (key) => {
    unit = key;
    for (const text of texts) text.redraw();
    drawScale();
    onUnit?.();
  });
  drawInspector(find("inspector"), null);
  return {
    addText,
    useScales,
    set look(look) {
      find("units").querySelector(`[value="${look.unit}"]`).click();
      find("colourings")
        .querySelector(`[value="${look.colouring || scales[0].key}"]`)
        .click();
    },
    get look() {
      return { unit, colouring: colouring ?? "" };
    },
  };
}
