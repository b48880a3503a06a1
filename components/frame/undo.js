// An Undo link for when an example, a link or a preset replaces what the visitor had entered.

import { button } from "../frame/dom.js";
import { keepOverReload } from "../frame/session_storage.js";

export const isUndoKey = (event) => (event.ctrlKey || event.metaKey) && event.key === "z";
const isSame = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/**
 * Add an Undo link to `place`, and return a function that replaces the state in a way that can be undone. `read` and
 * `write` get and set the state, and `what` names it in the link. `isVisitorsWork` gets the old and the new state, and
 * tells whether the old one is worth bringing back. A state that `isLarge` is not stored over a reload.
 */
export function createUndo(place, what, { read, write, isVisitorsWork, isLarge = false }) {
  const saved = isLarge ? null : keepOverReload(`undo ${what}`, () => undoStack);
  const undoStack = saved ?? [];
  const link = button(`Undo: bring back your ${what}`, undo, "link undo", { hidden: !undoStack.length });
  let isLatestEdit = false; // nothing has been typed since the replacement, so Ctrl+Z undoes it

  /** Write the next state, and pass the old one to `keep` if it would otherwise be lost. */
  function swap(next, keep) {
    const current = read();
    write(next);
    const isStillHeld = () => [read(), ...undoStack].some((state) => isSame(state, current));
    if (isVisitorsWork(current, next) && !isStillHeld()) keep(current);
    link.hidden = !undoStack.length;
  }

  /** Bring back the last state. The visitor's current work goes to the bottom of the stack, and so is not lost. */
  function undo() {
    swap(undoStack.pop(), (current) => undoStack.unshift(current));
    isLatestEdit = false;
  }

  document.addEventListener("input", (event) => {
    if (event.isTrusted) isLatestEdit = false;
  });
  document.addEventListener("keydown", (event) => {
    if (!isLatestEdit || !isUndoKey(event) || !link.checkVisibility()) return;
    event.preventDefault();
    undo();
  });
  place.append(link);
  return (next) => {
    swap(next, (current) => undoStack.push(current));
    isLatestEdit = true;
  };
}
