// A slider that nobody has moved follows the chosen model's own default.

import { fillInput, findInput, whenPresent } from "../frame/inputs.js";

/**
 * Return a function that moves the unmoved sliders to a model's defaults. `previousDefaults` begins as the sliders'
 * first values.
 */
export function followDefaults(previousDefaults, modelChoice) {
  const ids = Object.keys(previousDefaults).map((name) => `setting-${name}`);
  // Sliders set since the visitor last chose a model. A saved chat sets them before it chooses its model.
  const filledIds = new Set();
  document.addEventListener("input", ({ target }) => filledIds.add(target.closest?.(".block")?.id), true);
  modelChoice.addEventListener("change", (event) => {
    // `chooseModel` sends a CustomEvent.
    const isByVisitor = !(event instanceof CustomEvent);
    if (isByVisitor) filledIds.clear();
  });

  return async (defaults) => {
    await whenPresent(ids);
    for (const [name, value] of Object.entries(defaults)) {
      const id = `setting-${name}`;
      const isUnmoved = !filledIds.has(id) && Number(findInput(id).value) === previousDefaults[name];
      if (isUnmoved && value !== previousDefaults[name]) fillInput(id, value);
    }
    previousDefaults = defaults;
  };
}
