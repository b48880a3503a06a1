// "By layer": a grid of what each layer would predict, for the tokens around the chosen one.
// This is the logit lens. A `position` is a token's index in the text, and the grid starts at `firstPosition`.

import { button, fill, help, make, showMessage } from "../frame/dom.js";
import { formatNumber } from "../frame/format.js";
import { ENDED, WAITING } from "../frame/run_client.js";
import { shadeOf } from "../heatmap/heatmap.js";
import { drawGuesses, drawToken } from "../heatmap/inspector.js";
import { drawLegend } from "../heatmap/legend.js";
import { tokenAt, unpackTokens } from "../heatmap/tokens.js";
import { createChart } from "../plots/chart.js";
import { ask, propsOf } from "../questions/channel.js";

// Each key's step through the layers, and along the text.
const MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [1, 0], ArrowDown: [-1, 0] };

/** Create the panel, which opens in `root`. */
export function createLens(root) {
  const notice = make("p.status", [], { role: "status" });
  const grid = make("div.layers", [], {
    tabIndex: 0,
    role: "group",
    ariaLabel: "Layers; arrow keys move between cells",
  });
  const details = make("aside.inspector", [], { ariaLabel: "Layer inspector" });
  const legend = make("div.legend");
  const header = make("header", [make("h2", "When did the model know?"), button("Close", close, "link")]);
  fill(root, [make("div.text-side", [header, notice, grid, legend]), details]);
  let source = null; // what is asked about, and its heatmap
  let layers = [];
  let figures = [];
  let firstPosition = 0;
  let layer = 0;
  let position = 0;
  let stop = null;
  const chart = createChart("by-layer", { onPick: ({ x }) => choose(x - 1, position) });

  function close() {
    stop?.();
    if (root.contains(document.activeElement)) source.heatmap.focus();
    source = null;
    layers = [];
    root.hidden = true;
  }

  /** Show the run's status, and once it has ended, the grid, with the last layer selected. */
  function receive(view) {
    if (!source) return;
    root.dataset.state = view.state;
    const messages = { ...WAITING, reading: "Reading the layers…", stopped: "Stopped.", done: source.payload.model };
    showMessage(notice, view.message ?? messages[view.state], view.state === "failed");
    if (!ENDED.includes(view.state)) return;
    layers = view.layers?.map(unpackTokens) ?? [];
    figures = JSON.parse(view.figures ?? "[]");
    firstPosition = view.first;
    layer = layers.length - 1;
    draw();
    root.scrollIntoView({ block: "nearest" });
  }

  /** Show a token's column, asking the server if the grid does not have it. */
  function show(next) {
    position = next;
    if (layers[0]?.[position - firstPosition]) draw();
    else stop = ask("lens", { ...source.payload, index: position }, receive);
  }

  /** Select a cell, and its token in the heatmap. */
  function choose(nextLayer, next) {
    if (!layers[nextLayer]?.[next - firstPosition]) return;
    layer = nextLayer;
    const span = source.heatmap.spans.find(({ tokens }) => tokens?.some((token) => token.position === next));
    source.heatmap.pin(span ?? source.heatmap.slot, { isClick: false });
    show(next);
  }

  function drawCell(token, row, column) {
    const cell = make("td", token.rank === null ? "–" : drawToken(token.alternatives[0].text));
    cell.dataset.shade = shadeOf(token.rank, propsOf("lens").colours);
    cell.classList.toggle("selected", row === layer && firstPosition + column === position);
    return Object.assign(cell, { onclick: () => choose(row, firstPosition + column) });
  }

  function draw() {
    if (!layers[0]?.[position - firstPosition]) {
      fill(grid, []);
      fill(details, []);
      return;
    }
    const drawHead = (token, column) =>
      make(firstPosition + column === position ? "th.pinned" : "th", drawToken(token.text || "…"), {
        scope: "col",
        onclick: () => choose(layer, firstPosition + column),
      });
    const rows = layers.map((tokens, row) =>
      make("tr", [make("th", row + 1, { scope: "row" }), tokens.map((token, n) => drawCell(token, row, n))]),
    );
    const head = make("tr", [make("th", "Layer"), layers[0].map(drawHead)]);
    fill(grid, make("table", [make("thead", head), make("tbody", rows.reverse())]));
    grid.querySelector(".pinned").scrollIntoView({ block: "nearest", inline: "nearest", container: "nearest" });
    drawLegend(legend, propsOf("lens").colours);
    drawDetails(layers.map((tokens) => tokenAt(tokens, position - firstPosition)));
  }

  /** Draw the selected layer's guesses, and the token's rank in every layer. */
  function drawDetails(byLayer) {
    const token = byLayer[layer];
    if (token.rank === null) return fill(details, help("Nothing comes before this token, so it is not predicted."));
    const lastMissed = byLayer.findLastIndex(({ rank }) => rank > 1) + 1; // layers are counted from 1
    const settled = lastMissed + 1;
    const ending = `It ends at rank ${formatNumber(byLayer.at(-1).rank)}.`;
    fill(details, [
      make("h2", [drawToken(token.text), make("span", `layer ${layer + 1} · rank ${formatNumber(token.rank)}`)]),
      help(settled <= byLayer.length ? `It is the first choice from layer ${settled} on.` : ending),
      drawGuesses(token, null, `Layer ${layer + 1} expected`),
      chart.node,
    ]);
    chart.draw(figures[position - firstPosition]);
    chart.mark([layer + 1, token.rank]);
  }

  grid.onkeydown = (event) => {
    if (!MOVES[event.key]) return;
    event.preventDefault();
    choose(layer + MOVES[event.key][0], position + MOVES[event.key][1]);
  };

  return {
    close,
    /** Move an open lens to the span that the visitor chose. Close it if the span is in another heatmap. */
    follow(span, heatmap) {
      if (source?.heatmap !== heatmap) close();
      else if (span.scored) show(span.position);
    },
    /** Open the panel at a span, or close it if that span is the one shown. */
    toggle(payload, span, heatmap) {
      if (source?.heatmap === heatmap && position === span.position) return close();
      source = { payload, heatmap };
      layers = [];
      root.hidden = false;
      draw();
      show(span.position);
      root.scrollIntoView({ block: "nearest" });
    },
  };
}
