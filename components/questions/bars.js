// The likeliest tokens or words as bars. The rows stay while their contents change, and so does the focus.

import { button, fill, make } from "../frame/dom.js";
import { formatChance } from "../frame/format.js";
import { drawToken } from "../reading/inspector.js";

const USUAL_COUNT = 10;

function createRow(onPick) {
  const label = make("span.guess");
  const [own, sampled] = [make("span.own-bar"), make("span.sampled-bar")];
  const [chance, after] = [make("span.chance"), make("span.sampled")];
  const cells = [sampled, own, label, chance, after];
  const line = onPick ? button(cells, onPick, "next-bar") : make("div.next-bar.others", cells);
  return {
    node: make("li", line),
    /** `afterSampling` is undefined while the sliders change nothing. */
    draw(name, probability, afterSampling) {
      if (name !== undefined) fill(label, name);
      own.style.width = `${probability * 100}%`;
      sampled.style.width = `${(afterSampling ?? probability) * 100}%`;
      chance.textContent = formatChance(probability);
      after.textContent = afterSampling === undefined ? "" : afterSampling ? formatChance(afterSampling) : "cut off";
      line.classList.toggle("cut-off", afterSampling === 0);
    },
  };
}

/** `onPick` gets the guess that is clicked. */
export function createBars(onPick) {
  let list = null; // its `guesses`, and the chance of the `rest`
  const rows = Array.from({ length: USUAL_COUNT }, (_, index) => createRow(() => onPick(list.guesses[index])));
  const others = createRow(null);
  const titles = make("div.titles", [make("span.chance", "model"), make("span.sampled", "sliders")]);
  const root = make(
    "div.next-bars",
    [
      titles,
      make(
        "ol",
        [...rows, others].map(({ node }) => node),
      ),
    ],
    { ariaLive: "off" },
  );

  function reshape(chances, isNew) {
    root.classList.toggle("reshaped", Boolean(chances));
    for (const [index, { text, logprob, ids }] of list.guesses.entries()) {
      const name = ids.length ? drawToken(text) : make("i", "the end", { title: text });
      rows[index].draw(isNew ? name : undefined, Math.exp(logprob), chances?.[index]);
    }
    others.draw("all others", list.rest, chances?.at(-1));
  }

  return {
    root,
    /** `chances` has each guess's after sampling, and then that of all others. It may be null. */
    draw(next, chances) {
      const isNew = next !== list;
      list = next;
      root.classList.toggle("empty", !list);
      for (const [index, { node }] of rows.entries()) node.hidden = Boolean(list) && !list.guesses[index];
      if (list) reshape(chances, isNew);
    },
  };
}
