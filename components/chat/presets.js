// Buttons that each put a text into the system prompt's box.

import { fillBox, findBox } from "../frame/boxes.js";
import { button, fill } from "../frame/dom.js";
import { createUndo } from "../frame/undo.js";

const { promise: mounted, resolve } = Promise.withResolvers();

/** The visitor can undo this. */
export async function replaceSystemPrompt(text) {
  (await mounted)(text);
}

export function mount({ element, props }) {
  const replace = createUndo(element.querySelector(".prompt-choices"), "system prompt", {
    read: () => findBox(props.box).value,
    write: (text) => fillBox(props.box, text),
    isOwn: (text) => !Object.values(props.texts).includes(text),
  });
  const choices = Object.entries(props.texts).map(([name, text]) => button(name, () => replace(text)));
  fill(element.querySelector(".chips"), choices);
  resolve(replace);
}
