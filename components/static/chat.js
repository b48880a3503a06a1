// The conversation: a list of turns, each a visitor's message and the latest view of its reply.

const transcript = part("transcript");
const box = part("message");
const LIMITS = { length: "reached the length limit", context: "filled the model's context" };

let turns = [];
let undoRun = null; // for a run that fails before it has written anything

const runs = createRuns((view) => {
  if (view.state === "failed" && !view.text) {
    undoRun();
  } else {
    turns.at(-1).reply = view;
    keepingScroll(() => transcript.querySelector(".turn:last-child .reply").replaceWith(drawReply(view)));
  }
  drawControls(view);
});

/** Ask for a reply to `question`, in place of the turns from `index` on. */
function ask(index, question, afterFailure = () => {}) {
  const earlier = turns;
  undoRun = () => {
    turns = earlier;
    drawTranscript();
    afterFailure();
  };
  turns = [...turns.slice(0, index), { question, reply: {} }];
  drawTranscript();
  const messages = turns.flatMap((turn) => [
    { role: "user", content: turn.question },
    { role: "assistant", content: turn.reply.text ?? "" },
  ]);
  runs.start({ messages: messages.slice(0, -1) });
}

function send(question = box.value) {
  if (runs.busy) return;
  box.value = "";
  ask(turns.length, question, () => (box.value = [question, box.value].filter(Boolean).join("\n")));
}

function edit(index, draft = turns[index].question) {
  const editor = make("textarea", { className: "editor", value: draft, ariaLabel: "Edit your text", dir: "auto" });
  const save = () => runs.busy || ask(index, editor.value, () => edit(index, editor.value));
  const actions = make("div", { className: "turn-actions" }, button("Cancel", drawTranscript), button("Save", save));
  onEnter(editor, save);
  transcript.children[index].querySelector(".question").replaceChildren(editor, actions);
  editor.focus();
}

function drawTranscript() {
  transcript.replaceChildren(...(turns.length ? turns.map(drawTurn) : [drawWelcome()]));
  transcript.scrollTop = transcript.scrollHeight;
}

function drawWelcome() {
  const openers = props.openers.map((opener) => button(opener, () => runs.busy || ask(0, opener)));
  return make(
    "div",
    { className: "welcome" },
    make("h2", {}, "Talk to the model"),
    make("p", {}, "It writes one token at a time, guessing at each step. The other tab shows those guesses for any text."),
    make("div", { className: "chips" }, ...openers),
  );
}

function drawTurn(turn, index) {
  const question = make(
    "div",
    { className: "question" },
    button("Edit", () => edit(index), "link"),
    make("p", { className: "bubble", dir: "auto" }, turn.question),
  );
  return make("article", { className: "turn" }, question, drawReply(turn.reply, index));
}

function drawReply(view, index = turns.length - 1) {
  // `markdown.py` has escaped every tag that the model wrote.
  const body = make("div", { className: "markdown", dir: "auto", innerHTML: view.html ?? "" });
  const facts = [
    WAITING[view.state],
    view.tokens && plural(view.tokens, "token"),
    view.rate && `${formatNumber(view.rate, 1)} tokens per second`,
    view.state === "stopped" && "stopped",
    LIMITS[view.limit],
  ];
  const retry = button("Retry", () => ask(index, turns[index].question), "link retry");
  const footer = make("p", { className: "facts" }, make("span", {}, facts.filter(Boolean).join(" · ")), retry);
  return make("div", { className: "reply" }, body, footer);
}

function drawControls(view = {}) {
  part("chat").classList.toggle("busy", runs.busy);
  transcript.ariaBusy = runs.busy;
  part("send").disabled = runs.busy;
  part("stop").disabled = !runs.busy;
  part("clear").disabled = !turns.length;
  const dropped = view.dropped
    ? `The conversation has outgrown the model's context: this reply was written without the oldest ${plural(view.dropped, "message")}. The system prompt stays.`
    : "";
  showMessage(part("notice"), view.message ?? dropped, view.state === "failed");
}

/** Follow a growing reply, unless the visitor has scrolled up to read. */
function keepingScroll(change) {
  const atEnd = transcript.scrollHeight - transcript.scrollTop - transcript.clientHeight < 40;
  change();
  if (atEnd) transcript.scrollTop = transcript.scrollHeight;
}

function onEnter(textarea, action) {
  textarea.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    action();
  });
}

onEnter(box, send);
part("composer").onsubmit = (event) => {
  event.preventDefault();
  send();
  box.focus();
};
part("stop").onclick = () => {
  runs.stop();
  box.focus();
};
part("clear").onclick = () => {
  runs.abandon();
  turns = [];
  drawTranscript();
  drawControls();
  box.focus();
};

const kept = keepOverReload("chat", () => ({ turns, draft: box.value }));
if (kept) {
  ({ turns, draft: box.value } = kept);
  const last = turns.at(-1);
  if (last && !ENDED.includes(last.reply.state)) last.reply.state = "stopped";
}
drawTranscript();
drawControls();
