// Starts an exported comparison, whose data is in the elements before this script.

import { createComparison } from "../compare/comparison_view.js";
import { make } from "../frame/dom.js";
import { joinPresent } from "../frame/format.js";
import { readExport } from "../results/embedded_data.js";

const { about, results } = readExport();
for (const result of results) {
  const title = joinPresent([result.place, result.error], ": ");
  if (title) document.querySelector("main").append(make(result.error ? "p.status.failed" : "p.status", title));
  if (result.error) continue;
  const root = document.querySelector("template").content.firstElementChild.cloneNode(true);
  document.querySelector("main").append(root);
  createComparison(root, about.scales).show(result, about.colouring);
}
