// A colour scale's swatches, and the sentence that explains them.

import { fill, make } from "../frame/dom.js";

export function drawLegend(root, scale) {
  const swatches = scale.labels.map((label) => make("span", label));
  for (const [index, swatch] of swatches.entries()) swatch.dataset.shade = scale.shades[index];
  const [low, high] = scale.ends.map((end) => make("span", end));
  fill(root, [
    swatches.length > 0 && make("div.ramp", [low, make("span.swatches", swatches), high]),
    make("p", scale.help),
  ]);
}
