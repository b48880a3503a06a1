// One span's numbers, and what the model expected in its place.
// A span is a token or a word of a heatmap, or the slot: the empty span after the text, which has its own `panel`. A
// guess is one of the likeliest tokens in a span's place. Its lead is the few words that the model would write after
// it.

import { button, fill, help, make, onEnter } from "../frame/dom.js";
import { formatBits, formatChance, formatNumber, joinPresent, plural } from "../frame/format.js";
import { createSpanMaker } from "../heatmap/tokens.js";

export const UNKNOWN_HELP = "Not known: the model's server gives only the likeliest tokens.";
const HOW_TO = "Point at a token to see its numbers, and what the model expected instead. Click it to keep it here.";
const NO_START = "Not scored: with the start token off, nothing comes before the first token.";
const NO_NUMBER = "Not known: the model's host gave no number for it.";
const NO_TOKEN = "Not scored: it lies inside a token of the word before.";
const WHITESPACE_SIGNS = { " ": "·", "\n": "↵", "\r": "␍", "\t": "⇥" };

/** Draw a token on its own, with its whitespace made visible. */
export function drawToken(text) {
  const draw = (piece) => (Object.hasOwn(WHITESPACE_SIGNS, piece) ? make("span.sign", WHITESPACE_SIGNS[piece]) : piece);
  return make("bdi.token", text.split(/([ \n\r\t])/).map(draw));
}

/** Draw a named number, and a line on what it means. */
export function drawStat(name, value, meaning) {
  return make("div", [make("dt", name), make("dd", value), meaning && make("dd.help", meaning)]);
}

/** Draw buttons that each show one of the heatmap's spans. `note` returns the words beside a span. */
export function drawSpanButtons(title, spans, note, heatmap) {
  const draw = (span) => button([drawToken(span.text), make("span.help", ` ${note(span)}`)], () => pin(span));
  const pin = (span) => heatmap.pin(span, { reveal: true });
  return make("div.chips.spots", [make("span.chips-title", title), spans.map(draw)]);
}

/**
 * Show a span in the inspector, or with null, a hint on how to use the inspector. `actions`, where a model is at hand,
 * has a `hint`, `questions`, and the functions `canPick`, `pick` and `type`. `pick` gets a guess, with a `continuation`
 * if its lead was clicked.
 */
export function drawInspector(root, span, actions) {
  if (!span) {
    fill(root, help(HOW_TO));
  } else if (span.isSlot) {
    if (!root.contains(span.panel)) fill(root, span.panel); // to put it in again would lose the focus
  } else if (!span.scored) {
    fill(root, [make("h2", drawToken(span.text)), help(whyUnscored(span)), make("dl", drawIds(span))]);
  } else if (span.isWord) {
    fill(root, drawWord(span, actions));
  } else {
    fill(root, drawTokenSpan(span, actions));
  }
}

/** Return why a span has no score. `first` is the position of its first token. */
function whyUnscored({ tokens, first }) {
  if (!tokens) return NO_TOKEN;
  return first || tokens[0].alternatives.length ? NO_NUMBER : NO_START;
}

/** Draw a word's numbers. The guesses are those for its first token, where another word would begin. */
function drawWord(span, actions) {
  const sum = `The plain sum over its ${plural(span.tokens.length, "token")}:`;
  return [
    make("h2", [drawToken(span.text), make("span", formatBits(span.surprisal, 1))]),
    drawChoices(span.opening ?? span.worst, actions, "In its place, the model expected"),
    make("dl", [
      drawStatIfKnown(
        "Word surprisal",
        span.corrected,
        formatBits,
        "It also counts the chance that the word ends here.",
      ),
      drawStat("Uncorrected", formatBits(span.uncorrected), sum),
      createSpanMaker()(span.tokens).map((part) => drawStat(drawToken(part.text), formatBits(part.surprisal))),
    ]),
    make("h3.part-title", "Its most surprising token"),
    drawHeading(span.worst),
    drawNumbers(span.worst),
  ];
}

function drawTokenSpan(span, actions) {
  return [drawHeading(span), drawChoices(span, actions), drawNumbers(span)];
}

function drawHeading(span) {
  const place = joinPresent([span.rank && `rank ${formatNumber(span.rank)}`, formatBits(span.surprisal, 1)], " · ");
  return make("h2", [drawToken(span.text), make("span", place)]);
}

/** Draw the guesses, and with `actions`, all that the visitor can do with the span. */
function drawChoices(span, actions, title) {
  if (!actions) return drawGuesses(span, null, title);
  return [
    drawGuesses(span, actions, title),
    help(joinPresent([span.sampled !== null && actions.sampledWith, actions.hint])),
    drawOwnChoice(span, actions),
    drawQuestions(span, actions.questions),
  ];
}

