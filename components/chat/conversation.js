// A conversation is a tree of turns. Editing, retrying or steering a turn adds a sibling to it.
// This is also the saved format: docs/page.md describes it.

const CONVERSATION_FORMAT = 1;

export function newConversation() {
  const id = `${Date.now().toString(36)}-${Math.random().toString(36).slice(2)}`;
  return { format: CONVERSATION_FORMAT, id, updated: Date.now(), settings: {}, turns: [], shown: null };
}

/** The indices of the turns from the first down to `index`. */
export function pathTo({ turns }, index) {
  const path = [];
  for (let at = index; at !== null; at = turns[at].parent) path.unshift(at);
  return path;
}

export function childrenOf({ turns }, parent) {
  return [...turns.keys()].filter((index) => turns[index].parent === parent);
}

/** The last turn of the newest branch that goes through `index`. */
export function newestLeaf(conversation, index) {
  const child = childrenOf(conversation, index).at(-1);
  return child === undefined ? index : newestLeaf(conversation, child);
}

export function replyText(turn) {
  return turn.tokens.map(([, text]) => text).join("");
}

/** What a turn's reply answers, less the messages that did not fit the model's context. */
export function messagesBefore(conversation, index) {
  const turn = conversation.turns[index];
  const said = pathTo(conversation, index).flatMap((at) => [
    { role: "user", content: conversation.turns[at].question },
    { role: "assistant", content: replyText(conversation.turns[at]) },
  ]);
  const system = turn.system.trim() ? [{ role: "system", content: turn.system }] : [];
  return [...system, ...said.slice(turn.dropped, -1)];
}

export function toFile(conversation) {
  return JSON.stringify(conversation, (key, value) => (key === "html" ? undefined : value));
}

/** Throws an error that says what is wrong, if the text is not a whole conversation. */
export function fromFile(text) {
  let read;
  try {
    read = JSON.parse(text);
  } catch {
    throw new Error("it is not JSON, or it is cut short");
  }
  if (read?.format > CONVERSATION_FORMAT) throw new Error("a newer version of Token Surprise wrote it");
  checkConversation(read);
  return read;
}

export function checkConversation(read) {
  const isText = (value) => typeof value === "string";
  const isNumber = (value) => value === null || Number.isFinite(value);
  const isIndex = (value, below) => value === null || (Number.isInteger(value) && value >= 0 && value < below);
  const isList = (value, test) => Array.isArray(value) && value.every(test);
  const isNamed = (row, length) =>
    Array.isArray(row) && row.length === length && Number.isInteger(row[0]) && isText(row[1]);
  const isAlternative = (row) => isNamed(row, 5) && row.slice(2, 4).every(isNumber);
  const isToken = (row) => isNamed(row, 8) && row.slice(2, 7).every(isNumber) && isList(row[7], isAlternative);
  const isTurn = (turn, index) =>
    isIndex(turn?.parent, index) &&
    [turn.question, turn.system, turn.model, turn.prompt, turn.state].every(isText) &&
    isIndex(turn.dropped, 2 * index + 1) &&
    isText(turn.first_words ?? "") &&
    isNumber(turn.rate) &&
    isList(turn.tokens, isToken);

  if (read?.format !== CONVERSATION_FORMAT || !Array.isArray(read.turns)) throw new Error("it is not a conversation");
  const damaged = read.turns.findIndex((turn, index) => !isTurn(turn, index));
  if (damaged >= 0) throw new Error(`its turn ${damaged + 1} is damaged`);
  const hasSettings = read.settings?.constructor === Object && Object.values(read.settings).every(isText);
  if (!hasSettings || read.shown === null || !isIndex(read.shown, read.turns.length)) throw new Error("it is damaged");
}
