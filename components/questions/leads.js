// Where each guess leads: a few more words after each of a clicked token's alternatives.

import { whyNot } from "../frame/links.js";
import { ENDED } from "../frame/runs.js";
import { leadOf } from "../reading/inspector.js";
import { ask } from "./asking.js";

/** Nothing follows a token such as <|im_end|>, whose name few visitors know. */
export const roadOf = ({ text, continuation }) =>
  continuation.replaceAll("\n", "↵") || (/^<.+>$/.test(text) ? " (the end)" : "");

const PIECE_OF_A_CHARACTER = /\\x[0-9a-f]{2}/g;

/** A guess with what follows it, as text. The continuation holds the whole of a character that the guess begins. */
export const wordsOf = ({ text, continuation }) =>
  continuation ? text.replace(PIECE_OF_A_CHARACTER, "") + continuation : text;

export function askForLeads(asked, span) {
  if (!span?.scored || !span.alternatives.length || span.hasLeads || whyNot(asked.model, "any")) return;
  const write = (id, text) => Object.assign(leadOf(span, id), { textContent: text, title: text });
  span.hasLeads = true;
  for (const { id } of span.alternatives) write(id, "…");
  ask("leads", { ...asked, index: span.position }, (view) => {
    if (!ENDED.includes(view.state)) return;
    span.hasLeads = view.state === "done"; // or else another click asks again
    for (const { id } of span.alternatives) write(id, "");
    for (const guess of view.guesses ?? []) write(guess.id, roadOf(guess)).dataset.words = guess.continuation;
    if (view.message) write(span.alternatives[0].id, ` (${view.message})`);
  });
}
