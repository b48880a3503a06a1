// A button that folds settings away, but names those that have been changed. `page.css` shows the body.

import { findBox, heldBy } from "./boxes.js";
import { fill, make } from "./dom.js";

const LONGEST_VALUE = 30;

function describe([id, [label, start]]) {
  const box = findBox(id);
  if (!box || `${heldBy(box)}` === `${start}`) return [];
  if (box.type === "checkbox") return `${label}: ${box.checked ? "yes" : "no"}`;
  const value = box.value.replaceAll("\n", "↵");
  return `${label}: ${value.length > LONGEST_VALUE ? `${value.slice(0, LONGEST_VALUE)}…` : value}`;
}

export function mount({ element, props }) {
  const [title, changed] = [element.querySelector(".fold-title"), element.querySelector(".changed")];
  title.textContent = props.title;
  title.onclick = () => title.setAttribute("aria-expanded", title.getAttribute("aria-expanded") === "false");
  const draw = () => fill(changed, make("bdi", Object.entries(props.defaults).flatMap(describe).join(" · ")));
  // A moment later, as a slider's number follows its handle.
  for (const type of ["input", "change"]) document.addEventListener(type, () => setTimeout(draw));
  draw();
}
