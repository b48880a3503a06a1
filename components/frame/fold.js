// A button that shows or hides settings, and lists the changed ones. `frame/page.css` hides them by `aria-expanded`.

import { fill, make } from "../frame/dom.js";
import { findInput, inputValue } from "../frame/inputs.js";

const LONGEST_VALUE = 30;

/** Return a setting's label and value, or an empty list if it is at its default. */
function describeChange([id, [label, start]]) {
  const box = findInput(id);
  if (!box || `${inputValue(box)}` === `${start}`) return [];
  if (box.type === "checkbox") return `${label}: ${box.checked ? "yes" : "no"}`;
  const value = box.value.replaceAll("\n", "↵");
  return `${label}: ${value.length > LONGEST_VALUE ? `${value.slice(0, LONGEST_VALUE)}…` : value}`;
}

export function mount({ element, props }) {
  const title = element.querySelector(".fold-title");
  const changed = element.querySelector(".changed");
  title.textContent = props.title;
  title.onclick = () => title.setAttribute("aria-expanded", title.getAttribute("aria-expanded") === "false");
  const draw = () => fill(changed, make("bdi", Object.entries(props.defaults).flatMap(describeChange).join(" · ")));
  // A moment later, as a slider's number follows its handle.
  for (const type of ["input", "change"]) document.addEventListener(type, () => setTimeout(draw));
  draw();
}
