// The likeliest next tokens or words as bars. The rows are reused for each list, so that they keep the focus.

import { button, fill, make } from "../frame/dom.js";
import { formatChance } from "../frame/format.js";
import { drawToken } from "../heatmap/inspector.js";

const USUAL_COUNT = 10;

/** Create one bar. It is a button if there is an `onPick`. */
function createRow(onPick) {
  const label = make("span.guess");
  const modelBar = make("span.own-bar");
  const sampledBar = make("span.sampled-bar");
  const chance = make("span.chance");
  const after = make("span.sampled");
  const cells = [sampledBar, modelBar, label, chance, after];
  const line = onPick ? button(cells, onPick, "next-bar") : make("div.next-bar.others", cells);
  return {
    node: make("li", line),
    /** Set the bar. `afterSampling` is undefined while the sliders change nothing. */
    draw(name, probability, afterSampling) {
      if (name !== undefined) fill(label, name);
      modelBar.style.width = `${probability * 100}%`;
      sampledBar.style.width = `${(afterSampling ?? probability) * 100}%`;
      chance.textContent = formatChance(probability);
      if (afterSampling === undefined) after.textContent = "";
      else after.textContent = afterSampling ? formatChance(afterSampling) : "cut off";
      line.classList.toggle("cut-off", afterSampling === 0);
    },
  };
}

/** Create the bars. `onPick` gets the guess that is clicked. */
export function createBars(onPick) {
  let list = null; // its `guesses`, and the chance of the `rest`
  const rows = Array.from({ length: USUAL_COUNT }, (_, index) => createRow(() => onPick(list.guesses[index])));
  const others = createRow(null);
  const titles = make("div.titles", [make("span.chance", "model"), make("span.sampled", "sliders")]);
  const nodes = [...rows, others].map(({ node }) => node);
  const root = make("div.next-bars", [titles, make("ol", nodes)], { ariaLive: "off" });

  /** Set every bar's length, and for a new list, its label. */
  function reshape(chances, isNew) {
    root.classList.toggle("reshaped", Boolean(chances));
    for (const [index, { text, logprob, ids }] of list.guesses.entries()) {
      // A guess with no ids is a token that ends the text.
      const name = ids.length ? drawToken(text) : make("i", "the end", { title: text });
      rows[index].draw(isNew ? name : undefined, Math.exp(logprob), chances?.[index]);
    }
    others.draw("all others", list.rest, chances?.at(-1));
  }

  return {
    root,
    /**
     * Draw a list of guesses. `chances`, if not null, has the chances after the sampling settings: one for each guess,
     * and a last one for all other tokens.
     */
    draw(next, chances) {
      const isNew = next !== list;
      list = next;
      root.classList.toggle("empty", !list);
      for (const [index, { node }] of rows.entries()) node.hidden = Boolean(list) && !list.guesses[index];
      if (list) reshape(chances, isNew);
    },
  };
}
