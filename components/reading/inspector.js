// One span's numbers, and what the model expected in its place.

import { button, fill, help, make, onEnter } from "../frame/dom.js";
import { formatBits, formatChance, formatNumber, joined, plural } from "../frame/format.js";
import { createSpanMaker } from "./tokens.js";

export const UNKNOWN_HELP = "Not known: the model's server gives only the likeliest tokens.";
const HOW_TO = "Point at a token to see its numbers, and what the model expected instead. Click it to keep it here.";
const NO_START = "Not scored: with the start token off, nothing comes before the first token.";
const NO_NUMBER = "Not known: the model's host gave no number for it.";
const NO_TOKEN = "Not scored: it lies inside a token of the word before.";
const WHITESPACE_SIGNS = { " ": "·", "\n": "↵", "\r": "␍", "\t": "⇥" };

/** A token on its own, with its whitespace made visible. */
export function drawToken(text) {
  const draw = (piece) => (Object.hasOwn(WHITESPACE_SIGNS, piece) ? make("span.sign", WHITESPACE_SIGNS[piece]) : piece);
  return make("bdi.token", text.split(/([ \n\r\t])/).map(draw));
}

export function drawFigure(name, value, meaning) {
  return make("div", [make("dt", name), make("dd", value), meaning && make("dd.help", meaning)]);
}

/** Buttons that each show one of the heatmap's spans. `note` gives the words beside a span. */
export function drawSpots(title, spans, note, heatmap) {
  const draw = (span) => button([drawToken(span.text), make("span.help", ` ${note(span)}`)], () => pin(span));
  const pin = (span) => heatmap.pin(span, true);
  return make("div.chips.spots", [make("span.chips-title", title), spans.map(draw)]);
}

/** `actions`, where a model is at hand, has a `hint`, `questions`, and the functions `canPick`, `pick` and `type`.
 * `pick` gets a guess, and the `continuation` that was shown and clicked with it. */
export function drawInspector(root, span, actions) {
  if (!span) fill(root, help(HOW_TO));
  else if (span.isSlot) {
    if (!root.contains(span.panel)) fill(root, span.panel); // to put it in again would lose the focus
  } else if (!span.scored)
    fill(root, [make("h2", drawToken(span.text)), help(whyUnscored(span)), make("dl", drawIds(span))]);
  else fill(root, (span.isWord ? drawWord : drawTokenSpan)(span, actions));
}

function whyUnscored({ tokens, first }) {
  if (!tokens) return NO_TOKEN;
  return first || tokens[0].alternatives.length ? NO_NUMBER : NO_START;
}

