// The Token surprise tab: asks for scores, and draws them as they arrive.

let scale = props.scales[0];
const heatmap = createHeatmap(part("heatmap"), (span) => shadeOf(span.scored ? span[scale.key] : null, scale), inspect);
let asked = null; // the latest request
let reply = null; // if a chat's reply was opened here: its model, text, ids and conversation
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
    drawn = { run: view.run, slices: 0, tokens: 0, makeSpans: createSpanMaker(), asked, options: view.options };
    heatmap.clear();
    drawInspector(part("inspector"), null);
    part("welcome").hidden = true;
    part("heatmap").hidden = false;
  }
  for (const slice of view.slices.slice(drawn.slices)) {
    const rows = JSON.parse(slice);
    heatmap.append(drawn.makeSpans(rows));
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
  const [text, model] = [findBox(props.box).value, chosenModel()];
  const asSampled = reply?.text === text && reply.model === model;
  asked = { model, text: asSampled ? reply.ids : text, context: reply?.context ?? findBox("context").value };
  runs.start(asked);
}

function inspect(span) {
  const replace = (text) => {
    const before = heatmap.spans.slice(0, span.index).map((each) => each.text).join("");
    const whole = findBox(props.box).value;
    if (!whole.startsWith(before + span.text)) return showMessage(part("notice"), "The text has changed; score it again first.", true);
    fillBox(props.box, before + text + whole.slice(before.length + span.text.length));
    score();
  };
  drawInspector(part("inspector"), span, {
    hint: "Pick one to put it in the text.",
    canPick: (other) => other.isWhole,
    pick: (other) => replace(other.text),
    type: replace,
    why: () => askWhy({ ...drawn.asked, index: span.position, options: drawn.options }, span.text),
  });
}

function setReply(opened) {
  reply = opened;
  part("as-reply").hidden = !reply;
  if (reply) part("as-reply").firstChild.textContent = `Read as a reply to a chat of ${plural(reply.context.length, "message")}.`;
}

function scoreText(text, opened = null) {
  setReply(opened);
  fillBox(props.box, text);
  score();
}

function drawColouring(choice, index) {
  const onchange = () => {
    scale = choice;
    heatmap.recolour();
    drawLegend(part("legend"), scale);
  };
  const radio = make("input", { type: "radio", name: "colouring", checked: index === 0, onchange });
  return make("label", { className: "chip" }, radio, choice.name);
}

function onTyping(event) {
  if (!event.isTrusted || event.target !== findBox(props.box)) return;
  clearTimeout(typingPause);
  if (part("live").checked && event.target.value) typingPause = setTimeout(score, TYPING_PAUSE_MS);
}

document.addEventListener("input", onTyping);
part("forget").onclick = () => scoreText(findBox(props.box).value);
part("live").checked = props.live;
part("score").onclick = score;
part("stop").onclick = () => runs.stop();
part("examples").append(...Object.entries(props.examples).map(([name, text]) => button(name, () => scoreText(text))));
part("colourings").append(...props.scales.map(drawColouring));
drawLegend(part("legend"), props.scales[0]);
drawInspector(part("inspector"), null);

const keptText = keepOverReload("text", () => findBox(props.box).value);
whenPresent([props.box, "context"]).then(() => {
  if (keptText && !findBox(props.box).value) fillBox(props.box, keptText);
  whenOpenedWith("Token surprise", (opened) => scoreText(opened.text, opened));
});
