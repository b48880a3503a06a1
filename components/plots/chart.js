// One of the figures that `plots/*.py` make, drawn by Plotly. Its script is large, so it is fetched
// only once a chart is to be seen.

import { addressOf } from "../frame/connection.js";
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
    else document.head.append(make("script", [], { src: addressOf("scripts/plotly/plotly.min.js"), onload, onerror }));
  });
  return loading.then(() => window.Plotly);
}

/** `onPoint` gets the point under the pointer, or null, and `onPick` the one that is clicked. */
export function createChart(name, { onPoint, onPick } = {}) {
  const [plot, marker] = [make("div.plot"), make("span.marker", [], { hidden: true })];
  const failure = make("p.status", "This chart needs the server, and will be drawn when that is back.", {
    hidden: true,
  });
  const node = make(`figure.chart.${name}`, [plot, marker, failure]);
  let [figure, marked, revision, drawn] = [null, null, 0, null];

  async function render() {
    const [width, height] = [plot.clientWidth, plot.clientHeight];
    if (!figure || !width || drawn === `${[revision, width]}`) return;
    drawn = `${[revision, width]}`;
    const Plotly = await loadPlotly().catch(() => null);
    failure.hidden = Boolean(Plotly);
    if (!Plotly) {
      [loading, drawn] = [null, null];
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

  /** It lies over the chart, so that moving it costs no redrawing. */
  function placeMarker() {
    const area = plot.querySelector(".nsewdrag");
    marker.hidden = true;
    if (!marked || !area) return;
    const share = ({ type, range: [from, to] }, value) =>
      ((type === "log" ? Math.log10(value) : value) - from) / (to - from);
    const [across, up] = [share(plot.layout.xaxis, marked[0]), share(plot.layout.yaxis, marked[1])];
    const [x, y, width, height] = ["x", "y", "width", "height"].map((side) => area[side].baseVal.value);
    marker.hidden = ![across, up].every((each) => each >= 0 && each <= 1);
    marker.style.translate = `${x + across * width}px ${y + (1 - up) * height}px`;
  }

  new ResizeObserver(render).observe(plot);
  return {
    node,
    draw(next) {
      [figure, marked, revision] = [next, null, revision + 1];
      render();
    },
    /** Ring the point `[x, y]`, or none. */
    mark(point) {
      marked = point;
      placeMarker();
    },
  };
}

/** The events of a chart whose points each stand for a span, by the position of its `first` token. */
export function linkedTo(heatmap) {
  const spanOf = (point) => point && heatmap.spans.find((span) => span.first === point.customdata);
  return { onPoint: (point) => heatmap.point(spanOf(point)), onPick: (point) => heatmap.pin(spanOf(point), true) };
}
