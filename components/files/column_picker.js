// The Files tab's choice of columns. Only what the visitor has chosen is sent to the server.
// The server finds the other columns itself, and reports the options that it used as `taken`.

import { fill, make } from "../frame/dom.js";

const CONTEXT = {
  context_column: "Read first, but not scored.",
  prompt_column: "The text is a chat's reply to this.",
  template: "A context from several columns, as in: {passage} {question}",
};
const WHOLE_TEXTS = { column: "What is scored.", ...CONTEXT };
const HELP_BY_TASK = {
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
const REQUIRED = ["good", "bad"];
const SHOWN_AS = new Map([["*", "(in *asterisks*)"]]);
const UNLISTED = ["each_alone", "lines"]; // options with no dropdown; a reading of an ambiguous file sets them
const TYPED = ["template", "choice", "second_context"];
// The options that take several columns, each with the help for its second and later dropdowns.
const SEVERAL = {
  column: "Another version of the text.",
  prompt_column: "",
  item_column: "An item is the rows that agree in all of these, such as item and condition.",
  choice_column: "",
};

export function createColumnPicker(root, labels) {
  let chosen = {};
  let drawnState = null;

  /** Draw a labelled dropdown of columns. `empty` is the label for no column, and `pick` gets the chosen one. */
  function drawSelect(label, help, value, columns, empty, pick) {
    // The chosen column stays listed even if a setting, such as the delimiter, has removed it for now.
    const names = [...new Set([...columns, value])].filter(Boolean);
    const options = [new Option(empty, ""), ...names.map((name) => new Option(SHOWN_AS.get(name) ?? name, name))];
    const select = make("select", options, { ariaLabel: label, onchange: () => pick(select.value) });
    select.value = value ?? "";
    return make("label", [label, select, make("span.help", help)]);
  }

  /** Draw a labelled box for an option that is typed. */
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

  /** Record the visitor's choice for an option. */
  function choose(name, value) {
    chosen[name] = name in SEVERAL ? [value].flat() : value;
    if (name !== "item_column") return;
    // With no item column, send `each_alone`, as the server would otherwise find an item column itself.
    chosen.each_alone = chosen.item_column.length ? null : true;
  }

  /** Draw a dropdown for each column in `items`, and an empty one if there is none or the option `takesMore`. */
  function drawSeveral(name, firstHelp, columns, items, takesMore) {
    const offersEmptyList = takesMore || !items.length;
    const values = offersEmptyList ? [...items, ""] : items;
    return values.map((item, index) => {
      const pick = (column) => {
        const current = chosen[name] ?? items; // another list may have changed since this was drawn
        choose(name, [...new Set(current.toSpliced(index, 1, column))].filter(Boolean));
      };
      const [label, help] = index ? [`${labels[name]} ${index + 1}`, SEVERAL[name]] : [labels[name], firstHelp];
      return drawSelect(label, help, item, columns, name === "column" && !index ? "(choose)" : "(none)", pick);
    });
  }

  return {
    /** Choose all the options of one of the readings that the server offers for an ambiguous file. */
    take(options) {
      for (const [name, value] of Object.entries(options)) choose(name, value);
      if ("each_alone" in options) chosen.each_alone = options.each_alone;
      drawnState = null;
    },
    reset(initial = {}) {
      chosen = structuredClone(initial);
      drawnState = null;
    },
    /** Return the chosen options that apply to a task, as the server takes them. */
    of(task) {
      const appliesToTask = (name) => name in HELP_BY_TASK[task] || (UNLISTED.includes(name) && task !== "pairs");
      const options = Object.fromEntries(Object.entries(chosen).filter(([name]) => appliesToTask(name)));
      if (options.lines) delete options.lines; // the checkbox says so
      for (const name of TYPED) if (!options[name]?.length) delete options[name];
      if (options.choice) {
        const typed = [options.choice].flat().join("\n");
        options.choice = typed.split("\n").filter(Boolean);
        options.choice_column = [];
      }
      return options.each_alone ? { ...options, position_column: "" } : options;
    },
    /** Draw a task's dropdowns and boxes, but only if something has changed, so that an open dropdown stays open. */
    draw(task, { columns, taken }) {
      const picked = Object.entries(chosen).filter(([name]) => !TYPED.includes(name));
      const state = JSON.stringify([task, columns, taken, picked]);
      if (state === drawnState) return;
      drawnState = state;
      const focused = root.contains(document.activeElement) && document.activeElement.ariaLabel;
      const selects = Object.entries(HELP_BY_TASK[task]).flatMap(([name, help]) => {
        const isUnjoined = name === "item_column" && taken.each_alone;
        const value = chosen[name] ?? (isUnjoined ? [] : taken[name]);
        if (TYPED.includes(name)) return drawBox(name, help);
        if (name === "prompt_column" && !value?.length) return [];
        const takesMore = name !== "column" || task !== "choices";
        if (name in SEVERAL) return drawSeveral(name, help, columns, [value ?? []].flat(), takesMore);
        const empty = REQUIRED.includes(name) ? "(choose)" : "(none)";
        const offered = name === "target_column" ? ["*", ...columns] : columns;
        return drawSelect(labels[name], help, value, offered, empty, (column) => choose(name, column));
      });
      fill(root, columns.length ? selects : []);
      [...root.querySelectorAll("select, textarea")].find((input) => input.ariaLabel === focused)?.focus();
    },
  };
}
