// The Token surprise tab: asks for scores, and draws them as they arrive.

const heatmap = createHeatmap(part("heatmap"), props.scales[0], (span) => drawInspector(part("inspector"), span));
const TYPING_PAUSE_MS = 300;
let typingPause = null;
let drawn = { run: null, slices: 0, tokens: 0 };

const runs = createRuns((view) => {
  if (view.slices) drawTokens(view);
  if (view.state === "done") {
    drawSummary(part("summary"), view, heatmap.spans, (span) => heatmap.pin(span, true));
    heatmap.suggest(mostTelling(heatmap.spans));
  }
  // While a text is read again, the last summary stays, dimmed, so that the page does not jump.
  if (view.slices && !runs.busy) part("summary").hidden = view.state !== "done";
  part("surprise").dataset.state = view.state;
  part("stop").disabled = !runs.busy;
  part("progress").hidden = !runs.busy;
  part("progress").value = view.slices ? drawn.tokens / view.total : 0;
  showMessage(part("notice"), describe(view), view.state === "failed");
});

function drawTokens(view) {
  const scrolled = part("heatmap").scrollTop;
  if (drawn.run !== view.run) {
    drawn = { run: view.run, slices: 0, tokens: 0 };
    heatmap.clear();
    drawInspector(part("inspector"), null);
    part("welcome").hidden = true;
    part("heatmap").hidden = false;
  }
  for (const slice of view.slices.slice(drawn.slices)) {
    const rows = JSON.parse(slice);
    heatmap.append(rows);
    drawn.slices += 1;
    drawn.tokens += rows.length;
  }
  part("heatmap").scrollTop = scrolled;
}

function describe(view) {
  const count = `${formatNumber(drawn.tokens)} of ${plural(view.total, "token")}`;
  if (view.state === "reading") return `Scored ${count}…`;
  if (view.state === "stopped") return view.slices ? `Stopped after ${count}.` : "Stopped.";
  return WAITING[view.state] ?? view.message ?? view.notes.join(" ");
}

function score() {
  clearTimeout(typingPause);
  runs.start({ text: findBox(props.box).value });
}

function scoreExample(text) {
  fillBox(props.box, text);
  score();
}

function drawColouring(scale, index) {
  const onchange = () => {
    heatmap.colour(scale);
    drawLegend(part("legend"), scale);
  };
  const radio = make("input", { type: "radio", name: "colouring", checked: index === 0, onchange });
  return make("label", { className: "chip" }, radio, scale.name);
}

function onTyping(event) {
  if (!event.isTrusted || event.target !== findBox(props.box)) return;
  clearTimeout(typingPause);
  if (part("live").checked && event.target.value) typingPause = setTimeout(score, TYPING_PAUSE_MS);
}

document.addEventListener("input", onTyping);
part("live").checked = props.live;
part("score").onclick = score;
part("stop").onclick = () => runs.stop();
part("examples").append(...Object.entries(props.examples).map(([name, text]) => button(name, () => scoreExample(text))));
part("colourings").append(...props.scales.map(drawColouring));
drawLegend(part("legend"), props.scales[0]);
drawInspector(part("inspector"), null);

const keptText = keepOverReload("text", () => findBox(props.box).value);
if (keptText && !findBox(props.box).value) fillBox(props.box, keptText);
