// Many results: their table, the distribution of their scores, and the heatmap of the one picked.

import { formatNumber, make, partsOf, plural, showMessage } from "../frame/dom.js";
import { createReading } from "../reading/reading.js";
import { createTable } from "./table.js";

const BIN_COUNT = 20;
const FIGURE_HELP = {
  "Bits per token": "Each text's mean surprisal: higher is less expected.",
  "Word surprisal": "The corrected surprisal of each row's words, in bits, read after the rows before it.",
  "Margin, bits": "How many bits more surprising the bad sentence is. Above 0, the model prefers the good one.",
};

function columnsOf(entries) {
  const names = (pick) => [...new Set(entries.flatMap(pick))];
  const column = (group, className) => (name) => ({ name, className, value: (entry) => entry[group][name] });
  const figure = (name) => ({
    ...column("figures", "number")(name),
    draw: (entry) => formatNumber(entry.figures[name], name === "Tokens" ? 0 : 3),
  });
  const remark = (entry) => entry.error ?? entry.notes.join(" ");
  const drawRemark = (entry) => make("span", { className: entry.error ? "failed" : "help" }, remark(entry));
  return [
    { name: "Row", value: (entry) => entry.number, draw: (entry) => entry.number ?? "All" },
    names((entry) => entry.file ?? []).length > 1 && { name: "File", value: (entry) => entry.file },
    ...names((entry) => Object.keys(entry.verdict)).map(column("verdict")),
    ...names((entry) => Object.keys(entry.texts)).map(column("texts", "words")),
    ...names((entry) => Object.keys(entry.figures)).map(figure),
    entries.some((entry) => entry.sentence) && {
      name: "Read in",
      className: "carried",
      value: (entry) => entry.sentence,
    },
    entries.some(remark) && { name: "Remarks", className: "carried", value: remark, draw: drawRemark },
    // The space keeps a carried column apart from one of ours with the same name.
    ...names((entry) => entry.cells.map(([name]) => name)).map((name) => ({
      name: `${name} `,
      className: "carried",
      value: (entry) => entry.cells.find(([own]) => own === name)?.[1],
    })),
  ].filter(Boolean);
}

function drawDistribution(root, entries) {
  const name = Object.keys(entries.find((entry) => !entry.error)?.figures ?? {})[0];
  const values = entries
    .map((entry) => entry.figures[name])
    .filter(Number.isFinite)
    .sort((a, b) => a - b);
  root.hidden = values.length < 2;
  if (root.hidden) return;
  const rough = Math.max(values.at(-1) - values[0], 0.1) / Math.min(BIN_COUNT, 3 * Math.sqrt(values.length));
  const step = [1, 2, 5, 10]
    .map((factor) => factor * 10 ** Math.floor(Math.log10(rough)))
    .find((size) => size >= rough);
  const first = Math.floor(values[0] / step);
  const counts = Array(Math.floor(values.at(-1) / step) - first + 1).fill(0);
  for (const value of values) counts[Math.floor(value / step) - first] += 1;
  const edge = (index) =>
    Number(((first + index) * step).toPrecision(6))
      .toString()
      .replace("-", "−");
  const bars = counts.map((count, index) =>
    make(
      "span",
      {
        className: first + index < 0 ? "bin below" : "bin",
        title: `${edge(index)} to ${edge(index + 1)}: ${plural(count, "row")}`,
      },
      make("b", {}, count ? formatNumber(count) : ""),
      make("i", { style: `height: ${(90 * count) / Math.max(...counts)}px` }),
      make("small", {}, counts.length <= 10 || (first + index) % 2 === 0 ? edge(index) : ""),
    ),
  );
  const middle = (values[(values.length - 1) >> 1] + values[values.length >> 1]) / 2;
  const facts = `Median ${formatNumber(middle, 3)}, from ${formatNumber(values[0], 3)} to ${formatNumber(values.at(-1), 3)}.`;
  root.replaceChildren(
    make("h2", {}, name),
    make("div", { className: "bins", role: "img", ariaLabel: `Distribution of ${name}. ${facts}` }, ...bars),
    make("p", { className: "help" }, `${FIGURE_HELP[name] ?? ""} ${facts}`),
  );
}

