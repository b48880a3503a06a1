// Three charts of the spans that the heatmap shows, tokens or words.

import { formatNumber, make } from "../frame/dom.js";
import { shadeOf } from "./heatmap.js";
import { UNKNOWN_HELP } from "./inspector.js";

const CHART = { width: 360, height: 210, left: 40, right: 350, top: 14, bottom: 168 };
const MOST_BARS = 120;
const MOST_LABELLED_DOTS = 2000;

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function lettering(x, y, text, anchor = "middle") {
  return shape("text", { x, y, "text-anchor": anchor }, text);
}

/** An axis from 0 to past the largest value, with round ticks. `at` gives a value's place. */
function axisFor(values, from, to) {
  const rough = values.reduce((a, b) => Math.max(a, b), 1) / 4;
  const step = Math.max(
    [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(rough))).find((size) => size >= rough),
    1,
  );
  const ticks = Array.from({ length: Math.ceil((4 * rough) / step) + 1 }, (_, index) => index * step);
  return { ticks, at: (value) => from + ((to - from) * value) / ticks.at(-1) };
}

function drawChart(title, xTitle, yTitle, y, marks) {
  const { width, height, left, right, top, bottom } = CHART;
  const grid = y.ticks.flatMap((tick) => [
    shape("line", { class: "grid", x1: left, x2: right, y1: y.at(tick), y2: y.at(tick) }),
    lettering(left - 5, y.at(tick) + 4, formatNumber(tick), "end"),
  ]);
  const side = shape("g", { transform: "rotate(-90)" }, lettering(-(top + bottom) / 2, 9, yTitle));
  const picture = shape("svg", {
    viewBox: `0 0 ${width} ${height}`,
    role: "img",
    "aria-label": `${title}: ${yTitle} by ${xTitle}`,
  });
  picture.append(...grid, side, lettering((left + right) / 2, height - 6, xTitle), ...marks);
  return make("figure", { className: "chart card" }, make("figcaption", {}, title), picture);
}

function drawTicks(x) {
  return x.ticks.map((tick) => lettering(x.at(tick), CHART.bottom + 15, formatNumber(tick)));
}

function bitsAxis(spans) {
  return axisFor(
    spans.map((span) => span.surprisal),
    CHART.bottom,
    CHART.top,
  );
}

function tooltip(span) {
  return shape("title", {}, `“${span.text}” ${formatNumber(span.surprisal, 1)} bits`);
}

function chartAlongText(spans, unit) {
  const y = bitsAxis(spans);
  const slot = (CHART.right - CHART.left) / spans.length;
  const x = { at: (place) => CHART.left + slot * (place - 0.5) };
  x.ticks = axisFor([spans.length], 0, 1).ticks.filter((tick) => tick > 0 && tick <= spans.length);
  const bar = (span, index) => {
    const top = y.at(span.surprisal);
    return shape(
      "rect",
      { class: "mark", x: x.at(index + 0.6), y: top, width: slot * 0.8, height: Math.max(CHART.bottom - top, 0) },
      tooltip(span),
    );
  };
  if (spans.length <= MOST_BARS)
    return drawChart("Surprisal along the text", unit, "bits", y, [...drawTicks(x), ...spans.map(bar)]);
  const reach = Math.floor(spans.length / 25);
  const sums = [0];
  for (const span of spans) sums.push(sums.at(-1) + span.surprisal);
  const means = sums.slice(reach).map((sum, index) => (sum - sums[index]) / reach);
  const line = (name, values, first) =>
    shape("polyline", {
      class: name,
      points: values.map((bits, index) => `${x.at(index + first)},${y.at(bits)}`).join(" "),
    });
  const lines = [
    line(
      "trace",
      spans.map((span) => span.surprisal),
      1,
    ),
    line("mean", means, (reach + 1) / 2),
  ];
  return drawChart("Surprisal along the text", `${unit} (line: mean of ${reach})`, "bits", y, [
    ...drawTicks(x),
    ...lines,
  ]);
}

function chartRankBands(spans, unit, scale) {
  const counts = scale.shades.map((shade) => spans.filter((span) => shadeOf(span.rank, scale) === shade).length);
  const y = axisFor(counts, CHART.bottom, CHART.top);
  const slot = (CHART.right - CHART.left) / counts.length;
  const marks = counts.flatMap((count, index) => {
    const [middle, top] = [CHART.left + slot * (index + 0.5), y.at(count)];
    return [
      shape("rect", {
        class: "band",
        "data-shade": scale.shades[index],
        x: middle - 0.4 * slot,
        y: top,
        width: 0.8 * slot,
        height: CHART.bottom - top,
      }),
      lettering(middle, top - 4, formatNumber(count)),
      lettering(middle, CHART.bottom + 15, scale.labels[index]),
    ];
  });
  return drawChart("Rank bands", "place among the model's guesses", `${unit}s`, y, marks);
}

function chartAgainstEntropy(spans) {
  const title = "Surprisal against entropy";
  if (spans.some((span) => span.entropy === null)) {
    return make(
      "figure",
      { className: "chart card" },
      make("figcaption", {}, title),
      make("p", { className: "help" }, UNKNOWN_HELP),
    );
  }
  const [x, y] = [
    axisFor(
      spans.map((span) => span.entropy),
      CHART.left,
      CHART.right,
    ),
    bitsAxis(spans),
  ];
  const dot = (span) =>
    shape(
      "circle",
      { class: "mark", cx: x.at(span.entropy), cy: y.at(span.surprisal), r: spans.length < 200 ? 3.5 : 2 },
      tooltip(span),
    );
  const cloud = () =>
    shape("path", {
      class: "cloud",
      d: spans.map((span) => `M${x.at(span.entropy)} ${y.at(span.surprisal)}h0`).join(""),
    });
  const dots = spans.length <= MOST_LABELLED_DOTS ? spans.map(dot) : [cloud()];
  return drawChart(title, "entropy: how unsure the model was", "bits", y, [...drawTicks(x), ...dots]);
}

export function drawCharts(root, spans, unit, scales) {
  const scored = spans.filter((span) => span.scored);
  const bands = scales.find((scale) => scale.key === "rank");
  root.replaceChildren(
    ...(scored.length
      ? [chartAlongText(scored, unit), chartRankBands(scored, unit, bands), chartAgainstEntropy(scored)]
      : []),
  );
}
