// A conversation is a tree of turns. Editing, retrying or steering a turn adds a sibling to it.
// A turn is a question with its reply. Its `parent` is the index of the turn before it, or null. The conversation's
// `shown` is the index of the last turn on screen. To steer is to write a reply again from one of its tokens: the new
// turn's `steering` holds the source turn (`from`), the token's `position`, and the ids or texts to force there
// (`begin`).

export function newConversation() {
  const id = `${Date.now().toString(36)}-${Math.random().toString(36).slice(2)}`;
  return { id, updated: Date.now(), settings: {}, turns: [], shown: null };
}

/** Return the indices of the turns from the first down to `index`. */
export function pathTo({ turns }, index) {
  const path = [];
  for (let at = index; at !== null; at = turns[at].parent) path.unshift(at);
  return path;
}

/** Return the indices of a turn's children, oldest first. They are versions of one another. */
export function childrenOf({ turns }, parent) {
  return [...turns.keys()].filter((index) => turns[index].parent === parent);
}

/** Return the last turn of the newest branch that goes through `index`. */
export function newestLeaf(conversation, index) {
  const child = childrenOf(conversation, index).at(-1);
  return child === undefined ? index : newestLeaf(conversation, child);
}

export function replyText(turn) {
  return turn.tokens.map((token) => token.text).join("");
}

/** Return the messages that a turn's reply answers, less those that did not fit the model's context. */
export function messagesBefore(conversation, index) {
  const turn = conversation.turns[index];
  const messages = pathTo(conversation, index).flatMap((at) => [
    { role: "user", content: conversation.turns[at].question },
    { role: "assistant", content: replyText(conversation.turns[at]) },
  ]);
  const system = turn.system.trim() ? [{ role: "system", content: turn.system }] : [];
  return [...system, ...messages.slice(turn.dropped, -1)];
}

/** Return the positions of the tokens that the visitor forced, which are those with no `sampled` chance. */
export function forcedPositions({ tokens }) {
  const isKnown = tokens.some(({ sampled }) => sampled !== null); // vLLM may report none
  return new Set(isKnown ? [...tokens.keys()].filter((position) => tokens[position].sampled === null) : []);
}

/** Return a turn's action: the fields that asked for its reply, without the reply. "Run again" repeats it. */
export function actionOf({ parent, question, first_words, model, system, settings, steering }) {
  return {
    parent,
    question,
    model,
    system,
    settings,
    ...(first_words && { first_words }),
    ...(steering && { steering }),
  };
}

/** Return the tokens that a turn takes over from the one that it was steered from. */
export function inheritedTokens({ turns }, { steering }) {
  return steering ? turns[steering.from].tokens.slice(0, steering.position) : [];
}

/**
 * Return the settings that the token at `position` was sampled with, or undefined in an older chat. An inherited token
 * was sampled in the turn that it came from.
 */
export function settingsAt({ turns }, turn, position) {
  let source = turn;
  while (source.steering && position < source.steering.position) source = turns[source.steering.from];
  return source.settings;
}

/** Return a reply with its context, for scoring. Its ids go with it, as its text may not tokenise back to them. */
export function scorableReply(conversation, index) {
  const turn = conversation.turns[index];
  // Leave out last tokens that have no text, such as the first bytes of an unfinished character.
  const end = turn.tokens.findLastIndex(({ text }) => text) + 1;
  const ids = turn.tokens.slice(0, end).map(({ id }) => id);
  return { model: turn.model, text: replyText(turn), ids, context: messagesBefore(conversation, index) };
}
