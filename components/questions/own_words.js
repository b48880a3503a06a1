// "Your words": how likely any words are in a token's place.

import { button, fill, help, make, showMessage } from "../frame/dom.js";
import { formatChance, joinPresent } from "../frame/format.js";
import { WAITING } from "../frame/run_client.js";
import { drawToken } from "../heatmap/inspector.js";
import { ask } from "../questions/channel.js";

/** Show or hide the panel in `place`. It is kept on the span, so that it is still there when the pointer comes back. */
export function toggleOwnWords(payload, span, place) {
  if (span.panel) span.panel.hidden = !span.panel.hidden;
  span.panel ??= createOwnWords({ ...payload, index: span.first }, span.text.replace(/^ /, ""));
  fill(place, span.panel);
  span.panel.querySelector("textarea").focus({ preventScroll: true });
  span.panel.scrollIntoView({ block: "nearest" });
}

/** Create the panel. Its box starts with the `actual` token's text, unless that is blank or has a line break. */
function createOwnWords(payload, actual) {
  const box = make("textarea", [], { rows: 3, dir: "auto", value: /^.*\S.*$/.test(actual) ? `${actual}\n` : "" });
  const notice = make("p.help", [], { role: "status" });
  const results = make("div.guesses.with-sampling");

  function receive(view) {
    const message = WAITING[view.state] ?? view.message ?? describe(view.choices ?? []);
    showMessage(notice, message, view.state === "failed");
    const titles = make("div.titles", [make("h3", "In this place"), make("span", "chance"), make("span", "share")]);
    fill(results, view.choices && [titles, make("ol", view.choices.map(drawChoice))]);
    notice.scrollIntoView({ block: "nearest" });
  }

  const typed = () => new Set(box.value.split("\n").filter((line) => line.trim()));
  const start = () => ask("choices", { ...payload, choices: [...typed()] }, receive);
  const label = make("label", [help("Words or phrases, one on each line"), box]);
  return make("div.own-words", [label, button("How likely?", start), results, notice]);
}

/** Return the line under the results: the choices' total chance, and the server's notes. */
function describe(choices) {
  const coverage = choices.length > 1 && `Together they have a chance of ${formatChance(choices[0].coverage)}.`;
  return joinPresent([coverage, ...new Set(choices.flatMap(({ notes }) => notes))]);
}

function drawChoice({ text, joiner, logprob, share }) {
  return make("li", [
    drawToken(joiner + text),
    make("span.bar", make("span", [], { style: `width: ${share * 100}%` })),
    make("span.chance", formatChance(Math.exp(logprob))),
    make("span.sampled", `${(share * 100).toFixed(1)}%`),
  ]);
}
