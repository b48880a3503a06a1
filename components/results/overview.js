// Summaries of many results: the distribution of their scores, accuracies, groups' means and suites' verdicts.

import { fill, help, make } from "../frame/dom.js";
import { formatChance, formatNumber, joinPresent } from "../frame/format.js";
import { createChart } from "../plots/chart.js";

const REDRAW_MS = 4000; // while rows come in, Plotly would otherwise take a core from a model on this machine
const FIGURE_HELP = {
  "Bits per token": "Each text's mean surprisal: higher is less expected.",
  "Word surprisal": "The corrected surprisal of each row's words, in bits, after what comes before them.",
  IFD: "Each answer's perplexity after its prompt ÷ alone. Near 1 or above, the prompt does not help.",
  Share: "The likeliest choice's share of all the choices.",
  "Mean KL": "How far B's predictions lie from A's, in nats.",
  "Change, bits": "How many bits more surprising each text is in B than in A.",
  "Margin, bits": "How many bits more surprising the bad sentence is. Above 0, the model prefers the good one.",
};

/** Return a sentence with the median and the range of `values`, which this sorts in place. */
function spreadOf(values, label) {
  values.sort((a, b) => a - b);
  const centre = (values.length - 1) / 2;
  const median = (values[Math.floor(centre)] + values[Math.ceil(centre)]) / 2;
  const [middle, low, high] = [median, values[0], values.at(-1)].map((value) => formatNumber(value, 3));
  return `${label ? `${label}: median` : "Median"} ${middle}, from ${low} to ${high}.`;
}

/**
 * Create a histogram of the first number in each table row (entry). It has a series for each model, or with one
 * model, for each sign. `histogram` is a Plotly figure without data.
 */
export function createDistribution(root, histogram) {
  const chart = createChart("bins");
  const about = help("");
  fill(root, [chart.node, about]);
  let undrawnFigure = null;
  let timer = null;

  function drawNow() {
    clearTimeout(timer);
    timer = null;
    if (undrawnFigure) chart.draw(undrawnFigure);
    undrawnFigure = null;
  }

  /** Take all entries so far. Their summary is shown at once, and their bars a little later. */
  function update(entries) {
    const name = Object.keys(entries.find((entry) => !entry.error)?.figures ?? {})[0];
    const valuesOf = (some) => some.map((entry) => entry.figures[name]).filter(Number.isFinite);
    const values = valuesOf(entries);
    root.hidden = values.length < 2;
    if (root.hidden) return;
    const models = [...Map.groupBy(entries, (entry) => entry.label)].map(([label, group]) => [label, valuesOf(group)]);
    const spreads = models.map(([label, numbers]) => numbers.length && spreadOf(numbers, models.length > 1 && label));
    about.textContent = joinPresent([FIGURE_HELP[name], ...spreads]);
    undrawnFigure = fillHistogram(histogram, name, models, entries[0].model);
    timer ??= setTimeout(drawNow, REDRAW_MS);
  }

  return { update, drawNow };
}

/** Return the figure for `models`, which are pairs of a label and its values. */
function fillHistogram(histogram, name, models, firstModel) {
  const values = models.flatMap(([, numbers]) => numbers);
  const { data: signs, layout } = JSON.parse(JSON.stringify(histogram));
  const bins = { nbinsx: Math.min(Math.round(4 * Math.sqrt(values.length)), 30), hoverinfo: "x+y" };
  const [positiveTrace, negativeTrace] = signs;
  const bySign = [
    { ...positiveTrace, x: values.filter((value) => value >= 0) },
    { ...negativeTrace, x: values.filter((value) => value < 0) },
  ];
  const byModel = models.map(([label, x]) => ({ type: "histogram", name: label.replaceAll("<", "&lt;"), x }));
  const data = (models.length > 1 ? byModel : bySign).map((trace) => ({ ...trace, ...bins }));
  if (models.length > 1) Object.assign(layout, { barmode: "group", showlegend: true });
  layout.title.text = `<b>${name}</b>`;
  layout.title.subtitle.text = models.length > 1 ? "for each model" : firstModel;
  if (values.length < 20) layout.yaxis.dtick = 1;
  return { data, layout };
}

export function drawSuite({ verdict, figure, predictions, method }) {
  const chart = createChart("regions");
  const drawPrediction = ({ formula, accuracy }) =>
    make("li", [make("code", formula), accuracy !== null && ` holds in ${formatNumber(100 * accuracy, 1)}%`]);
  chart.draw(JSON.parse(figure));
  const about = make("p.help.method", method.join(" · "));
  return make("section.card", [make("h2", verdict), make("ul", predictions.map(drawPrediction)), chart.node, about]);
}

export function drawConditions({ figure, caption }) {
  const chart = createChart("regions");
  chart.draw(JSON.parse(figure));
  return make("section.card.conditions", [chart.node, make("p.help.method", caption)]);
}

/** Draw a table whose rows each start with a name, and go on with numbers. */
export function drawTable(names, rows) {
  const drawHead = (name, index) => make(index ? "th.number" : "th", name, { scope: "col" });
  const drawRow = ([name, ...cells]) =>
    make("tr", [make("th", name, { scope: "row", dir: "auto" }), cells.map((cell) => make("td.number", cell))]);
  const table = make("table", [make("thead", make("tr", names.map(drawHead))), make("tbody", rows.map(drawRow))]);
  return make("div.scroller", table, { tabIndex: 0 });
}

const hasSeveralModels = (accuracies) => new Set(accuracies.map(({ label }) => label)).size > 1;

/** Draw the table of accuracies by group, for minimal pairs or a multiple-choice test. */
export function drawAccuracies(root, accuracies) {
  root.hidden = !accuracies.length;
  if (root.hidden) return fill(root, []);
  const percent = (share) => `${formatNumber(100 * share, 1)}%`;
  // Only a multiple-choice test has `confusions`.
  const isTest = "confusions" in accuracies[0];
  const nameOf = (group) => {
    if (group === null) return isTest ? "All rows" : "All pairs";
    return group || "(empty)";
  };
  const cellsOf = ({ label, group, accuracy, low, high, correct, pairs, rows, ties, coverage }) => [
    joinPresent([hasSeveralModels(accuracies) && label, nameOf(group)], ": "),
    percent(accuracy),
    `${percent(low)} to ${percent(high)}`,
    `${formatNumber(correct)} of ${formatNumber(pairs ?? rows)}${ties ? `, ${ties} tied` : ""}`,
    ...(isTest ? [formatChance(coverage)] : []),
  ];
  const names = ["Group", "Accuracy", "95% interval", "Correct", ...(isTest ? ["Coverage"] : [])];
  const title = `How often the ${isTest ? "right answer" : "good sentence"} wins`;
  fill(root, [make("h2", title), drawTable(names, accuracies.map(cellsOf))]);
}

/** Draw each model's confusion matrix, if the test has one. */
export function drawConfusions(root, accuracies) {
  const overall = accuracies.filter(({ group, confusions }) => confusions && group === null);
  const draw = ({ label, confusions }) => [
    make("h2", `What ${hasSeveralModels(accuracies) ? label : "the model"} chose`),
    drawTable(
      ["Right answer", ...Object.keys(confusions)],
      Object.entries(confusions).map(([right, chosen]) => [right, ...Object.values(chosen)]),
    ),
  ];
  root.hidden = !overall.length;
  fill(root, overall.map(draw));
}
