// A conversation is a tree of turns. Editing, retrying or steering a turn adds a sibling to it.

export function newConversation() {
  const id = `${Date.now().toString(36)}-${Math.random().toString(36).slice(2)}`;
  return { id, updated: Date.now(), settings: {}, turns: [], shown: null };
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
  return turn.tokens.map((token) => token.text).join("");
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

/** The positions of the tokens that the visitor gave. They have no chance under the sliders. */
export function givenIn({ tokens }) {
  const isKnown = tokens.some(({ sampled }) => sampled !== null); // vLLM may not tell
  return new Set(isKnown ? [...tokens.keys()].filter((position) => tokens[position].sampled === null) : []);
}

/** What was asked for when a turn was made, whether by Send, Edit, Retry or a pick. "Run again" repeats it. */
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

/** The tokens that a turn takes over from the one that it was steered from. */
export function keptBy({ turns }, { steering }) {
  return steering ? turns[steering.from].tokens.slice(0, steering.position) : [];
}

/** The settings under which a turn's token was drawn. Older chats did not record them. */
export function settingsAt({ turns }, turn, position) {
  let source = turn;
  while (source.steering && position < source.steering.position) source = turns[source.steering.from];
  return source.settings;
}
