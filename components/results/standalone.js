// Starts an exported HTML file, whose data is in the elements before this script.

import { createResults } from "./results.js";

const readAll = (name) => [...document.querySelectorAll(`script.${name}`)].map((node) => JSON.parse(node.textContent));
const [about] = readAll("about");

document.body.classList.toggle("dark", matchMedia("(prefers-color-scheme: dark)").matches);
const results = createResults(
  document.querySelector(".results"),
  about.scales,
  (entry) => entry.readings,
  about.unit === "word" ? "word" : "token",
);
results.append(readAll("result").map(({ entry, readings }) => ({ ...entry, readings })));
results.finish(about.accuracies);
