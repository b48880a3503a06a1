// "By layer": a grid of what each layer would predict, for the tokens around the chosen one.

import { button, fill, help, make, showMessage } from "../frame/dom.js";
import { formatNumber } from "../frame/format.js";
import { ENDED, WAITING } from "../frame/runs.js";
import { createChart } from "../plots/chart.js";
import { shadeOf } from "../reading/heatmap.js";
import { drawGuesses, drawToken } from "../reading/inspector.js";
import { drawLegend } from "../reading/legend.js";
import { tokenAt, unpackTokens } from "../reading/tokens.js";
import { ask, propsOf } from "./asking.js";

const MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [1, 0], ArrowDown: [-1, 0] };

/** The panel opens in `root`. */
export function createLens(root) {
  const notice = make("p.status", [], { role: "status" });
  const grid = make("div.layers", [], {
    tabIndex: 0,
    role: "group",
    ariaLabel: "Layers; arrow keys move between cells",
  });
  const [details, legend] = [make("aside.inspector", [], { ariaLabel: "Layer inspector" }), make("div.legend")];
  const header = make("header", [make("h2", "When did the model know?"), button("Close", close, "link")]);
  fill(root, [make("div.text-side", [header, notice, grid, legend]), details]);
  let source = null; // what is asked about, and its heatmap
  let [layers, figures, first, layer, position, stop] = [[], [], 0, 0, 0, null];
  const chart = createChart("by-layer", { onPick: ({ x }) => choose(x - 1, position) });

  function close() {
    stop?.();
    if (root.contains(document.activeElement)) source.heatmap.focus();
    [source, layers, root.hidden] = [null, [], true];
  }

  function receive(view) {
    if (!source) return;
    root.dataset.state = view.state;
    const said = { ...WAITING, reading: "Reading the layers…", stopped: "Stopped.", done: source.asked.model };
    showMessage(notice, view.message ?? said[view.state], view.state === "failed");
    if (!ENDED.includes(view.state)) return;
    [layers, figures, first] = [view.layers?.map(unpackTokens) ?? [], JSON.parse(view.figures ?? "[]"), view.first];
    layer = layers.length - 1;
    draw();
    root.scrollIntoView({ block: "nearest" });
  }

  function show(next) {
    position = next;
    if (layers[0]?.[position - first]) draw();
    else stop = ask("lens", { ...source.asked, index: position }, receive);
  }

  function choose(nextLayer, next) {
    if (!layers[nextLayer]?.[next - first]) return;
    layer = nextLayer;
    source.heatmap.pin(
      source.heatmap.spans.find((span) => span.tokens?.some((token) => token.position === next)) ?? source.heatmap.slot,
      false,
      false,
    );
    show(next);
  }

  function drawCell(token, own, column) {
    const cell = make("td", token.rank === null ? "–" : drawToken(token.alternatives[0].text));
    cell.dataset.shade = shadeOf(token.rank, propsOf("lens").colours);
    cell.classList.toggle("selected", own === layer && first + column === position);
    return Object.assign(cell, { onclick: () => choose(own, first + column) });
  }

  function draw() {
    if (!layers[0]?.[position - first]) return [grid, details].map((node) => fill(node, []));
    const drawHead = (token, column) =>
      make(first + column === position ? "th.pinned" : "th", drawToken(token.text || "…"), {
        scope: "col",
        onclick: () => choose(layer, first + column),
      });
    const rows = layers.map((tokens, own) =>
      make("tr", [make("th", own + 1, { scope: "row" }), tokens.map((token, n) => drawCell(token, own, n))]),
    );
    const head = make("tr", [make("th", "Layer"), layers[0].map(drawHead)]);
    fill(grid, make("table", [make("thead", head), make("tbody", rows.reverse())]));
    grid.querySelector(".pinned").scrollIntoView({ block: "nearest", inline: "nearest", container: "nearest" });
    drawLegend(legend, propsOf("lens").colours);
    drawDetails(layers.map((tokens) => tokenAt(tokens, position - first)));
  }

  function drawDetails(byLayer) {
    const token = byLayer[layer];
    if (token.rank === null) return fill(details, help("Nothing comes before this token, so it is not predicted."));
    const settled = byLayer.findLastIndex(({ rank }) => rank > 1) + 2;
    const ending = `It ends at rank ${formatNumber(byLayer.at(-1).rank)}.`;
    fill(details, [
      make("h2", [drawToken(token.text), make("span", `layer ${layer + 1} · rank ${formatNumber(token.rank)}`)]),
      help(settled <= byLayer.length ? `It is the first choice from layer ${settled} on.` : ending),
      drawGuesses(token, null, `Layer ${layer + 1} expected`),
      chart.node,
    ]);
    chart.draw(figures[position - first]);
    chart.mark([layer + 1, token.rank]);
  }

  grid.onkeydown = (event) => {
    if (!MOVES[event.key]) return;
    event.preventDefault();
    choose(layer + MOVES[event.key][0], position + MOVES[event.key][1]);
  };

  return {
    close,
    /** Go to a span that the visitor chose in a heatmap. */
    follow(span, heatmap) {
      if (source?.heatmap !== heatmap) close();
      else if (span.scored) show(span.position);
    },
    /** Asking again about the token that is shown closes the panel. */
    toggle(asked, span, heatmap) {
      if (source?.heatmap === heatmap && position === span.position) return close();
      [source, layers, root.hidden] = [{ asked, heatmap }, [], false];
      draw();
      show(span.position);
      root.scrollIntoView({ block: "nearest" });
    },
  };
}
