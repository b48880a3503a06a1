// One span's numbers, and what the model expected in its place.

import { button, formatNumber, make, onEnter, plural } from "../frame/dom.js";

export const UNKNOWN_HELP = "Not known: the model's server gives only the likeliest tokens.";
const WHITESPACE_SIGNS = { " ": "·", "\n": "↵", "\r": "␍", "\t": "⇥" };

/** A token on its own, with its whitespace made visible. */
export function drawToken(text) {
  const parts = text.split(/([ \n\r\t])/).map((piece) => {
    const sign = Object.hasOwn(WHITESPACE_SIGNS, piece) && WHITESPACE_SIGNS[piece];
    return sign ? make("span", { className: "sign" }, sign) : piece;
  });
  return make("bdi", { className: "token" }, ...parts);
}

export function formatChance(probability) {
  const percent = probability * 100;
  if (percent > 99.9) return percent < 100 ? ">99.9%" : "100%";
  if (percent >= 0.1) return `${formatNumber(percent, 1)}%`;
  if (percent < 1e-7) return "<1 in a billion";
  return `1 in ${formatNumber(Number((1 / probability).toPrecision(2)))}`;
}

export function drawFigure(name, value, help) {
  return make("div", {}, make("dt", {}, name), make("dd", {}, value), make("dd", { className: "help" }, help));
}

export function drawSpot(span, note, onclick) {
  const spot = button(drawToken(span.text), onclick);
  spot.append(make("span", { className: "help" }, ` ${note}`));
  return spot;
}

function drawGuess(guess, span, actions) {
  const isActual = guess.id === span.id;
  const token = drawToken(guess.text);
  const name = !isActual && actions?.canPick(guess) ? button(token, () => actions.pick(guess), "pick") : token;
  const bar = make("span", { className: "bar" }, make("span", { style: `width: ${guess.probability * 100}%` }));
  const chance = make("span", { className: "chance" }, formatChance(guess.probability));
  const sampled =
    span.sampled !== null &&
    make("span", { className: "sampled" }, guess.sampled ? formatChance(guess.sampled) : "cut off");
  return make("li", { className: isActual ? "actual" : "" }, name, bar, chance, sampled);
}

function drawGuesses(span, actions) {
  const isListed = span.alternatives.some((other) => other.id === span.id);
  const guesses = [...span.alternatives, ...(isListed ? [] : [span])].map((guess) => drawGuess(guess, span, actions));
  const columns = span.sampled === null ? [] : ["model", "sliders"].map((name) => make("span", {}, name));
  const titles = make("div", { className: "titles" }, make("h3", {}, "The model expected"), ...columns);
  return make(
    "div",
    { className: columns.length ? "guesses with-sampling" : "guesses" },
    titles,
    make("ol", {}, ...guesses),
  );
}

/** The visitor's own text in the span's place. It keeps the span's space unless told otherwise. */
function drawOwnChoice(span, actions) {
  const input = make("input", {
    type: "text",
    placeholder: "or type your own, and press Enter",
    ariaLabel: "Your own continuation",
  });
  const spaced = () => (/^[\p{L}\p{N}]/u.test(input.value) ? span.text.match(/^\s*/)[0] : "") + input.value;
  onEnter(input, () => input.value && actions.type(spaced()));
  return input;
}

/** A number that needs the whole distribution, which a remote back end does not give. */
function drawWholeFigure(name, value, format, help) {
  return value === null ? drawFigure(name, "–", UNKNOWN_HELP) : drawFigure(name, format(value), help);
}

function formatBits(bits) {
  return `${formatNumber(bits, 3)} bits`;
}

function drawWord(span, actions) {
  const drawPart = (token) =>
    make("div", {}, make("dt", {}, drawToken(token.text || "…")), make("dd", {}, formatBits(token.surprisal)));
  return [
    make("h2", {}, drawToken(span.text), make("span", {}, `${formatNumber(span.surprisal, 1)} bits`)),
    make(
      "dl",
      {},
      drawWholeFigure("Surprisal", span.corrected, formatBits, "Of the word, and of its ending where it does."),
      drawFigure(
        "Uncorrected",
        formatBits(span.uncorrected),
        `The plain sum over its ${plural(span.tokens.length, "token")}:`,
      ),
      ...span.tokens.map(drawPart),
    ),
    make("h3", { className: "part-title" }, "Its most surprising token"),
    ...drawTokenSpan(span.worst, actions),
  ];
}

/** `actions`, where a model is at hand, has a `hint` and the functions `canPick`, `pick`, `type` and `why`. */
export function drawInspector(root, span, actions) {
  if (!span)
    return root.replaceChildren(
      drawHelp("Point at a token to see its numbers, and what the model expected instead. Click it to keep it here."),
    );
  if (!span.scored) {
    const why = span.tokens
      ? "with the start token off, nothing comes before the first token"
      : "it lies inside a token of the word before";
    return root.replaceChildren(make("h2", {}, drawToken(span.text)), drawHelp(`Not scored: ${why}.`));
  }
  root.replaceChildren(...(span.isWord ? drawWord : drawTokenSpan)(span, actions));
}

export function drawHelp(text) {
  return make("p", { className: "help" }, text);
}

function drawTokenSpan(span, actions) {
  const heading = make(
    "h2",
    {},
    drawToken(span.text),
    make("span", {}, `rank ${formatNumber(span.rank)} · ${formatNumber(span.surprisal, 1)} bits`),
  );
  const split = `This takes ${span.tokens.length} tokens. Their surprisals add up; the rest is for the most surprising one.`;
  const figures = make(
    "dl",
    {},
    drawFigure("Surprisal", formatBits(span.surprisal), "Each bit halves the chance."),
    drawWholeFigure(
      "Mass above",
      span.mass_above,
      (mass) => `${formatNumber(mass * 100, 1)}%`,
      "The chance of all likelier tokens.",
    ),
    drawWholeFigure("Entropy", span.entropy, formatBits, "How unsure the model was here."),
  );
  const parts = [
    heading,
    drawGuesses(span, actions),
    actions && drawHelp(actions.hint),
    actions && drawOwnChoice(span, actions),
    figures,
    span.tokens.length > 1 && drawHelp(split),
    actions && button("Why this token?", actions.why),
  ];
  return parts.filter(Boolean);
}
