// Putting other words in a token's place, so that they do not run into their neighbours.

// A letter or digit of a script that parts its words with spaces.
const LETTER = /[[\p{L}\p{M}\p{N}]--[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmr}\p{sc=Mymr}]]/v;
const STARTS_WITH_LETTER = new RegExp(`^${LETTER.source}+`, "v");
const ENDS_WITH_LETTER = new RegExp(`${LETTER.source}$`, "v");
const REST_OF_WORD = new RegExp(`^(?:['’\\-]?${LETTER.source})+`, "v");
const endsInWord = (text) => ENDS_WITH_LETTER.test(text.slice(-2));

/**
 * Return the `text` to put in place of `token`, and the `length` to take out, which includes the rest of its word. The
 * text is `words`, with a space on either side where it would otherwise join a neighbouring word.
 */
export function fitReplacement(before, token, after, words) {
  const restOfWord = endsInWord(token) ? after.match(REST_OF_WORD) : null;
  const rest = restOfWord?.[0] ?? "";
  const touchesEarlier = endsInWord(before) && STARTS_WITH_LETTER.test(words) && !STARTS_WITH_LETTER.test(token);
  const touchesLater = endsInWord(words) && STARTS_WITH_LETTER.test(after.slice(rest.length));
  return { text: `${touchesEarlier ? " " : ""}${words}${touchesLater ? " " : ""}`, length: token.length + rest.length };
}

/**
 * Count the characters in the run of words that `words`, after its first word, shares with the start of `after`. For "
 * cat sat on it" and " sat on the mat", that is 7, for " sat on".
 */
export function repeatedLength(words, after) {
  const [wordsOfLead, wordsOfText] = [words.replace(/^\s*\S+/, ""), after].map(
    (text) => text.match(/\s+\S+|^\S+/g) ?? [],
  );
  const shared = wordsOfLead.findIndex((word, index) => word !== wordsOfText[index]);
  return wordsOfLead.slice(0, shared < 0 ? undefined : shared).join("").length;
}
