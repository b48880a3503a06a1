// Buttons that each put a text into the system prompt's box.

import { button, fill } from "../frame/dom.js";
import { fillInput, findInput } from "../frame/inputs.js";
import { createUndo } from "../frame/undo.js";

const { promise: mounted, resolve } = Promise.withResolvers();

/** Put a text in the system prompt's box, once that exists. The visitor can undo this. */
export async function replaceSystemPrompt(text) {
  const replace = await mounted;
  replace(text);
}

export function mount({ element, props }) {
  const replace = createUndo(element.querySelector(".prompt-choices"), "system prompt", {
    read: () => findInput(props.box).value,
    write: (text) => fillInput(props.box, text),
    isVisitorsWork: (text) => !Object.values(props.texts).includes(text),
  });
  const choices = Object.entries(props.texts).map(([name, text]) => button(name, () => replace(text)));
  fill(element.querySelector(".chips"), choices);
  resolve(replace);
}
