// "Why this token?": what came before it, coloured by how much the token needs it.
// Each earlier sentence is left out in turn. To refine a sentence is to do the same with each of its words.

import { fill, make, partsOf, showMessage } from "../frame/dom.js";
import { formatBits, formatSigned, joinPresent } from "../frame/format.js";
import { ENDED, WAITING } from "../frame/run_client.js";
import { showProgress } from "../frame/run_status.js";
import { shadeOf } from "../heatmap/heatmap.js";
import { drawToken } from "../heatmap/inspector.js";
import { drawLegend } from "../heatmap/legend.js";
import { ask } from "../questions/channel.js";

const WHY_EVENT = "token-surprise why";
const SPEAKERS = { system: "System prompt", user: "You", assistant: "Model" };

/** Open the dialog for a span of the text that `payload` describes. */
export function askWhy(payload, span) {
  const detail = { payload: { ...payload, index: span.position }, token: span.text, parts: span.tokens.length };
  document.dispatchEvent(new CustomEvent(WHY_EVENT, { detail }));
}

export function mount({ element, props }) {
  const part = partsOf(element);
  let question = null; // what is asked, and the token's text
  let spans = []; // sentences; one that has been refined has `words`
  let refining = null; // the sentence whose words are being tested, if any
  let isBusy = false;
  let stop = () => {};

  /** Draw the sentences or words that the run has found so far, and its progress. */
  function receive(view) {
    if (!part("why").open) return;
    isBusy = !ENDED.includes(view.state);
    if (view.found) {
      // A span is found twice: at first, and again once it has been tested.
      const latest = new Map(view.found.map((span) => [`${span.source} ${span.start}`, { ...span }]));
      // A `source` is "context", a message's index, or "text", which comes last.
      const order = (span) => (span.source === "text" ? Infinity : Number(span.source) || 0);
      const sorted = [...latest.values()].sort((a, b) => order(a) - order(b) || a.start - b.start);
      if (refining) refining.words = sorted;
      else spans = sorted;
    }
    // A sentence whose words were not all tested can be tried again.
    if (refining && !isBusy && view.state !== "done") delete refining.words;
    if (view.found || !isBusy) drawCauses();
    showProgress(part("why"), view, view.share ?? 0);
    showMessage(part("notice"), describe(view), view.state === "failed");
  }

  function describe(view) {
    if (view.state === "reading") return `Tested ${view.done} of ${view.total}…`;
    if (view.state === "stopped") return "Stopped.";
    if (view.state !== "done") return WAITING[view.state] ?? view.message;
    const hint = view.total ? "Click a sentence to test its words." : "Nothing comes before this token.";
    const subject = question.parts > 1 ? `the most surprising of its ${question.parts} tokens` : "it";
    return joinPresent([
      `With nothing left out, ${subject} has ${formatBits(view.surprisal, 1)}.`,
      hint,
      ...view.notes,
    ]);
  }

  /** Draw a sentence or a word with its effect in bits. A sentence of several words can be clicked to test those. */
  function drawCause(span) {
    if (span.words) return make("span", span.words.map(drawCause));
    const bits = span.bits === null ? "" : formatSigned(span.bits, 1);
    const node = make("span.cause", [span.text, bits && make("sup", bits)]);
    node.dataset.shade = span.bits === null ? 0 : shadeOf(span.bits, props.change);
    if (spans.includes(span) && /\S\s+\S/.test(span.text)) {
      const onclick = () => {
        if (!isBusy) start(span);
      };
      const onkeydown = (event) => {
        if (event.key !== "Enter" && event.key !== " ") return;
        event.preventDefault();
        onclick();
      };
      Object.assign(node, { role: "button", tabIndex: 0, ariaDisabled: isBusy, onclick, onkeydown });
    }
    return node;
  }

  /** Draw the sentences under a heading for each source. The token itself ends the last block. */
  function drawCauses() {
    const { context } = question.payload;
    const sources = [...new Set([...spans.map((span) => span.source), "text"])];
    const names = { context: "Context", text: Array.isArray(context) ? "This reply" : "Text" };
    const blocks = sources.map((source) => {
      const causes = spans.filter((span) => span.source === source).map(drawCause);
      const text = make("p", [causes, source === "text" && make("strong", question.token)], { dir: "auto" });
      return [make("h3", names[source] ?? SPEAKERS[context[source].role]), text];
    });
    fill(part("causes"), blocks);
  }

  /** Test the words of a sentence, or with null, every sentence. */
  function start(sentence) {
    refining = sentence;
    const { source, text, start, end } = sentence ?? {};
    const within = sentence && { source, text, start, end };
    stop = ask("why", { ...question.payload, within }, receive);
  }

  document.addEventListener(WHY_EVENT, ({ detail }) => {
    question = detail;
    spans = [];
    part("title").replaceChildren("Why ", drawToken(detail.token), "?");
    part("causes").replaceChildren();
    part("why").showModal();
    start(null);
  });
  part("about").textContent =
    `Each earlier sentence is left out in turn, up to ${props.max_sentences} of them. Its number says how many bits more surprising the token then is.`;
  part("stop").onclick = () => stop();
  part("close").onclick = () => part("why").close();
  part("why").onclose = () => stop();
  const help = "This shows what the model relies on, not its reasons.";
  drawLegend(part("legend"), { ...props.change, ends: ["misleads", "helps"], help });
}
