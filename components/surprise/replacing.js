// Putting other words in a token's place, so that they do not run into their neighbours.

// A letter or digit of a script that parts its words with spaces.
const LETTER = /[[\p{L}\p{M}\p{N}]--[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmr}\p{sc=Mymr}]]/v;
const [STARTS, ENDS] = [new RegExp(`^${LETTER.source}+`, "v"), new RegExp(`${LETTER.source}$`, "v")];
const endsInWord = (text) => ENDS.test(text.slice(-2));

/** Gives the text to put in, and how much to take out: the rest of the token's word goes with it. */
export function fitted(before, token, after, words) {
  const rest = (endsInWord(token) && after.match(STARTS)?.[0]) || "";
  const touchesEarlier = endsInWord(before) && STARTS.test(words) && !STARTS.test(token);
  const touchesLater = endsInWord(words) && STARTS.test(after.slice(rest.length));
  return { text: `${touchesEarlier ? " " : ""}${words}${touchesLater ? " " : ""}`, length: token.length + rest.length };
}
