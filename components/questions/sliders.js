// The sampling sliders under the bars of what comes next.

import { make } from "../frame/dom.js";
import { joinPresent } from "../frame/format.js";

const IN_VIEW = 2; // the others are folded away

/** Create the sliders that `sliders` in `questions/next.py` describes. `savedValues` are from before a reload. */
export function createSliders(specs, savedValues, onMove) {
  const summary = make("summary.help");
  const sliders = specs.map((slider) => {
    const { name, label, help, min, max, step, start } = slider;
    const input = make("input", [], { type: "range", min, max, step, ariaLabel: label, oninput });
    input.value = savedValues?.[name] ?? start;
    const output = make("span.value");
    return {
      ...slider,
      input,
      output,
      row: make("label.slider", [make("span", label), input, output], { title: help }),
    };
  });
  const isMoved = ({ input, start }) => input.valueAsNumber !== start;

  function draw() {
    for (const { input, output, step } of sliders) output.textContent = input.valueAsNumber.toFixed(step < 1 ? 2 : 0);
    const moved = sliders.slice(IN_VIEW).filter(isMoved);
    summary.textContent = joinPresent(["More", ...moved.map(({ label, input }) => `${label} ${input.value}`)], " · ");
  }

  function oninput() {
    draw();
    onMove();
  }

  draw();
  const rows = sliders.map(({ row }) => row);
  return {
    shown: make("div.sliders", rows.slice(0, IN_VIEW)),
    folded: make("details.sliders", [summary, rows.slice(IN_VIEW)]),
    set values(values) {
      for (const { name, input } of sliders) input.value = values[name];
      oninput();
    },
    get values() {
      return Object.fromEntries(sliders.map(({ name, input }) => [name, input.valueAsNumber]));
    },
    /** Whether any slider that changes the chances has been moved. The Length slider changes none. */
    get areOn() {
      return sliders.some((slider) => slider.name !== "max_new_tokens" && isMoved(slider));
    },
  };
}
