// Tokens and words from the server, and the spans that they are drawn as.

import { chanceOf } from "../frame/format.js";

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

/** A span's numbers, as `spans.py` gives them: surprisal adds up, and the rest are the most surprising token's. */
function joinTokens(tokens) {
  const worst = tokens.reduce((a, b) => (b.surprisal > a.surprisal ? b : a));
  const scored = tokens.every((token) => token.surprisal !== null);
  const surprisal = scored ? tokens.reduce((sum, token) => sum + token.surprisal, 0) : null;
  const text = tokens.map((token) => token.text).join("");
  return { ...worst, first: tokens[0].position, text, tokens, surprisal, probability: chanceOf(surprisal), scored };
}

/** Give the token at an index as a row of guesses. If it is a piece of a character, `piece` says which. */
export function tokenAt(tokens, index) {
  let [first, last] = [index, index];
  while (first > 0 && !tokens[first - 1].text) first -= 1;
  while (last < tokens.length - 1 && !tokens[last].text) last += 1;
  const piece = last > first && `piece ${index - first + 1} of ${last - first + 1}`;
  return { ...tokens[index], text: tokens[last].text || "…", piece, probability: chanceOf(tokens[index].surprisal) };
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

/** A word's numbers come from the server. Its span also points to its `opening` and its `worst` token's. */
export function makeWordSpans(words, tokenSpans) {
  const tokens = tokenSpans.flatMap((span) => span.tokens);
  const spanOf = tokenSpans.flatMap((span) => span.tokens.map(() => span));
  return words.map((word) => {
    const own = tokens.slice(word.first, word.after);
    const together = own.length ? joinTokens(own) : {};
    const opening = spanOf.slice(word.first, word.after).find(({ text }) => text.trim());
    const scored = word.surprisal !== null && own.length > 0;
    return { ...together, ...word, scored, isWord: true, opening, worst: spanOf[together.position] };
  });
}

/** Of a conversation, keep the scored spans. The first of each turn gets the `turns` that lead up to it. */
export function inTurns(spans, turns) {
  const shown = spans.filter((span) => span.isWord || span.scored);
  const openings = Map.groupBy(turns, (turn) => shown.find((span) => span.first >= turn.first));
  for (const [span, own] of openings) if (span) span.turns = own;
  return shown;
}
