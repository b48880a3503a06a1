// What many results come to: the distribution of their scores, the accuracy on pairs, and suites' verdicts.

import { fill, help, make } from "../frame/dom.js";
import { formatNumber } from "../frame/format.js";
import { createChart } from "../plots/chart.js";

const FIGURE_HELP = {
  "Bits per token": "Each text's mean surprisal: higher is less expected.",
  "Word surprisal": "The corrected surprisal of each row's words, in bits, read after the rows before it.",
  "Margin, bits": "How many bits more surprising the bad sentence is. Above 0, the model prefers the good one.",
};

/** Gives the function that draws the entries into `histogram`, which is a figure without data. */
export function createDistribution(root, histogram) {
  const [chart, about] = [createChart("bins"), help("")];
  fill(root, [chart.node, about]);
  return (entries) => {
    const name = Object.keys(entries.find((entry) => !entry.error)?.figures ?? {})[0];
    const values = entries.map((entry) => entry.figures[name]).filter(Number.isFinite);
    root.hidden = values.length < 2;
    if (root.hidden) return;
    values.sort((a, b) => a - b);
    const median = (values[(values.length - 1) >> 1] + values[values.length >> 1]) / 2;
    const [middle, low, high] = [median, values[0], values.at(-1)].map((value) => formatNumber(value, 3));
    about.textContent = `${FIGURE_HELP[name] ?? ""} Median ${middle}, from ${low} to ${high}.`;
    const { data, layout } = JSON.parse(JSON.stringify(histogram));
    const bins = { nbinsx: Math.min(Math.round(4 * Math.sqrt(values.length)), 30), hoverinfo: "x+y" };
    Object.assign(data[0], bins, { x: values.filter((value) => value >= 0) });
    Object.assign(data[1], bins, { x: values.filter((value) => value < 0) });
    layout.title.text = `<b>${name}</b>`;
    layout.title.subtitle.text = [...new Set(entries.map((entry) => entry.model))].join(", ");
    if (values.length < 20) layout.yaxis.dtick = 1;
    chart.draw({ data, layout });
  };
}

export function drawSuite({ verdict, figure, predictions, method }) {
  const chart = createChart("regions");
  const drawPrediction = ({ formula, accuracy }) =>
    make("li", [make("code", formula), accuracy !== null && ` holds in ${formatNumber(100 * accuracy, 1)}%`]);
  chart.draw(JSON.parse(figure));
  const about = make("p.help.method", method.join(" · "));
  return make("section.card", [make("h2", verdict), make("ul", predictions.map(drawPrediction)), chart.node, about]);
}

export function drawAccuracies(root, accuracies) {
  const percent = (share) => `${formatNumber(100 * share, 1)}%`;
  const drawRow = ({ group, accuracy, low, high, correct, pairs, ties }) =>
    make("tr", [
      make("th", group === null ? "All pairs" : group || "(empty)", { scope: "row" }),
      make("td.number", percent(accuracy)),
      make("td.number", `${percent(low)} to ${percent(high)}`),
      make("td.number", `${formatNumber(correct)} of ${formatNumber(pairs)}${ties ? `, ${ties} tied` : ""}`),
    ]);
  const drawHead = (name, index) => make(index ? "th.number" : "th", name, { scope: "col" });
  const head = make("thead", make("tr", ["Group", "Accuracy", "95% interval", "Correct"].map(drawHead)));
  const table = make("table", [head, make("tbody", accuracies.map(drawRow))]);
  root.hidden = !accuracies.length;
  fill(root, [make("h2", "How often the good sentence wins"), make("div.scroller", table, { tabIndex: 0 })]);
}
