// Results that the server keeps for this visitor: see `serving/kept.py`.

import { button, download, make, showMessage } from "../frame/dom.js";
import { LOST } from "../frame/runs.js";

const HEATMAP_EXPORTS = [
  ["JSON", "json"],
  ["CSV by token", "csv", "token"],
  ["CSV by word", "csv", "word"],
  ["CSV by text", "csv", "text"],
  ["HTML", "html"],
  ["SVG", "svg"],
];
export const TABLE_EXPORTS = [["Your table", "table", "text"], ...HEATMAP_EXPORTS];

export async function fetchKept(path) {
  const response = await fetch(`${window.gradio_config.root}/gradio_api/results/${path}`).catch(() => null);
  if (response?.ok) return response;
  const refusal = await response?.json().catch(() => null);
  throw new Error(refusal?.detail ?? refusal?.error?.message ?? LOST);
}

/** `current` has the results' `key`, a `name` for files, the `unit` shown, and perhaps a `group`,
 * the count of `rows` on screen and the `state` in which their run ended, or a comparison's `colour`. */
export async function saveKept(notice, current, format, rowUnit) {
  const { key, name, unit = "", ...more } = current;
  try {
    const { group = "", rows = 1, state = "complete", colour = "change" } = more;
    const query = new URLSearchParams({ format, unit: rowUnit ?? unit, group, rows, state, colour });
    const response = await fetchKept(`${key}?${query}`);
    const ending = format === "table" ? "scored.csv" : `${rowUnit ? `${rowUnit}s` : "surprise"}.${format}`;
    download(`${name}-${ending}`, await response.blob());
  } catch (error) {
    showMessage(notice, error.message, true);
  }
}

export function drawExports(root, notice, current, formats = HEATMAP_EXPORTS) {
  const buttons = formats.map(([label, ...what]) => button(label, () => saveKept(notice, current(), ...what)));
  root.append(make("span.chips-title", "Export"), ...buttons);
}
