// Tokens and words from the server, and the spans that they are drawn as.

function recordsOf(columns) {
  const names = Object.keys(columns);
  return (columns[names[0]] ?? []).map((_, row) => Object.fromEntries(names.map((name) => [name, columns[name][row]])));
}

/** The records that `pack` in `packing.py` was given. */
export function unpack(packed) {
  return recordsOf(JSON.parse(packed));
}

export function unpackTokens(packed) {
  return unpack(packed).map((token) => ({ ...token, alternatives: recordsOf(token.alternatives) }));
}

/** A span's numbers: surprisal adds up over its tokens; the rest are the most surprising one's. */
function joinTokens(tokens) {
  const worst = tokens.reduce((a, b) => (b.surprisal > a.surprisal ? b : a));
  const scored = tokens.every((token) => token.rank !== null || token.surprisal !== null);
  const surprisal = scored ? tokens.reduce((sum, token) => sum + token.surprisal, 0) : null;
  const text = tokens.map((token) => token.text).join("");
  return {
    ...worst,
    first: tokens[0].position,
    text,
    tokens,
    surprisal,
    probability: scored ? 2 ** -surprisal : null,
    scored,
  };
}

/** Returns a function from a text's next tokens to spans: tokens, or those of one split character. */
export function createSpanMaker() {
  const unfinished = [];
  let position = 0;
  return (tokens) =>
    tokens.flatMap((token) => {
      unfinished.push({ ...token, position: position++ });
      return unfinished.at(-1).text ? [joinTokens(unfinished.splice(0))] : [];
    });
}

/** A word's span has its own surprisal, and the other numbers of its most surprising token, `worst`. */
export function makeWordSpans(words, tokenSpans) {
  const tokens = tokenSpans.flatMap((span) => span.tokens);
  const spanOf = tokenSpans.flatMap((span) => span.tokens.map(() => span));
  return words.map((word) => {
    const own = tokens.slice(word.first, word.after);
    const surprisal = word.corrected ?? word.uncorrected;
    const numbers = { surprisal, probability: 2 ** -surprisal, scored: surprisal !== null && own.length > 0 };
    const together = own.length ? joinTokens(own) : {};
    return { ...together, ...word, ...numbers, isWord: true, worst: spanOf[together.position] };
  });
}

/** Of a conversation, keep the scored spans. The first of each turn gets the `turns` that lead up to it. */
export function inTurns(spans, turns) {
  const shown = spans.filter((span) => span.isWord || span.scored);
  const openings = Map.groupBy(turns, (turn) => shown.find((span) => span.first >= turn.first));
  for (const [span, own] of openings) if (span) span.turns = own;
  return shown;
}
