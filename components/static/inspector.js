// One span's numbers, and what the model expected in its place.

const WHITESPACE_SIGNS = { " ": "·", "\n": "↵", "\r": "␍", "\t": "⇥" };

/** A token on its own, with its whitespace made visible. */
function drawToken(text) {
  const parts = text.split(/([ \n\r\t])/).map((piece) => {
    const sign = Object.hasOwn(WHITESPACE_SIGNS, piece) && WHITESPACE_SIGNS[piece];
    return sign ? make("span", { className: "sign" }, sign) : piece;
  });
  return make("bdi", { className: "token" }, ...parts);
}

function formatChance(probability) {
  const percent = probability * 100;
  if (percent > 99.9) return percent < 100 ? ">99.9%" : "100%";
  if (percent >= 0.1) return `${formatNumber(percent, 1)}%`;
  if (percent < 1e-7) return "<1 in a billion";
  return `1 in ${formatNumber(Number((1 / probability).toPrecision(2)))}`;
}

function drawFigure(name, value, help) {
  return make("div", {}, make("dt", {}, name), make("dd", {}, value), make("dd", { className: "help" }, help));
}

function drawGuess(text, probability, isActual) {
  const bar = make("span", { className: "bar" }, make("span", { style: `width: ${probability * 100}%` }));
  const chance = make("span", { className: "chance" }, formatChance(probability));
  return make("li", { className: isActual ? "actual" : "" }, drawToken(text), bar, chance);
}

function drawInspector(root, span) {
  if (!span) {
    root.replaceChildren(make("p", { className: "help" }, "Point at a token to see its numbers, and what the model expected instead."));
    return;
  }
  const heading = make("h2", {}, drawToken(span.text));
  if (!span.scored) {
    const why = "Not scored: with the start token off, nothing comes before the first token.";
    root.replaceChildren(heading, make("p", { className: "help" }, why));
    return;
  }
  heading.append(make("span", {}, `rank ${formatNumber(span.rank)} · ${formatNumber(span.surprisal, 1)} bits`));
  const guesses = span.alternatives.map(([text, logprob, actual]) => drawGuess(text, Math.exp(logprob), actual));
  if (!span.alternatives.some(([, , actual]) => actual)) guesses.push(drawGuess(span.text, span.probability, true));
  const split = `This takes ${span.tokens.length} tokens. Their surprisals add up; the rest is for the most surprising one.`;
  root.replaceChildren(
    heading,
    make("h3", {}, "The model expected"),
    make("ol", { className: "guesses" }, ...guesses),
    make(
      "dl",
      {},
      drawFigure("Surprisal", `${formatNumber(span.surprisal, 3)} bits`, "Each bit halves the chance."),
      drawFigure("Mass above", `${formatNumber(span.mass_above * 100, 1)}%`, "The chance of all likelier tokens."),
      drawFigure("Entropy", `${formatNumber(span.entropy, 3)} bits`, "How unsure the model was here."),
    ),
    ...(span.tokens.length > 1 ? [make("p", { className: "help" }, split)] : []),
  );
}
