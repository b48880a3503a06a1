// Small state, such as drafts, that outlasts a reload. Gradio reloads the page after a lost connection.

const storedKeys = new Set(); // of what is stored as the page is left

/** Store what `collect` returns as the page is left. Return what it stored before the last reload, or null. */
export function keepOverReload(name, collect) {
  const key = `token-surprise ${name}`;
  try {
    const store = sessionStorage;
    storedKeys.add(key);
    addEventListener("pagehide", () => {
      if (storedKeys.has(key)) store.setItem(key, JSON.stringify(collect()));
    });
    return JSON.parse(store.getItem(key));
  } catch {
    return null; // an embedded page may be denied storage
  }
}

/** Remove what was stored, and store nothing more. */
export function forgetDrafts() {
  for (const key of storedKeys) sessionStorage.removeItem(key);
  storedKeys.clear();
}
