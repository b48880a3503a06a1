// Views that outlast a reload, which is how Gradio mends a lost connection.
// A view is a run's state, as `frame/run_client.js` gets it.

import { openStore } from "../frame/indexed_db.js";
import { keepOverReload } from "../frame/session_storage.js";

const DAY_MS = 24 * 3600 * 1000;
const inStore = openStore("token-surprise results", "views");
const ignoreFailure = () => null; // a page that is denied storage still works, but forgets
let isForgotten = false;

/** Delete the stored views, with their files, of all browser tabs. This browser tab then stores no more. */
export function forgetResults() {
  isForgotten = true;
  return inStore("readwrite", (store) => store.clear()).catch(ignoreFailure);
}

/** Create a tab's store of views. `recall` returns what was last passed to `remember` before the reload. */
export function createViewStore(name) {
  const began = Date.now();
  const id = `${began} ${Math.random()}`; // it starts with the time, so that keys sort by age
  const previousId = keepOverReload(`views of ${name}`, () => id);
  return {
    remember(views) {
      if (isForgotten) return;
      inStore("readwrite", (store) => {
        // Remove the records that are over a day old, and the one from before the reload.
        store.delete(IDBKeyRange.upperBound(`${began - DAY_MS}`));
        if (previousId) store.delete(previousId);
        return store.put({ id, json: JSON.stringify(views) });
      }).catch(ignoreFailure);
    },
    async recall() {
      const record = previousId && (await inStore("readonly", (store) => store.get(previousId)).catch(ignoreFailure));
      return JSON.parse(record?.json ?? "[]");
    },
  };
}
