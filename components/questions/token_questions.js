// The questions that the inspector offers about a token, in the tabs where a model is at hand.

import { refusalOf } from "../frame/chosen_model.js";
import { toggleOwnWords } from "../questions/own_words.js";
import { askWhy } from "../questions/why.js";

/** Return each question's function by its label, or else the reason why it cannot be asked. */
export function questionsAbout(span, payload, heatmap, lens) {
  if (refusalOf(payload.model, "any")) return { any: refusalOf(payload.model, "any") };
  // For a word, "Your words" uses its first token, and the other questions use its most surprising one.
  const opening = span.opening ?? span;
  const worst = span.worst ?? span;
  return {
    "Your words": (place) => toggleOwnWords(payload, opening, place),
    "Why this token?": () => askWhy(payload, worst),
    "By layer": refusalOf(payload.model, "lens") ?? (() => lens.toggle(payload, worst, heatmap)),
  };
}
