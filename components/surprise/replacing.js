// Putting other words in a token's place, so that they do not run into their neighbours.

// A letter or digit of a script that parts its words with spaces.
const LETTER = /[[\p{L}\p{M}\p{N}]--[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmr}\p{sc=Mymr}]]/v;
const [STARTS, ENDS] = [new RegExp(`^${LETTER.source}+`, "v"), new RegExp(`${LETTER.source}$`, "v")];
const REST_OF_WORD = new RegExp(`^(?:['’\\-]?${LETTER.source})+`, "v");
const endsInWord = (text) => ENDS.test(text.slice(-2));

/** Gives the text to put in, and how much to take out: the rest of the token's word goes with it. */
export function fitted(before, token, after, words) {
  const rest = (endsInWord(token) && after.match(REST_OF_WORD)?.[0]) || "";
  const touchesEarlier = endsInWord(before) && STARTS.test(words) && !STARTS.test(token);
  const touchesLater = endsInWord(words) && STARTS.test(after.slice(rest.length));
  return { text: `${touchesEarlier ? " " : ""}${words}${touchesLater ? " " : ""}`, length: token.length + rest.length };
}

/** Count the characters of the words that both a guess's continuation and the text go on with. */
export function overlap(words, after) {
  const [own, theirs] = [words.replace(/^\s*\S+/, ""), after].map((text) => text.match(/\s+\S+|^\S+/g) ?? []);
  const shared = own.findIndex((word, index) => word !== theirs[index]);
  return own.slice(0, shared < 0 ? undefined : shared).join("").length;
}
