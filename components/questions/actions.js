// The questions that the inspector offers about a token, in the tabs where a model is at hand.

import { askWhy, whyNot } from "../frame/links.js";
import { toggleOwnWords } from "./own_words.js";

/** Gives each question's function by its label, or else the reason why it cannot be asked. */
export function questionsAbout(span, asked, heatmap, lens) {
  if (whyNot(asked.model, "any")) return { any: whyNot(asked.model, "any") };
  const [opening, worst] = [span.opening ?? span, span.worst ?? span]; // of a word
  return {
    "Your words": (place) => toggleOwnWords(asked, opening, place),
    "Why this token?": () => askWhy(asked, worst),
    "By layer": whyNot(asked.model, "lens") ?? (() => lens.toggle(asked, worst, heatmap)),
  };
}
