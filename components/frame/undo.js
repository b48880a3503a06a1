// Whatever replaces the visitor's own text can be taken back.

import { keepOverReload } from "./boxes.js";
import { button } from "./dom.js";

const isSame = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/**
 * Adds a link to `place`, and gives the function that replaces what `read` gives.
 * `isOwn` tells the visitor's work from what the page put there, given what comes next. What `isLarge` is not kept over a reload.
 */
export function createUndo(place, what, { read, write, isOwn, isLarge = false }) {
  const earlier = (isLarge ? null : keepOverReload(`undo ${what}`, () => earlier)) ?? [];
  const link = button(`Undo: bring back your ${what}`, undo, "link undo", { hidden: !earlier.length });
  let isLatestEdit = false;

  function swap(next, keep) {
    const now = read();
    write(next);
    if (isOwn(now, next) && ![read(), ...earlier].some((each) => isSame(each, now))) keep(now);
    link.hidden = !earlier.length;
  }

  /** What was typed since is not lost either: it comes back last. */
  function undo() {
    swap(earlier.pop(), (now) => earlier.unshift(now));
    isLatestEdit = false;
  }

  document.addEventListener("input", (event) => {
    isLatestEdit &&= !event.isTrusted;
  });
  document.addEventListener("keydown", (event) => {
    if (!(isLatestEdit && (event.ctrlKey || event.metaKey) && event.key === "z" && link.checkVisibility())) return;
    event.preventDefault();
    undo();
  });
  place.append(link);
  return (next) => {
    swap(next, (now) => earlier.push(now));
    isLatestEdit = true;
  };
}
