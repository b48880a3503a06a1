// Starts an exported HTML file, whose data is in the elements before this script.

import { readExport } from "../results/embedded_data.js";
import { createResults } from "../results/results.js";

const { about, results, suites } = readExport();
const drawn = createResults(document.querySelector(".results"), about, (entry) => entry.content);
drawn.append(results.map(({ entry, ...content }) => ({ ...entry, content })));
drawn.finish({ ...about, suites });
