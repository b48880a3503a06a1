// One of the figures that `plots/*.py` make, drawn by Plotly. Its script is large, so it is fetched
// only once a chart is to be seen.

import { apiUrl } from "../frame/connection.js";
import { make } from "../frame/dom.js";

const TOOLS = ["zoomIn2d", "zoomOut2d", "resetScale2d", "toImage"];
const CONFIG = {
  modeBarButtons: [TOOLS],
  displaylogo: false,
  showTips: false,
  toImageButtonOptions: { format: "svg", filename: "token-surprise" },
};
let loading = null;

function loadPlotly() {
  loading ??= new Promise((onload, onerror) => {
    if (window.Plotly)
      onload(); // an exported file holds it
    else document.head.append(make("script", [], { src: apiUrl("scripts/plotly/plotly.min.js"), onload, onerror }));
  });
  return loading.then(() => window.Plotly);
}

/** Create an empty chart. `onPoint` gets the point under the pointer, or null, and `onPick` the one that is clicked. */
export function createChart(name, { onPoint, onPick } = {}) {
  const plot = make("div.plot");
  const marker = make("span.marker", [], { hidden: true });
  const failure = make("p.status", "This chart needs the server, and will be drawn when that is back.", {
    hidden: true,
  });
  const node = make(`figure.chart.${name}`, [plot, marker, failure]);
  let figure = null;
  let marked = null;
  let revision = 0;
  let renderedKey = null;
  let isInView = false;

  /** Draw the figure, if it is visible and it or its width has changed. */
  async function render() {
    const width = plot.clientWidth;
    const height = plot.clientHeight;
    if (!figure || !width || renderedKey === `${[revision, width]}`) return;
    if (!isInView && !window.Plotly) return; // loading it would hold up the page for a second
    renderedKey = `${[revision, width]}`;
    const Plotly = await loadPlotly().catch(() => null);
    failure.hidden = Boolean(Plotly);
    if (!Plotly) {
      loading = null;
      renderedKey = null;
      return addEventListener("online", render, { once: true });
    }
    const { data, layout } = structuredClone(figure); // Plotly writes into what it is given
    const isFirst = !plot.on;
    const dragmode = matchMedia("(pointer: coarse)").matches ? false : "zoom"; // a finger scrolls
    await Plotly.react(plot, data, { ...layout, width, height, dragmode, uirevision: revision }, CONFIG);
    if (isFirst) listen();
    placeMarker();
  }

  function listen() {
    plot.on("plotly_hover", ({ points }) => onPoint?.(points[0]));
    plot.on("plotly_unhover", () => onPoint?.(null));
    plot.on("plotly_click", ({ points }) => onPick?.(points[0]));
    plot.on("plotly_relayout", placeMarker);
  }

  /** Move the ring to the marked point. It lies over the chart, so that moving it costs no redrawing. */
  function placeMarker() {
    // This is Plotly's rectangle over the plotting area.
    const area = plot.querySelector(".nsewdrag");
    marker.hidden = true;
    if (!marked || !area) return;
    const share = ({ type, range: [from, to] }, value) =>
      ((type === "log" ? Math.log10(value) : value) - from) / (to - from);
    const across = share(plot.layout.xaxis, marked[0]);
    const up = share(plot.layout.yaxis, marked[1]);
    const [x, y, width, height] = ["x", "y", "width", "height"].map((side) => area[side].baseVal.value);
    marker.hidden = ![across, up].every((fraction) => fraction >= 0 && fraction <= 1);
    marker.style.translate = `${x + across * width}px ${y + (1 - up) * height}px`;
  }

  new ResizeObserver(render).observe(plot);
  new IntersectionObserver((changes) => {
    isInView = changes.at(-1).isIntersecting;
    render();
  }).observe(plot);
  return {
    node,
    draw(next) {
      figure = next;
      marked = null;
      revision += 1;
      render();
    },
    /** Ring the point `[x, y]`, or none. */
    mark(point) {
      marked = point;
      placeMarker();
    },
  };
}

/** Return chart handlers that show or pin a point's span in `heatmap`. A point's `customdata` is its span's `first`. */
export function linkedTo(heatmap) {
  const spanOf = (point) => point && heatmap.spans.find((span) => span.first === point.customdata);
  return {
    onPoint: (point) => heatmap.point(spanOf(point)),
    onPick: (point) => heatmap.pin(spanOf(point), { reveal: true }),
  };
}
