// Buttons that each put a text into one of Gradio's text boxes.

import { button, fillBox, partsOf } from "../frame/dom.js";

export function mount(widget) {
  const { element, props } = widget;
  const part = partsOf(element);
  const choices = Object.entries(props.texts).map(([name, text]) => button(name, () => fillBox(props.box, text)));
  part("chips").append(...choices);
}
