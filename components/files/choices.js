// The Files tab's choice of columns. Only what the visitor has chosen is sent to the server.

import { fill, make } from "../frame/dom.js";

const CONTEXT = { context_column: "Read first, but not scored." };
const WHOLE_TEXTS = { column: "What is scored.", ...CONTEXT };
const CHOICES = {
  texts: {
    ...WHOLE_TEXTS,
    target_column: "The words to measure in each sentence.",
    group: "Plots each group's mean.",
    item_column: "Joins rows of words or regions into texts.",
    position_column: "Their order within an item.",
  },
  pairs: {
    good: "The sentence that should win.",
    bad: "The sentence that should lose.",
    group: "Gives each group's accuracy too.",
    ...CONTEXT,
  },
  choices: {
    column: "The prompt.",
    choice_column: "One of each row's own options.",
    answer_column: "The right option's text, letter or column.",
    group: "Gives each group's accuracy too.",
    template: "In place of the text column, as in: Review: {text} It was",
    choice: "One on each line, in place of the option columns.",
  },
  compared: { ...WHOLE_TEXTS, second_context: "For B. In a conversation, it takes the system prompt's place." },
};
const NEEDED = ["column", "good", "bad"];
const SHOWN_AS = new Map([["*", "(in *asterisks*)"]]);
const TYPED = ["template", "choice", "second_context"];
// These take several columns. Each has the help for its further lists.
const SEVERAL = {
  item_column: "An item is the rows that agree in all of these, such as item and condition.",
  choice_column: "",
};

export function createChoices(root, labels) {
  let chosen = {};
  let drawn = null;

  function drawSelect(label, help, value, columns, empty, pick) {
    // A choice outlasts a setting that hides its column for a while.
    const names = [...new Set([...columns, value])].filter(Boolean);
    const options = [new Option(empty, ""), ...names.map((name) => new Option(SHOWN_AS.get(name) ?? name, name))];
    const select = make("select", options, { ariaLabel: label, onchange: () => pick(select.value) });
    select.value = value ?? "";
    return make("label", [label, select, make("span.help", help)]);
  }

  function drawBox(name, help) {
    const oninput = ({ target }) => choose(name, target.value);
    const box = make("textarea", [], {
      ariaLabel: labels[name],
      rows: 1,
      value: [chosen[name] ?? ""].flat().join("\n"),
      oninput,
    });
    return make("label", [labels[name], box, make("span.help", help)]);
  }

  function choose(name, value) {
    if (name === "each_alone") chosen.item_column = [];
    else chosen[name] = name in SEVERAL ? [value].flat() : value;
  }

  function drawSeveral(name, first, columns, items) {
    return [...items, ""].map((item, index) => {
      const pick = (column) => {
        const now = chosen[name] ?? items; // another list may have changed since this was drawn
        choose(name, [...new Set(now.toSpliced(index, 1, column))].filter(Boolean));
      };
      const [label, help] = index ? [`${labels[name]} ${index + 1}`, SEVERAL[name]] : [labels[name], first];
      return drawSelect(label, help, item, columns, "(none)", pick);
    });
  }

  return {
    choose,
    reset(given = {}) {
      [chosen, drawn] = [structuredClone(given), null];
    },
    /** "(none)" is a choice too, as the server would otherwise find a column. */
    of(task) {
      const own = Object.fromEntries(Object.entries(chosen).filter(([name]) => name in CHOICES[task]));
      for (const name of TYPED) if (!own[name]?.length) delete own[name];
      if (own.choice)
        Object.assign(own, { choice: [own.choice].flat().join("\n").split("\n").filter(Boolean), choice_column: [] });
      return own.item_column?.length === 0 ? { ...own, position_column: "", each_alone: true } : own;
    },
    /** Only if something has changed, so that an open list stays open. */
    draw(task, { columns, taken }) {
      const picked = Object.entries(chosen).filter(([name]) => !TYPED.includes(name));
      const state = JSON.stringify([task, columns, taken, picked]);
      if (state === drawn) return;
      drawn = state;
      const focused = root.contains(document.activeElement) && document.activeElement.ariaLabel;
      const selects = Object.entries(CHOICES[task]).flatMap(([name, help]) => {
        const value = chosen[name] ?? taken[name];
        if (TYPED.includes(name)) return drawBox(name, help);
        if (name in SEVERAL) return drawSeveral(name, help, columns, value ?? []);
        const empty = NEEDED.includes(name) ? "(choose)" : "(none)";
        const offered = name === "target_column" ? ["*", ...columns] : columns;
        return drawSelect(labels[name], help, value, offered, empty, (column) => choose(name, column));
      });
      fill(root, columns.length ? selects : []);
      [...root.querySelectorAll("select, textarea")].find((each) => each.ariaLabel === focused)?.focus();
    },
  };
}
