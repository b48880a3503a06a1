// A list of a setting's few values. `frame/inputs.js` reads and fills it as it does Gradio's own inputs.

import { make } from "../frame/dom.js";

export function mount({ element, props }) {
  const options = props.options.map(([label, value]) => new Option(label, value));
  const select = make("select", options, { ariaLabel: props.title });
  select.value = props.start;
  element.querySelector(".choice").append(props.title, make("span.help", props.about), select);
}
