// Fetching and saving the results that the server stores for this visitor: see `serving/result_store.py`.

import { apiUrl, whyFailed } from "../frame/connection.js";
import { button, download, make, showMessage } from "../frame/dom.js";

// Each export has a label, a format, and perhaps the unit of its rows.
const HEATMAP_EXPORTS = [
  ["JSON", "json"],
  ["CSV by token", "csv", "token"],
  ["CSV by word", "csv", "word"],
  ["CSV by text", "csv", "text"],
  ["HTML", "html"],
  ["SVG", "svg"],
];
export const TABLE_EXPORTS = [["Your table", "table", "text"], ...HEATMAP_EXPORTS];
export const CHOICE_EXPORTS = [
  ["Your table", "table", "text"],
  ["JSON", "json"],
  ["CSV by choice", "csv", "choice"],
  ["HTML", "html"],
];
export const SUMMARY_EXPORTS = [["Summary as CSV", "csv"]];
export const CONDITION_EXPORTS = [...SUMMARY_EXPORTS, ["Plot as SVG", "svg"]];
export const SUITE_EXPORTS = [
  ["Regions as CSV", "csv"],
  ["Verdicts as JSON", "json"],
  ["Plots as SVG", "svg"],
];

/** Fetch a stored result, or throw an error that says why it cannot be had. */
export async function fetchStored(path) {
  const response = await fetch(apiUrl(`results/${path}`)).catch(() => null);
  if (response?.ok) return response;
  const refusal = response?.status !== 401 && (await response?.json().catch(() => null));
  throw new Error(refusal?.detail ?? refusal?.error?.message ?? whyFailed(response));
}

/**
 * Download the results under `key`, as a file called after `name`, and show any failure in `notice`. The other fields,
 * such as `colouring` or `rows`, make the export match the screen: see `server/downloads.py`.
 */
export async function saveStored(notice, { key, name, ...onScreen }, format, unit) {
  try {
    const response = await fetchStored(`${key}?${new URLSearchParams({ ...onScreen, format, ...(unit && { unit }) })}`);
    download(fileName(name, onScreen, format, unit), await response.blob());
    if (notice.classList.contains("failed")) showMessage(notice, "");
  } catch (error) {
    showMessage(notice, error.message, true);
  }
}

function fileName(name, onScreen, format, unit) {
  if (format === "table") return `${name}-scored.csv`;
  const part = ["suites", "summary"].find((flag) => onScreen[flag]);
  if (part) return `${name}-${part}.${format}`;
  return unit ? `${name}-${unit}s.${format}` : `${name}-surprise.${format}`;
}

/** Draw a button for each format. `current` returns what `saveStored` takes. A failure is told beside the buttons. */
export function drawExports(root, current, formats = HEATMAP_EXPORTS, title = "Export") {
  const notice = make("span.status.export-notice", [], { role: "status" });
  const buttons = formats.map(([label, ...what]) => button(label, () => saveStored(notice, current(), ...what)));
  root.replaceChildren(make("span.chips-title", title), ...buttons, notice);
}
