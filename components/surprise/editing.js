// Changing the scored text from its heatmap: a guess in a token's place, or a suggested edit.

import { showMessage } from "../frame/dom.js";
import { findInput } from "../frame/inputs.js";
import { fitReplacement, repeatedLength } from "../surprise/word_boundaries.js";

/**
 * Create the editor for `scored`, a text of `heatmap/viewer.js`. After each edit it calls `rescore` with a function
 * that finds the span to select.
 */
export function createEditor(part, props, scored, rescore) {
  /** Return the scored text before the span at an index. */
  const textBefore = (index) => scored.tokens.slice(0, index).reduce((text, span) => text + span.text, "");

  /** Find the span that holds a character of the text. */
  function spanAt(offset) {
    let end = 0;
    for (const span of scored.heatmap.spans) {
      end += (span.gap?.length ?? 0) + span.text.length;
      if (end > offset) return span;
    }
    return undefined;
  }

  /** Replace a range of the box as if it were typed, so that Ctrl+Z undoes it. */
  function typeOver(start, end, text) {
    const box = findInput(props.box);
    box.focus({ preventScroll: true });
    box.setSelectionRange(start, end);
    document.execCommand(text ? "insertText" : "delete", false, text);
    part("heatmap").focus({ preventScroll: true });
    rescore(() => spanAt(start + text.search(/\S|$/))); // so that the arrow keys go on from there
  }

  /** Replace a range of the text, if the box still starts with `expected`. Tell whether it did. */
  function replaceRange(expected, start, end, text) {
    const isFresh = findInput(props.box).value.startsWith(expected);
    if (isFresh) typeOver(start, end, text);
    else showMessage(part("notice"), "The text has changed; score it again first.", true);
    return isFresh;
  }

  return {
    replaceRange,
    scoredText: () => textBefore(Infinity),
    /** Show the span that holds a character, as if the pointer were on it. */
    point: (offset) => scored.heatmap.point(spanAt(offset)),
    /**
     * Replace a span, and the rest of its word, with `words`. With `isALead`, they are a guess and its continuation,
     * and any of those words that the text already goes on with are not doubled.
     */
    replaceSpan(span, words, isALead) {
      const before = textBefore((span.opening ?? span).index);
      // A word's text lacks the whitespace before it, which its first token has.
      const old = span.isWord ? span.opening.text.match(/^\s*/)[0] + span.text : span.text;
      const after = findInput(props.box).value.slice(before.length + old.length);
      let { text, length } = fitReplacement(before, old, after, words);
      if (isALead) length += repeatedLength(words, after.slice(length - old.length));
      replaceRange(before + old, before.length, before.length + length, text);
    },
  };
}
