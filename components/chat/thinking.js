// Where a reasoning model's thinking ends.

const OPENING = "<think>";
const CLOSING = "</think>";

/**
 * Return the `count` of a reply's first spans that are thinking, and whether the thinking `isOver`. Some chat templates
 * put the opening tag at the end of the prompt, and not in the reply.
 */
export function countThinking(spans, prompt) {
  const text = spans.map((span) => span.text).join("");
  if (!text.trimStart().startsWith(OPENING) && !prompt.trimEnd().endsWith(OPENING)) return { count: 0, isOver: true };
  const closingAt = text.indexOf(CLOSING);
  if (closingAt < 0) return { count: spans.length, isOver: false };
  let count = 0;
  let length = 0;
  // The blank lines after the closing tag go with the thinking.
  while (length < closingAt + CLOSING.length || spans[count]?.text.trim() === "") {
    length += spans[count].text.length;
    count += 1;
  }
  return { count, isOver: true };
}
