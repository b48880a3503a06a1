// A conversation as the browser stores it, and as a file holds it. docs/page.md describes the format.
// To save space, a token is a row of values. Only this file knows their order.

const FORMAT = 1;
const TOKEN = ["id", "text", "rank", "surprisal", "mass_above", "entropy", "sampled", "alternatives"];
const ALTERNATIVE = ["id", "text", "logprob", "sampled", "is_whole"];

const rowOf = (names) => (record) => names.map((name) => record[name]);
const recordOf = (names) => (row) => Object.fromEntries(names.map((name, index) => [name, row[index]]));
const withAlternatives = (token, convert) => ({ ...token, alternatives: token.alternatives.map(convert) });
const packToken = (token) => rowOf(TOKEN)(withAlternatives(token, rowOf(ALTERNATIVE)));
const unpackToken = (row) => withAlternatives(recordOf(TOKEN)(row), recordOf(ALTERNATIVE));

/** Return a turn with its tokens packed as rows. */
export function savedTurn(turn) {
  return { ...turn, tokens: turn.tokens.map(packToken) };
}

export function toSaved(conversation) {
  return { format: FORMAT, ...conversation, turns: conversation.turns.map(savedTurn) };
}

/** Unpack a saved conversation. Throw an error that says what is wrong, if it is not a whole one. */
export function fromSaved(saved) {
  if (saved?.format > FORMAT) throw new Error("a newer version of Token Surprise wrote it");
  if (saved?.format !== FORMAT || !Array.isArray(saved.turns)) throw new Error("it is not a conversation");
  const damaged = saved.turns.findIndex((turn, index) => !isTurn(turn, index));
  if (damaged >= 0) throw new Error(`its turn ${damaged + 1} is damaged`);
  if (!areSettings(saved.settings) || !isIndex(saved.shown, saved.turns.length)) throw new Error("it is damaged");
  return { ...saved, turns: saved.turns.map((turn) => ({ ...turn, tokens: turn.tokens.map(unpackToken) })) };
}

/** Write a conversation as JSON, without its rendered markup. */
export function toFile(conversation) {
  return JSON.stringify(toSaved(conversation), (key, value) => (key === "html" ? undefined : value));
}

export function fromFile(text) {
  try {
    return fromSaved(JSON.parse(text));
  } catch (error) {
    throw error instanceof SyntaxError ? new Error("it is not JSON, or it is cut short") : error;
  }
}

const isText = (value) => typeof value === "string";
const isNumber = (value) => value === null || Number.isFinite(value);
const isIndex = (value, below) => Number.isInteger(value) && value >= 0 && value < below;
const isList = (value, test) => Array.isArray(value) && value.every(test);
const isRow = (row, names) =>
  Array.isArray(row) && row.length === names.length && Number.isInteger(row[0]) && isText(row[1]);
const isAlternative = (row) => isRow(row, ALTERNATIVE) && row.slice(2, -1).every(isNumber);
const isToken = (row) => isRow(row, TOKEN) && row.slice(2, -1).every(isNumber) && isList(row.at(-1), isAlternative);
const isDoubt = (place, count) =>
  isIndex(place?.index, count) && Number.isInteger(place.id) && [place.text, place.continuation].every(isText);
const areSettings = (settings) => settings?.constructor === Object && Object.values(settings).every(isText);
const isSteering = (steering, index) =>
  isIndex(steering?.from, index) &&
  isIndex(steering.position, Infinity) &&
  isList(steering.begin, (part) => isText(part) || Number.isInteger(part));
/** Tell whether a saved turn is valid. It may point only to earlier turns, so the tree has no cycle. */
const isTurn = (turn, index) =>
  (turn?.parent === null || isIndex(turn?.parent, index)) &&
  [turn.question, turn.system, turn.model, turn.prompt, turn.state, turn.first_words ?? ""].every(isText) &&
  // Each earlier turn has two messages that could have been dropped.
  (turn.dropped === null || isIndex(turn.dropped, 2 * index + 1)) &&
  isNumber(turn.rate) &&
  areSettings(turn.settings ?? {}) &&
  (turn.steering === undefined || isSteering(turn.steering, index)) &&
  isList(turn.tokens, isToken) &&
  isList(turn.doubts ?? [], (place) => isDoubt(place, turn.tokens.length));
