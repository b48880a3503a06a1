// `page.css` shows the fold's body while this button is expanded.

import { partsOf } from "./dom.js";

export function mount(widget) {
  const { element, props } = widget;
  const part = partsOf(element);
  const title = part("fold-title");
  title.textContent = props.title;
  title.onclick = () => title.setAttribute("aria-expanded", title.getAttribute("aria-expanded") === "false");
}
