// A labelled text box. `frame/inputs.js` reads and fills it as it does Gradio's sliders.

import { fill, make } from "../frame/dom.js";

export function mount({ element, props }) {
  const shared = { value: props.start, placeholder: props.hint, ariaLabel: props.title, dir: "auto" };
  const box = props.rows
    ? make("textarea", [], { ...shared, rows: props.rows, style: `--rows: ${props.rows}` })
    : make("input", [], { ...shared, type: "text" });
  fill(element.querySelector(".box"), [props.title, props.about && make("span.help", props.about), box]);
}
