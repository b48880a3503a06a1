// One row of a test: its prompt, and how likely each of its choices was.

import { fill, help, make } from "../frame/dom.js";
import { formatChance, formatNumber } from "../frame/format.js";
import { drawTable } from "../results/overview.js";

export function drawRowChoices(root, place, { prompt, choices }) {
  root.hidden = !choices;
  if (!choices) return;
  const rows = choices.map(({ letter, text, is_right, share, logprob }) => [
    `${letter ? `${letter}. ` : ""}${text}${is_right ? " ✓ the answer" : ""}`,
    formatChance(share),
    formatNumber(logprob, 3),
  ]);
  fill(root, [
    make("p.status", place),
    make("p.prompt", prompt, { dir: "auto" }),
    drawTable(["Choice", "Share", "Log-probability"], rows),
    help(`Together the choices have a chance of ${formatChance(choices[0].coverage)}, which the shares divide up.`),
  ]);
}
