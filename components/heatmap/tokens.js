// Tokens and words from the server, and the spans that they are drawn as.
// A span is a word, a token, or all the tokens of one character. A character that is split over tokens has its text in
// the last one, and the others have none.

import { chanceOf } from "../frame/format.js";

/** Turn columns into records: { a: [1, 2] } -> [{ a: 1 }, { a: 2 }]. */
function recordsOf(columns) {
  const names = Object.keys(columns);
  return (columns[names[0]] ?? []).map((_, row) => Object.fromEntries(names.map((name) => [name, columns[name][row]])));
}

/** Return the records that `pack` in `components/serialize.py` was given. */
export function unpack(packed) {
  return recordsOf(JSON.parse(packed));
}

export function unpackTokens(packed) {
  return unpack(packed).map((token) => ({ ...token, alternatives: recordsOf(token.alternatives) }));
}

/**
 * Join tokens into a span as `components/spans.py` does. Surprisal is summed, and the other fields, `position` among
 * them, are the most surprising token's. `first` is the first token's position.
 */
function joinTokens(tokens) {
  const worst = tokens.reduce((a, b) => (b.surprisal > a.surprisal ? b : a));
  const scored = tokens.every((token) => token.surprisal !== null);
  const surprisal = scored ? tokens.reduce((sum, token) => sum + token.surprisal, 0) : null;
  const text = tokens.map((token) => token.text).join("");
  return { ...worst, first: tokens[0].position, text, tokens, surprisal, probability: chanceOf(surprisal), scored };
}

/** Return the token at an index, for `drawGuesses`. If it is a piece of a character, `piece` says which. */
export function tokenAt(tokens, index) {
  // When a character is split over tokens, only the last one has its text.
  let first = index;
  let last = index;
  while (first > 0 && !tokens[first - 1].text) first -= 1;
  while (last < tokens.length - 1 && !tokens[last].text) last += 1;
  const piece = last > first && `piece ${index - first + 1} of ${last - first + 1}`;
  return { ...tokens[index], text: tokens[last].text || "…", piece, probability: chanceOf(tokens[index].surprisal) };
}

/**
 * Return a function that takes a text's tokens batch by batch, and returns the spans that each batch completes. The
 * tokens of a split character wait for its last one.
 */
export function createSpanMaker() {
  const unfinished = [];
  let position = 0;
  return (tokens) =>
    tokens.flatMap((token) => {
      unfinished.push({ ...token, position: position++ });
      return unfinished.at(-1).text ? [joinTokens(unfinished.splice(0))] : [];
    });
}

/**
 * Make a span of each word, with the server's numbers. Its `opening` is its first token span that is not whitespace,
 * and its `worst` is its most surprising one.
 */
export function makeWordSpans(words, tokenSpans) {
  const tokens = tokenSpans.flatMap((span) => span.tokens);
  const spanOf = tokenSpans.flatMap((span) => span.tokens.map(() => span));
  return words.map((word) => {
    const wordTokens = tokens.slice(word.first, word.after);
    const together = wordTokens.length ? joinTokens(wordTokens) : {};
    const opening = spanOf.slice(word.first, word.after).find(({ text }) => text.trim());
    const scored = word.surprisal !== null && wordTokens.length > 0;
    return { ...together, ...word, scored, isWord: true, opening, worst: spanOf[together.position] };
  });
}

/**
 * Return the spans to draw for a conversation: its words, or its scored tokens. The first span of each scored turn gets
 * `turns`: the unscored turns before it, and its own.
 */
export function inTurns(spans, turns) {
  const shown = spans.filter((span) => span.isWord || span.scored);
  const openings = Map.groupBy(turns, (turn) => shown.find((span) => span.first >= turn.first));
  for (const [span, leadingTurns] of openings) if (span) span.turns = leadingTurns;
  return shown;
}
