// Records in the visitor's own browser. IndexedDB holds far more than localStorage, and a
// write that fails changes nothing.

/**
 * Return a function `(mode, use)`. It calls `use` with the object store in a transaction, and once that is committed,
 * resolves to the result of the request that `use` returned.
 */
export function openStore(databaseName, name) {
  let database = null;
  const open = (resolve, reject) => {
    const request = indexedDB.open(databaseName, 1);
    request.onupgradeneeded = () => request.result.createObjectStore(name, { keyPath: "id" });
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  };
  return async (mode, use) => {
    database ??= new Promise(open);
    const transaction = (await database).transaction(name, mode);
    const request = use(transaction.objectStore(name));
    transaction.commit(); // at once, as the page may be closing
    return new Promise((resolve, reject) => {
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = () => reject(transaction.error);
    });
  };
}
