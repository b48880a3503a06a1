// Tokens and words from the server, and the spans that they are drawn as.

import { chanceOf } from "../frame/format.js";

/** Turn a list for each field into a list of records. */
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

/** Join tokens into a span as `components/spans.py` does: surprisal adds up, and the rest is the worst token's. */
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

/** Return a function from a text's next tokens to spans: tokens, or those of one split character. */
export function createSpanMaker() {
  const unfinished = [];
  let position = 0;
  return (tokens) =>
    tokens.flatMap((token) => {
      unfinished.push({ ...token, position: position++ });
      return unfinished.at(-1).text ? [joinTokens(unfinished.splice(0))] : [];
    });
}

/** Make a span of each word. Its numbers come from the server, and it points to its `opening` and `worst` spans. */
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

/** Of a conversation, keep the scored spans. The first of each turn gets the `turns` that lead up to it. */
export function inTurns(spans, turns) {
  const shown = spans.filter((span) => span.isWord || span.scored);
  const openings = Map.groupBy(turns, (turn) => shown.find((span) => span.first >= turn.first));
  for (const [span, leadingTurns] of openings) if (span) span.turns = leadingTurns;
  return shown;
}
