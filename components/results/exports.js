// Results that the server keeps for this visitor: see `serving/result_store.py`.

import { addressOf, whyFailed } from "../frame/connection.js";
import { button, download, make, showMessage } from "../frame/dom.js";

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

export async function fetchKept(path) {
  const response = await fetch(addressOf(`results/${path}`)).catch(() => null);
  if (response?.ok) return response;
  const refusal = response?.status !== 401 && (await response?.json().catch(() => null));
  throw new Error(refusal?.detail ?? refusal?.error?.message ?? whyFailed(response));
}

/** `current` has the results' `key`, a `name` for files, and what the screen shows of them: see `downloads.py`. */
export async function saveKept(notice, { key, name, ...shown }, format, unit) {
  try {
    const response = await fetchKept(`${key}?${new URLSearchParams({ ...shown, format, ...(unit && { unit }) })}`);
    const part = ["suites", "summary"].find((each) => shown[each]);
    const what = format === "table" ? "scored" : (part ?? (unit ? `${unit}s` : "surprise"));
    download(`${name}-${what}.${format === "table" ? "csv" : format}`, await response.blob());
    if (notice.classList.contains("failed")) showMessage(notice, "");
  } catch (error) {
    showMessage(notice, error.message, true);
  }
}

/** A failure is told beside the buttons. */
export function drawExports(root, current, formats = HEATMAP_EXPORTS, title = "Export") {
  const notice = make("span.status.export-notice", [], { role: "status" });
  const buttons = formats.map(([label, ...what]) => button(label, () => saveKept(notice, current(), ...what)));
  root.replaceChildren(make("span.chips-title", title), ...buttons, notice);
}
