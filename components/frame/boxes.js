// Reading and filling the page's boxes, lists and sliders, and keeping what they hold over a reload.

const keptKeys = new Set(); // of what is stored as the page is left

/** One of those, by its `elem_id`. */
export function findBox(id) {
  return document.querySelector(`#${id} :is(textarea, input, select)`);
}

export function fillBox(id, value) {
  const box = findBox(id);
  if (box.type === "checkbox") {
    if (box.checked !== (value === true || value === "yes")) box.click();
    return;
  }
  box.value = value;
  box.dispatchEvent(new Event("input", { bubbles: true })); // so that Gradio knows of it
  if (box.type === "number") box.dispatchEvent(new Event("blur")); // and moves it into range
}

export const heldBy = (box) => (box.type === "checkbox" ? box.checked : box.value);

/** What the boxes `PREFIX-NAME` hold now, by name. */
export function readSettings(prefix, names) {
  return Object.fromEntries(names.map((name) => [name, heldBy(findBox(`${prefix}-${name}`))]));
}

export function fillSettings(prefix, values, names = Object.keys(values)) {
  for (const name of names) if (name in values) fillBox(`${prefix}-${name}`, values[name]);
}

/** Gradio reloads the page after a lost connection. Returns what `collect` gave before a reload. */
export function keepOverReload(name, collect) {
  const key = `token-surprise ${name}`;
  try {
    const store = sessionStorage;
    keptKeys.add(key);
    addEventListener("pagehide", () => {
      if (keptKeys.has(key)) store.setItem(key, JSON.stringify(collect()));
    });
    return JSON.parse(store.getItem(key));
  } catch {
    return null; // an embedded page may be denied storage
  }
}

/** Remove what was kept over a reload, and keep nothing more. */
export function forgetDrafts() {
  for (const key of keptKeys) sessionStorage.removeItem(key);
  keptKeys.clear();
}

/** Gradio builds the page piece by piece, so a widget may start before the boxes that it uses. */
export async function whenPresent(ids) {
  while (!ids.every(findBox) || !document.querySelector(".model-choice option"))
    await new Promise((resolve) => setTimeout(resolve, 30));
}