function drawAccuracies(root, accuracies) {
  const percent = (share) => `${formatNumber(100 * share, 1)}%`;
  const drawRow = ({ group, accuracy, low, high, correct, pairs, ties }) =>
    make(
      "tr",
      {},
      make("th", { scope: "row" }, group === null ? "All pairs" : group || "(empty)"),
      ...[
        percent(accuracy),
        `${percent(low)} to ${percent(high)}`,
        `${formatNumber(correct)} of ${formatNumber(pairs)}${ties ? `, ${ties} tied` : ""}`,
      ].map((cell) => make("td", { className: "number" }, cell)),
    );
  const heads = ["Group", "Accuracy", "95% interval", "Correct"].map((name, index) =>
    make("th", { scope: "col", className: index ? "number" : "" }, name),
  );
  root.hidden = !accuracies.length;
  root.replaceChildren(
    make("h2", {}, "How often the good sentence wins"),
    make(
      "div",
      { className: "scroller", tabIndex: 0 },
      make("table", {}, make("thead", {}, make("tr", {}, ...heads)), make("tbody", {}, ...accuracies.map(drawRow))),
    ),
  );
}

/** `readingsOf` gives an entry's one or two readings, perhaps as a promise. */
export function createResults(root, scales, readingsOf, unit) {
  const find = partsOf(root);
  const reading = createReading(find("reading"), scales, { unit });
  const sides = [...root.querySelectorAll(".one-side")].map((node) => ({
    node,
    text: reading.addText(node.querySelector(".heatmap"), node.querySelector(".totals")),
  }));
  const table = createTable(find("table"), async (entry, byVisitor) => {
    await open(entry);
    if (byVisitor) sides[0].node.querySelector(".heatmap").scrollIntoView({ block: "nearest" });
  });
  let [entries, wanted] = [[], null];

  async function open(entry) {
    wanted = entry;
    const place = [entry.file, entry.number && `row ${entry.number}`].filter(Boolean).join(", ");
    let [readings, error] = [[], entry.error];
    try {
      if (!error) readings = await readingsOf(entry);
    } catch (failure) {
      error = failure.message;
    }
    if (wanted !== entry) return;
    const remarks = [entry.sentence && `read in “${entry.sentence}”`, ...entry.notes].filter(Boolean).join(" ");
    showMessage(find("place"), [place, error ?? remarks].filter(Boolean).join(": "), Boolean(error));
    for (const [index, { node, text }] of [...sides.entries()].reverse()) {
      node.hidden = !readings[index];
      node.querySelector("h3").hidden = readings.length < 2;
      text.clear();
      if (!readings[index]) continue;
      text.append(JSON.parse(readings[index].tokens));
      text.finish(readings[index]);
    }
  }

  function markAs(state) {
    const ending = { stopped: "was stopped", failed: "failed" }[state];
    if (ending)
      Object.assign(find("incomplete"), {
        hidden: false,
        textContent: `These results are incomplete: their run ${ending} before its end.`,
      });
  }

  return {
    markAs,
    get entries() {
      return entries;
    },
    get unit() {
      return reading.unit;
    },
    clear() {
      [entries, wanted, root.hidden] = [[], null, true];
      find("incomplete").hidden = true;
      table.clear();
      drawAccuracies(find("accuracies"), []);
    },
    append(added) {
      entries = entries.concat(added);
      root.hidden = !entries.length;
      for (const entry of added) markAs(entry.state);
      find("table").hidden = entries.length === 1;
      table.show(columnsOf(entries), entries);
      drawDistribution(find("distribution"), entries);
      if (!wanted && entries.length) table.pick(entries.find((entry) => !entry.error) ?? entries[0]);
    },
    finish: (accuracies) => drawAccuracies(find("accuracies"), accuracies),
  };
}