/** Other words would begin where this one does, so the guesses are those for its first token. */
function drawWord(span, actions) {
  const sum = `The plain sum over its ${plural(span.tokens.length, "token")}:`;
  return [
    make("h2", [drawToken(span.text), make("span", formatBits(span.surprisal, 1))]),
    drawChoices(span.opening ?? span.worst, actions, "In its place, the model expected"),
    make("dl", [
      drawWholeFigure(
        "Word surprisal",
        span.corrected,
        formatBits,
        "It also counts the chance that the word ends here.",
      ),
      drawFigure("Uncorrected", formatBits(span.uncorrected), sum),
      createSpanMaker()(span.tokens).map((part) => drawFigure(drawToken(part.text), formatBits(part.surprisal))),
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
  const place = joined([span.rank && `rank ${formatNumber(span.rank)}`, formatBits(span.surprisal, 1)], " · ");
  return make("h2", [drawToken(span.text), make("span", place)]);
}

function drawChoices(span, actions, title) {
  if (!actions) return drawGuesses(span, null, title);
  return [
    drawGuesses(span, actions, title),
    help(joined([span.sampled !== null && actions.sampledWith, actions.hint])),
    drawOwnChoice(span, actions),
    drawQuestions(span, actions.questions),
  ];
}

function drawNumbers(span) {
  const split = `This takes ${span.tokens.length} tokens. Their surprisals add up; the rest is for the most surprising one.`;
  const percent = (mass) => `${formatNumber(mass * 100, 1)}%`;
  return [
    make("dl", [
      drawFigure("Surprisal", formatBits(span.surprisal), "Each bit halves the chance."),
      drawWholeFigure("Mass above", span.mass_above, percent, "The chance of all likelier tokens."),
      drawWholeFigure("Entropy", span.entropy, formatBits, "How unsure the model was here."),
      drawIds(span),
    ]),
    span.tokens.length > 1 && help(split),
  ];
}

/** A host may give no ids, and then those that stand in for them are negative. */
function drawIds({ tokens = [], isWord }) {
  const ids = tokens.map(({ id }) => id);
  return !isWord && ids[0] >= 0 && drawFigure(ids.length > 1 ? "Token ids" : "Token id", ids.join(", "));
}

/** A question that cannot be asked is given as the reason why. One may fill the place under the
 * buttons, and put that `panel` on the span. */
function drawQuestions(span, questions) {
  const place = make("div", span.panel);
  const draw = ([label, act]) => {
    if (typeof act === "string") return help(act);
    return button(label, () => act(place));
  };
  return [make("div.chips.questions", Object.entries(questions).map(draw)), place];
}

/** A number that needs the whole distribution, which a remote back end does not give. */
function drawWholeFigure(name, value, format, meaning) {
  return value === null ? drawFigure(name, "–", UNKNOWN_HELP) : drawFigure(name, format(value), meaning);
}

export function drawGuesses(span, actions, title = "The model expected") {
  const isSampled = span.sampled !== null;
  const listed = span.alternatives.map((other) => ({
    ...other,
    probability: other.logprob === null ? 0 : Math.exp(other.logprob),
  }));
  const guesses = (listed.some(({ id }) => id === span.id) ? listed : [...listed, span]).map((guess) => {
    const [isActual, token] = [guess.id === span.id, drawToken(guess.text)];
    const choice = !isActual && actions?.canPick(guess) ? button(token, () => actions.pick(guess), "pick") : token;
    const lead = actions && leadOf(span, guess.id);
    const pickBoth = () => actions.pick({ ...guess, continuation: lead.dataset.words });
    return make(isActual ? "li.actual" : "li", [
      actions ? make("span.road", [choice, isActual ? lead : button(lead, pickBoth, "pick-lead")]) : choice,
      make("span.bar", make("span", [], { style: `width: ${guess.probability * 100}%` })),
      make("span.chance", formatChance(guess.probability)),
      isSampled && make("span.sampled", guess.sampled ? formatChance(guess.sampled) : "cut off"),
    ]);
  });
  const columns = isSampled && [
    make("span", "model"),
    make("span", "sampled", { title: "The chance with which it could be drawn" }),
  ];
  const titles = make("div.titles", [make("h3", title), columns]);
  const kind = joined(["div.guesses", isSampled && "with-sampling", actions && "with-leads"], ".");
  return make(kind, [
    titles,
    make("ol", guesses),
    span.piece && make("p.help.piece", [`These are for ${span.piece} of `, drawToken(span.text)]),
  ]);
}

/** The place for where a guess leads. It is kept on the span, so that it can be filled at any time. */
export function leadOf(span, id) {
  span.leads ??= {};
  span.leads[id] ??= make("span.lead", [], { dir: "auto" });
  return span.leads[id];
}

/** The visitor's own text in the span's place. It keeps the span's space unless told otherwise. */
function drawOwnChoice(span, actions) {
  const placeholder = "or type your own, and press Enter";
  const input = make("input", [], { type: "text", placeholder, ariaLabel: "Your own continuation" });
  const spaced = () => (/^[\p{L}\p{N}]/u.test(input.value) ? span.text.match(/^\s*/)[0] : "") + input.value;
  onEnter(input, () => input.value && actions.type(spaced()));
  return input;
}
