// Many results: their table, the distribution of their scores, and the heatmap of the one picked.

import { createComparison } from "../compare/comparison.js";
import { button, fill, help, make, partsOf, showMessage } from "../frame/dom.js";
import { formatNumber, joined } from "../frame/format.js";
import { createReading } from "../reading/reading.js";
import { unpackTokens } from "../reading/tokens.js";
import { drawOptions } from "./options.js";
import { createDistribution, drawAccuracies, drawConditions, drawConfusions, drawSuite } from "./overview.js";
import { createTable } from "./table.js";

const HOSTED = "These numbers are the host's. Why and By layer need the model itself.";
const DIGITS = { Tokens: 0, "Longest run": 0, "Mean KL": 5, Coverage: 5 };

function columnsOf(entries) {
  const names = (pick) => [...new Set(entries.flatMap(pick))];
  const column = (group, className) => (name) => ({ name, className, value: (entry) => entry[group][name] });
  const figure = (name) => ({
    ...column("figures", "number")(name),
    draw: (entry) => formatNumber(entry.figures[name], DIGITS[name] ?? 3),
  });
  const remark = (entry) => entry.error ?? entry.notes.join(" ");
  const drawRemark = (entry) => make(entry.error ? "span.failed" : "span.help", remark(entry));
  const carried = (name, value, draw) => ({ name, className: "carried", value, draw });
  // The space keeps a table's own column apart from one of ours with the same name.
  const own = (name) => carried(`${name} `, (entry) => entry.cells.find(([each]) => each === name)?.[1]);
  return [
    { name: "Row", value: (entry) => entry.number, draw: (entry) => entry.number ?? "All" },
    names((entry) => entry.file ?? []).length > 1 && { name: "File", value: (entry) => entry.file },
    names((entry) => entry.label).length > 1 && { name: "Model", className: "carried", value: (entry) => entry.label },
    ...names((entry) => Object.keys(entry.verdict)).map(column("verdict")),
    ...names((entry) => Object.keys(entry.texts)).map(column("texts", "words")),
    ...names((entry) => Object.keys(entry.figures)).map(figure),
    entries.some((entry) => entry.sentence) && carried("Read in", (entry) => entry.sentence),
    entries.some(remark) && { ...carried("Remarks", remark, drawRemark), className: "words" },
    ...names((entry) => entry.cells.map(([name]) => name)).map(own),
  ].filter(Boolean);
}

/** `contentOf` gives an entry's `readings`, `choices` or `comparison`, perhaps as a promise.
 * `compare`, where a model is at hand, scores a hosted reply with that one. */
export function createResults(root, { scales, hosted_scales, compared_scales, histogram, look, compare }, contentOf) {
  const find = partsOf(root);
  const reading = createReading(find("reading"), scales, look);
  const drawDistribution = createDistribution(find("distribution"), histogram);
  const sides = [...root.querySelectorAll(".one-side")].map((node, index) => ({
    node,
    text: reading.addText(node.querySelector(".heatmap"), node.querySelector(".totals"), index ? null : find("charts")),
  }));
  const table = createTable(find("table"), async (entry, byVisitor) => {
    await open(entry);
    const shown = [...root.querySelectorAll(".heatmap, .options")].find((node) => node.offsetParent);
    if (byVisitor) shown?.scrollIntoView({ block: "nearest" });
  });
  let [entries, wanted, compared] = [[], null, null];

  function showComparison(comparison) {
    find("compared-row").hidden = !comparison;
    if (!comparison) return;
    if (!compared) {
      find("compared-row").append(root.querySelector("template").content.cloneNode(true));
      compared = createComparison(find("compared-row"), compared_scales);
    }
    compared.show(comparison);
  }

  async function open(entry) {
    wanted = entry;
    const place = joined([entry.file, entry.number && `row ${entry.number}`], ", ");
    let [content, error] = [{}, entry.error];
    try {
      if (!error) content = await contentOf(entry);
    } catch (failure) {
      error = failure.message;
    }
    if (wanted !== entry) return;
    const { readings = [], choices, comparison, hosted } = content;
    if (find("hosted").hidden === Boolean(hosted)) reading.useScales(hosted ? hosted_scales : scales);
    find("hosted").hidden = !hosted;
    const offer = compare && button("Compare with a local model", () => compare(hosted));
    fill(find("hosted"), hosted ? [help(HOSTED), offer] : []);
    find("reading").hidden = Boolean(choices || comparison);
    showComparison(comparison);
    drawOptions(find("options"), place, content);
    const remarks = joined([entry.sentence && `read in “${entry.sentence}”`, ...entry.notes]);
    showMessage(find("place"), joined([place, error ?? remarks], ": "), Boolean(error));
    find("charts").hidden = !readings[0]?.figures;
    for (const [index, { node, text }] of [...sides.entries()].reverse()) {
      node.hidden = !readings[index];
      node.querySelector("h3").hidden = readings.length < 2;
      text.clear();
      if (!readings[index]) continue;
      text.append(unpackTokens(readings[index].tokens));
      text.finish(readings[index]);
    }
  }

  function markAs(state) {
    const ending = { stopped: "was stopped", failed: "failed" }[state];
    const textContent = `These results are incomplete: their run ${ending} before its end.`;
    if (ending) Object.assign(find("incomplete"), { hidden: false, textContent });
  }

  function finish({ accuracies = [], suites = [], conditions = [] }) {
    drawAccuracies(find("accuracies"), accuracies);
    drawConfusions(find("confusions"), accuracies);
    fill(find("suites"), [suites.map(drawSuite), conditions.map(drawConditions)]);
    root.hidden &&= !suites.length && !conditions.length;
  }

  return {
    markAs,
    get entries() {
      return entries;
    },
    get look() {
      return reading.look;
    },
    clear() {
      [entries, wanted, root.hidden] = [[], null, true];
      find("incomplete").hidden = true;
      table.clear();
      finish({});
    },
    append(added) {
      entries = entries.concat(added);
      root.hidden = !entries.length;
      if (!entries.length) find("reading").hidden = true;
      for (const entry of added) markAs(entry.state);
      find("table").hidden = entries.length < 2;
      table.show(columnsOf(entries), entries);
      drawDistribution(entries);
      if (!wanted && entries.length) table.pick(entries.find((entry) => !entry.error) ?? entries[0]);
    },
    finish,
  };
}
