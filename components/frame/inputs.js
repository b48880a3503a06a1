// Reading and filling the page's inputs: its text boxes, lists and sliders.

/** Find an input by its `elem_id`. */
export function findInput(id) {
  return document.querySelector(`#${id} :is(textarea, input, select)`);
}

/** Set an input's value as if the visitor had. */
export function fillInput(id, value) {
  const input = findInput(id);
  if (input.type === "checkbox") {
    if (input.checked !== (value === true || value === "yes")) input.click();
    return;
  }
  input.value = value;
  input.dispatchEvent(new Event("input", { bubbles: true })); // so that Gradio knows of it
  if (input.type === "number") input.dispatchEvent(new Event("blur")); // and moves it into range
}

export const inputValue = (input) => (input.type === "checkbox" ? input.checked : input.value);

/** Return the values of the inputs `PREFIX-NAME`, by name. */
export function readSettings(prefix, names) {
  return Object.fromEntries(names.map((name) => [name, inputValue(findInput(`${prefix}-${name}`))]));
}

/** Fill the inputs `PREFIX-NAME` from `values`. */
export function fillSettings(prefix, values, names = Object.keys(values)) {
  for (const name of names) if (name in values) fillInput(`${prefix}-${name}`, values[name]);
}

/** Wait for some inputs. Gradio builds the page piece by piece, so a widget may start before they exist. */
export async function whenPresent(ids) {
  while (!ids.every(findInput) || !document.querySelector(".model-choice option"))
    await new Promise((resolve) => setTimeout(resolve, 30));
}