function drawNumbers(span) {
  const split = `This takes ${span.tokens.length} tokens. Their surprisals add up; the rest is for the most surprising one.`;
  const percent = (mass) => `${formatNumber(mass * 100, 1)}%`;
  return [
    make("dl", [
      drawStat("Surprisal", formatBits(span.surprisal), "Each bit halves the chance."),
      drawStatIfKnown("Mass above", span.mass_above, percent, "The chance of all likelier tokens."),
      drawStatIfKnown("Entropy", span.entropy, formatBits, "How unsure the model was here."),
      drawIds(span),
    ]),
    span.tokens.length > 1 && help(split),
  ];
}

/** Draw a span's token ids, if it has real ones. Those that stand in for a host's missing ids are negative. */
function drawIds({ tokens = [], isWord }) {
  const ids = tokens.map(({ id }) => id);
  return !isWord && ids[0] >= 0 && drawStat(ids.length > 1 ? "Token ids" : "Token id", ids.join(", "));
}

/**
 * Draw a button for each question, or the reason why it cannot be asked. A question's function gets the node under the
 * buttons. What it draws there is drawn again later if it is stored as the span's `panel`.
 */
function drawQuestions(span, questions) {
  const place = make("div", span.panel);
  const draw = ([label, act]) => {
    if (typeof act === "string") return help(act);
    return button(label, () => act(place));
  };
  return [make("div.chips.questions", Object.entries(questions).map(draw)), place];
}

/** Draw a number that needs the whole distribution, which a remote back end does not give. */
function drawStatIfKnown(name, value, format, meaning) {
  return value === null ? drawStat(name, "–", UNKNOWN_HELP) : drawStat(name, format(value), meaning);
}

/** Draw the likeliest tokens in a span's place as bars, with the actual token among or after them. */
export function drawGuesses(span, actions, title = "The model expected") {
  const isSampled = span.sampled !== null;
  const listed = span.alternatives.map((other) => ({
    ...other,
    probability: other.logprob === null ? 0 : Math.exp(other.logprob),
  }));
  const isListed = listed.some(({ id }) => id === span.id);
  const guesses = (isListed ? listed : [...listed, span]).map((guess) => drawGuess(guess, span, actions));
  const columns = isSampled && [
    make("span", "model"),
    make("span", "sampled", { title: "The chance with which it could be drawn" }),
  ];
  const titles = make("div.titles", [make("h3", title), columns]);
  const kind = joinPresent(["div.guesses", isSampled && "with-sampling", actions && "with-leads"], ".");
  return make(kind, [
    titles,
    make("ol", guesses),
    span.piece && make("p.help.piece", [`These are for ${span.piece} of `, drawToken(span.text)]),
  ]);
}

/** Draw one guess as a row: its token, its lead, and its chance before and after the sampling settings. */
function drawGuess(guess, span, actions) {
  const isActual = guess.id === span.id;
  return make(isActual ? "li.actual" : "li", [
    actions ? drawPickable(guess, span, actions) : drawToken(guess.text),
    make("span.bar", make("span", [], { style: `width: ${guess.probability * 100}%` })),
    make("span.chance", formatChance(guess.probability)),
    span.sampled !== null && make("span.sampled", guess.sampled ? formatChance(guess.sampled) : "cut off"),
  ]);
}

/** Draw a guess and its lead as buttons that pick them. The actual token cannot be picked. */
function drawPickable(guess, span, actions) {
  const token = drawToken(guess.text);
  const lead = leadOf(span, guess.id);
  if (guess.id === span.id) return make("span.road", [token, lead]);
  const choice = actions.canPick(guess) ? button(token, () => actions.pick(guess), "pick") : token;
  const pickBoth = () => actions.pick({ ...guess, continuation: lead.dataset.words });
  return make("span.road", [choice, button(lead, pickBoth, "pick-lead")]);
}

/** Return the node for the lead of the guess with this `id`. It is kept on the span, so that it can be filled later. */
export function leadOf(span, id) {
  span.leads ??= {};
  span.leads[id] ??= make("span.lead", [], { dir: "auto" });
  return span.leads[id];
}

/** Draw a box for the visitor's own text in the span's place. A word keeps the span's leading space. */
function drawOwnChoice(span, actions) {
  const placeholder = "or type your own, and press Enter";
  const input = make("input", [], { type: "text", placeholder, ariaLabel: "Your own continuation" });
  onEnter(input, () => {
    if (!input.value) return;
    const startsWithWord = /^[\p{L}\p{N}]/u.test(input.value);
    const space = startsWithWord ? span.text.match(/^\s*/)[0] : "";
    actions.type(space + input.value);
  });
  return input;
}
