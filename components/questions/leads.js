// Leads: for each of a clicked token's alternatives (its guesses), the few words that the model would write next.

import { refusalOf } from "../frame/chosen_model.js";
import { ENDED } from "../frame/run_client.js";
import { leadOf } from "../heatmap/inspector.js";
import { ask } from "../questions/channel.js";

/** Return the words after a guess, or "(the end)" after a token such as <|im_end|>, whose name few visitors know. */
export const leadText = ({ text, continuation }) =>
  continuation.replaceAll("\n", "↵") || (/^<.+>$/.test(text) ? " (the end)" : "");

const PIECE_OF_A_CHARACTER = /\\x[0-9a-f]{2}/g;

/**
 * Return a guess's text with its continuation. Bytes of an unfinished character, such as \xe2, are dropped, as the
 * continuation has the whole character.
 */
export const wordsOf = ({ text, continuation }) =>
  continuation ? text.replace(PIECE_OF_A_CHARACTER, "") + continuation : text;

/** Ask for the leads of a span's guesses, unless that has been done, and write them beside the guesses. */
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
