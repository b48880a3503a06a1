// Where each guess leads: a few more words after each of a clicked token's alternatives.

import { refusalOf } from "../frame/chosen_model.js";
import { ENDED } from "../frame/run_client.js";
import { leadOf } from "../heatmap/inspector.js";
import { ask } from "../questions/channel.js";

/** Return the words after a guess, or "(the end)" after a token such as <|im_end|>, whose name few visitors know. */
export const leadText = ({ text, continuation }) =>
  continuation.replaceAll("\n", "↵") || (/^<.+>$/.test(text) ? " (the end)" : "");

const PIECE_OF_A_CHARACTER = /\\x[0-9a-f]{2}/g;

/** Return a guess with what follows it. The continuation holds the whole of a character that the guess begins. */
export const wordsOf = ({ text, continuation }) =>
  continuation ? text.replace(PIECE_OF_A_CHARACTER, "") + continuation : text;

/** Ask where each of a span's guesses leads, once, and write that beside them. */
export function askForLeads(payload, span) {
  if (!span?.scored || !span.alternatives.length || span.hasLeads || refusalOf(payload.model, "any")) return;
  const write = (id, text) => Object.assign(leadOf(span, id), { textContent: text, title: text });
  span.hasLeads = true;
  for (const { id } of span.alternatives) write(id, "…");
  ask("leads", { ...payload, index: span.position }, (view) => {
    if (!ENDED.includes(view.state)) return;
    span.hasLeads = view.state === "done"; // or else another click asks again
    for (const { id } of span.alternatives) write(id, "");
    for (const guess of view.guesses ?? []) write(guess.id, leadText(guess)).dataset.words = guess.continuation;
    if (view.message) write(span.alternatives[0].id, ` (${view.message})`);
  });
}
