// Rows from `rows.py`, and the spans that they are drawn as.

function unpackToken([id, text, rank, surprisal, mass_above, entropy, sampled, others]) {
  const alternatives = others.map(([id, text, logprob, sampled, isWhole]) => {
    return { id, text, probability: Math.exp(logprob), sampled, isWhole };
  });
  return { id, text, rank, surprisal, mass_above, entropy, sampled, alternatives };
}

/** A span's numbers: surprisal adds up over its tokens; the rest are the most surprising one's. */
function joinTokens(tokens) {
  const worst = tokens.reduce((a, b) => (b.surprisal > a.surprisal ? b : a));
  const scored = tokens.every((token) => token.rank !== null);
  const surprisal = scored ? tokens.reduce((sum, token) => sum + token.surprisal, 0) : null;
  const text = tokens.map((token) => token.text).join("");
  return { ...worst, text, tokens, surprisal, probability: scored ? 2 ** -surprisal : null, scored };
}

/** Returns a function from a text's next rows to spans: tokens, or those of one split character. */
export function createSpanMaker() {
  const unfinished = [];
  let position = 0;
  return (rows) =>
    rows.flatMap((row) => {
      unfinished.push({ ...unpackToken(row), position: position++ });
      return unfinished.at(-1).text ? [joinTokens(unfinished.splice(0))] : [];
    });
}

/** A word's span has its own surprisal, and the other numbers of its most surprising token, `worst`. */
export function makeWordSpans(rows, tokenSpans) {
  const tokens = tokenSpans.flatMap((span) => span.tokens);
  const spanOf = tokenSpans.flatMap((span) => span.tokens.map(() => span));
  return rows.map(([gap, text, corrected, uncorrected, first, after]) => {
    const own = tokens.slice(first, after);
    const surprisal = corrected ?? uncorrected;
    const numbers = {
      corrected,
      uncorrected,
      surprisal,
      probability: 2 ** -surprisal,
      scored: surprisal !== null && own.length > 0,
    };
    const joined = own.length ? joinTokens(own) : {};
    return { ...joined, ...numbers, gap, text, isWord: true, worst: spanOf[joined.position] };
  });
}
