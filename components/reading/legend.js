import { make } from "../frame/dom.js";

export function drawLegend(root, scale) {
  const swatches = scale.shades.map((shade, index) => {
    const swatch = make("span", {}, scale.labels[index]);
    swatch.dataset.shade = shade;
    return swatch;
  });
  const [low, high] = scale.ends.map((end) => make("span", {}, end));
  root.replaceChildren(
    make("div", { className: "ramp" }, low, make("span", { className: "swatches" }, ...swatches), high),
    make("p", {}, scale.help),
  );
}
