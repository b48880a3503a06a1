// The Files tab's other models, which score the same rows after the one in the header.

import { chosenModel } from "../frame/chosen_model.js";
import { fill, make } from "../frame/dom.js";

export function createOtherModels(root, names) {
  const boxes = names.map((name) => make("input", [], { type: "checkbox", value: name, className: "other-model" }));
  const title = make("span.chips-title");
  fill(root, [title, boxes.map((box) => make("label.switch", [box, box.value]))]);
  root.hidden = names.length < 2;

  function hideChosen() {
    for (const box of boxes) box.parentNode.hidden = box.value === chosenModel();
  }

  document.addEventListener("change", ({ target }) => target.matches(".model-choice") && hideChosen());
  return {
    ticked: () => boxes.filter((box) => box.checked && box.value !== chosenModel()).map((box) => box.value),
    tick(others = []) {
      for (const box of boxes) box.checked = others.includes(box.value);
    },
    draw(task) {
      title.textContent = task === "compared" ? "Compare with" : "Also score with";
      hideChosen();
    },
  };
}
