// The Token surprise tab: asks for scores, and draws them as they arrive.

const reading = createReading(part("reading"), props.scales, { actionsFor });
const scored = reading.addText(part("heatmap"), part("figures"));
const SHORT_TEXT_TOKENS = 250;
let asked = null; // the latest request
let reply = null; // if a chat's reply was opened here: its model, text, ids and conversation
const TYPING_PAUSE_MS = 300;
let typingPause = null;
let drawn = { run: null, slices: 0, tokens: 0 };

const runs = createRuns((view) => {
  // Shown by words, a short text waits for them, and does not flash up as tokens first.
  const waits = reading.unit === "word" && view.total < SHORT_TEXT_TOKENS && runs.busy;
  if (view.slices && !waits) drawTokens(view);
  if (view.state === "done") {
    drawn.key = view.key;
    scored.finish(view);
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
    drawn = { run: view.run, slices: 0, tokens: 0, asked, options: view.options };
    scored.clear();
    part("welcome").hidden = true;
    part("heatmap").hidden = false;
  }
  for (const slice of view.slices.slice(drawn.slices)) {
    const rows = JSON.parse(slice);
    scored.append(rows);
    drawn.slices += 1;
    drawn.tokens += rows.length;
  }
  part("heatmap").scrollTop = scrolled;
}

function describe(view) {
  const count = `${formatNumber(drawn.tokens)} of ${plural(view.total, "token")}`;
  if (view.state === "reading") return `Scored ${count}…`;
  if (view.state === "stopped") return view.slices ? `Stopped after ${count}.` : "Stopped.";
  return WAITING[view.state] ?? view.message ?? [...view.notes, view.lesson].filter(Boolean).join(" ");
}

function score() {
  clearTimeout(typingPause);
  const [text, model] = [findBox(props.box).value, chosenModel()];
  const asSampled = reply?.text === text && reply.model === model;
  asked = { model, text: asSampled ? reply.ids : text, context: reply?.context ?? findBox("context").value };
  runs.start(asked);
}

function actionsFor(span) {
  const replace = (text) => {
    const before = scored.tokens.slice(0, span.index).map((each) => each.text).join("");
    const whole = findBox(props.box).value;
    if (!whole.startsWith(before + span.text)) return showMessage(part("notice"), "The text has changed; score it again first.", true);
    fillBox(props.box, before + text + whole.slice(before.length + span.text.length));
    score();
  };
  return {
    hint: "Pick one to put it in the text.",
    canPick: (other) => other.isWhole,
    pick: (other) => replace(other.text),
    type: replace,
    why: () => askWhy({ ...drawn.asked, index: span.position, options: drawn.options }, span.text),
  };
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
drawExports(part("exports"), () => ({ key: drawn.key, name: "text", unit: reading.unit }), (message) => showMessage(part("notice"), message, true));

const keptText = keepOverReload("text", () => findBox(props.box).value);
whenPresent([props.box, "context"]).then(() => {
  if (keptText && !findBox(props.box).value) fillBox(props.box, keptText);
  whenOpenedWith("Token surprise", (opened) => scoreText(opened.text, opened));
});
