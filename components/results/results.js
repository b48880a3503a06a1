// Many results: their table, the distribution of their scores, and the heatmap of the one picked.
// An entry is one row of the table, as `results/entries.py` makes it.

import { createComparison } from "../compare/comparison_view.js";
import { button, fill, help, make, partsOf, showMessage } from "../frame/dom.js";
import { formatNumber, joinPresent } from "../frame/format.js";
import { unpackTokens } from "../heatmap/tokens.js";
import { createViewer } from "../heatmap/viewer.js";
import { createDistribution, drawAccuracies, drawConditions, drawConfusions, drawSuite } from "../results/overview.js";
import { drawRowChoices } from "../results/row_choices.js";
import { createTable } from "../results/table.js";

const HOSTED = "These numbers are the host's. Why and By layer need the model itself.";
const DIGITS = { Tokens: 0, "Longest run": 0, "Mean KL": 5, Coverage: 5 };

/** Return the table's columns: those for which any entry has a value. */
function columnsOf(entries) {
  const names = (pick) => [...new Set(entries.flatMap(pick))];
  const column = (group, className) => (name) => ({ name, className, value: (entry) => entry[group][name] });
  const figure = (name) => ({
    ...column("figures", "number")(name),
    draw: (entry) => formatNumber(entry.figures[name], DIGITS[name] ?? 3),
  });
  const remark = (entry) => entry.error ?? entry.notes.join(" ");
  const drawRemark = (entry) => make(entry.error ? "span.failed" : "span.help", remark(entry));
  // A "carried" column is extra information, such as a column of the input file.
  const carried = (name, value, draw) => ({ name, className: "carried", value, draw });
  // The space keeps a table's own column apart from one of ours with the same name.
  const inputColumn = (name) =>
    carried(`${name} `, (entry) => entry.cells.find(([cellName]) => cellName === name)?.[1]);
  return [
    { name: "Row", value: (entry) => entry.number, draw: (entry) => entry.number ?? "All" },
    names((entry) => entry.file ?? []).length > 1 && { name: "File", value: (entry) => entry.file },
    names((entry) => entry.label).length > 1 && { name: "Model", className: "carried", value: (entry) => entry.label },
    ...names((entry) => Object.keys(entry.verdict)).map(column("verdict")),
    ...names((entry) => Object.keys(entry.texts)).map(column("texts", "words")),
    ...names((entry) => Object.keys(entry.figures)).map(figure),
    entries.some((entry) => entry.sentence) && carried("Read in", (entry) => entry.sentence),
    entries.some(remark) && { ...carried("Remarks", remark, drawRemark), className: "words" },
    ...names((entry) => entry.cells.map(([name]) => name)).map(inputColumn),
  ].filter(Boolean);
}

/**
 * Create the results in `root`. `contentOf` returns an entry's `readings` (its scored texts), `choices` or
 * `comparison`, perhaps as a promise. `compare`, if given, opens a hosted reply in the Compare tab.
 */
export function createResults(root, { scales, hosted_scales, compared_scales, histogram, look, compare }, contentOf) {
  const part = partsOf(root);
  const viewer = createViewer(part("reading"), scales, look);
  const distribution = createDistribution(part("distribution"), histogram);
  // A row has one scored text, or two if it is a minimal pair. Only the first gets charts.
  const sides = [...root.querySelectorAll(".one-side")].map((node, index) => ({
    node,
    text: viewer.addText(node.querySelector(".heatmap"), node.querySelector(".totals"), index ? null : part("charts")),
  }));
  const table = createTable(part("table"), async (entry, byVisitor) => {
    await open(entry);
    const shown = [...root.querySelectorAll(".heatmap, .options")].find((node) => node.offsetParent);
    if (byVisitor) shown?.scrollIntoView({ block: "nearest" });
  });
  let entries = [];
  let pickedEntry = null;
  let compared = null;

  function showComparison(comparison) {
    part("compared-row").hidden = !comparison;
    if (!comparison) return;
    if (!compared) {
      part("compared-row").append(root.querySelector("template").content.cloneNode(true));
      compared = createComparison(part("compared-row"), compared_scales);
    }
    compared.show(comparison);
  }

  /** Fetch an entry's content and show it, unless another is picked meanwhile. */
  async function open(entry) {
    pickedEntry = entry;
    const place = joinPresent([entry.file, entry.number && `row ${entry.number}`], ", ");
    let content = {};
    let error = entry.error;
    try {
      if (!error) content = await contentOf(entry);
    } catch (failure) {
      error = failure.message;
    }
    if (pickedEntry !== entry) return;
    const { readings: scorings = [], choices, comparison, hosted } = content;
    const wasHosted = !part("hosted").hidden;
    if (wasHosted !== Boolean(hosted)) viewer.useScales(hosted ? hosted_scales : scales);
    part("hosted").hidden = !hosted;
    const offer = compare && button("Compare with a local model", () => compare(hosted));
    fill(part("hosted"), hosted ? [help(HOSTED), offer] : []);
    part("reading").hidden = Boolean(choices || comparison);
    showComparison(comparison);
    drawRowChoices(part("options"), place, content);
    const remarks = joinPresent([entry.sentence && `read in “${entry.sentence}”`, ...entry.notes]);
    showMessage(part("place"), joinPresent([place, error ?? remarks], ": "), Boolean(error));
    part("charts").hidden = !scorings[0]?.figures;
    // In reverse, so that the shared inspector ends on the first text.
    for (const [index, { node, text }] of [...sides.entries()].reverse()) {
      node.hidden = !scorings[index];
      node.querySelector("h3").hidden = scorings.length < 2;
      text.clear();
      if (!scorings[index]) continue;
      text.append(unpackTokens(scorings[index].tokens));
      text.finish(scorings[index]);
    }
  }

  /** Warn that the results are incomplete, if `state` says that their run was stopped or failed. */
  function markAs(state) {
    const ending = { stopped: "was stopped", failed: "failed" }[state];
    const textContent = `These results are incomplete: their run ${ending} before its end.`;
    if (!ending) return;
    Object.assign(part("incomplete"), { hidden: false, textContent });
    distribution.drawNow();
  }

  /** Draw what is known only once all rows are in. */
  function finish({ accuracies = [], suites = [], conditions = [] }) {
    distribution.drawNow();
    drawAccuracies(part("accuracies"), accuracies);
    drawConfusions(part("confusions"), accuracies);
    fill(part("suites"), [suites.map(drawSuite), conditions.map(drawConditions)]);
    if (suites.length || conditions.length) root.hidden = false;
  }

  return {
    markAs,
    get entries() {
      return entries;
    },
    get look() {
      return viewer.look;
    },
    clear() {
      entries = [];
      pickedEntry = null;
      root.hidden = true;
      part("incomplete").hidden = true;
      table.clear();
      finish({});
    },
    append(added) {
      entries = entries.concat(added);
      root.hidden = !entries.length;
      if (!entries.length) part("reading").hidden = true;
      for (const entry of added) markAs(entry.state);
      part("table").hidden = entries.length < 2;
      table.show(columnsOf(entries), entries);
      distribution.update(entries);
      if (!pickedEntry && entries.length) table.pick(entries.find((entry) => !entry.error) ?? entries[0]);
    },
    finish,
  };
}
