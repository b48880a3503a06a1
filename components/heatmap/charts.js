// A text's three charts. Pointing at one shows the span in the heatmap, and all mark the span that
// the heatmap shows.

import { fill } from "../frame/dom.js";
import { shadeOf } from "../heatmap/heatmap.js";
import { createChart, linkedTo } from "../plots/chart.js";

export function createCharts(root, heatmap, rankScale) {
  // A band is a range of ranks, such as 11–100. This returns its index.
  const bandOf = ({ rank }) => rankScale.shades.indexOf(shadeOf(rank, rankScale));
  const charts = {
    surprisal: createChart("along", linkedTo(heatmap)),
    ranks: createChart("ranks", { onPoint: (point) => heatmap.lightBand(point?.pointIndex ?? null) }),
    entropy: createChart("entropy", linkedTo(heatmap)),
  };
  fill(
    root,
    Object.values(charts).map(({ node }) => node),
  );
  let counts = [];
  return {
    draw(figures) {
      counts = figures.ranks.data[0].y;
      for (const span of heatmap.spans) if (span.scored) span.node.dataset.bands = span.tokens.map(bandOf).join(" ");
      for (const [name, chart] of Object.entries(charts)) chart.draw(figures[name]);
    },
    /** Ring a span's point in each chart. */
    mark(span) {
      charts.surprisal.mark(span.scored && [span.first + 1, span.surprisal]);
      charts.ranks.mark(span.scored && [bandOf(span), counts[bandOf(span)] / 2]);
      charts.entropy.mark(span.scored && span.entropy !== null && [span.entropy, span.surprisal]);
    },
  };
}
