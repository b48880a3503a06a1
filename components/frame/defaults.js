// A slider that nobody has moved follows the chosen model's own default.

import { fillBox, findBox, whenPresent } from "./boxes.js";

/** `started` holds the sliders' first values. Returns a function that takes a model's defaults. */
export function followDefaults(started, modelChoice) {
  const ids = Object.keys(started).map((name) => `setting-${name}`);
  // A saved chat fills the sliders and then chooses its model, which must not undo that.
  const filled = new Set();
  document.addEventListener("input", ({ target }) => filled.add(target.closest?.(".block")?.id), true);
  modelChoice.addEventListener("change", (event) => event instanceof CustomEvent || filled.clear());

  return async (defaults) => {
    await whenPresent(ids);
    for (const [name, value] of Object.entries(defaults)) {
      const id = `setting-${name}`;
      const isUnmoved = !filled.has(id) && Number(findBox(id).value) === started[name];
      if (isUnmoved && value !== started[name]) fillBox(id, value);
    }
    started = defaults;
  };
}
