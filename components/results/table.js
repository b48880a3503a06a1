// A table that sorts by any column, a page at a time.

import { button, formatNumber, make } from "../frame/dom.js";

const PAGE_ROWS = 25;
const collator = new Intl.Collator("en", { numeric: true });

const GROUPED = /^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$/;

/** Each cell's number, or NaN. A comma is a decimal one unless all of them group thousands. */
function numbersIn(cells) {
  const plain = cells.map((cell) =>
    String(cell ?? "")
      .replace("−", "-")
      .replace(/[\s%$£€]/g, ""),
  );
  const isDecimal = plain.some((text) => /^[+-]?[\d.]*,\d+$/.test(text) && !GROUPED.test(text));
  const withPoint = (text) =>
    isDecimal && text.includes(",") ? text.replaceAll(".", "").replace(",", ".") : text.replaceAll(",", "");
  return plain.map((text) => (text === "" ? Number.NaN : Number(withPoint(text))));
}

/** Numbers, even those typed as text, come first and sort by size. Empty cells always come last. */
function sortedBy(rows, value, direction) {
  const cells = rows.map(value);
  const numbers = numbersIn(cells);
  const kinds = cells.map((cell, index) => (!Number.isNaN(numbers[index]) ? 0 : (cell ?? "") === "" ? 2 : 1));
  const compare = (a, b) =>
    kinds[a] - kinds[b] || direction * (kinds[a] ? collator.compare(cells[a], cells[b]) : numbers[a] - numbers[b]);
  return [...rows.keys()].sort(compare).map((index) => rows[index]);
}

/** A column has a `name`, a `value` function of a row, and perhaps `draw` and a `className`. */
export function createTable(root, onPick) {
  let [columns, rows, ordered, page, picked, order] = [[], [], [], 0, null, null];

  function sortBy(column) {
    order = { ...column, direction: order?.name === column.name ? -order.direction : 1 };
    page = 0;
    sort();
  }

  function sort() {
    ordered = order ? sortedBy(rows, order.value, order.direction) : rows;
    draw();
  }

  function pick(row, byVisitor = false) {
    picked = row;
    draw();
    onPick(row, byVisitor);
  }

  function drawHead(column) {
    const ariaSort = order?.name !== column.name ? "none" : order.direction > 0 ? "ascending" : "descending";
    return make(
      "th",
      { scope: "col", className: column.className ?? "", ariaSort },
      button(column.name, () => sortBy(column), ""),
    );
  }

  function drawRow(row) {
    const cells = columns.map((column, index) => {
      const content = (column.draw ?? column.value)(row) ?? "";
      return make(
        "td",
        { className: column.className ?? "", dir: "auto" },
        index ? content : button(content, null, "open"),
      );
    });
    return make("tr", { className: row === picked ? "picked" : "", onclick: () => pick(row, true) }, ...cells);
  }

  function drawPager() {
    const last = Math.min((page + 1) * PAGE_ROWS, rows.length);
    const turn = (label, step, disabled) => {
      const onclick = () => {
        page += step;
        draw();
      };
      return Object.assign(button(label, onclick), { disabled });
    };
    const range = make(
      "span",
      { className: "help" },
      `${formatNumber(page * PAGE_ROWS + 1)}–${formatNumber(last)} of ${formatNumber(rows.length)}`,
    );
    return make(
      "div",
      { className: "chips pager" },
      turn("Previous", -1, !page),
      range,
      turn("Next", 1, last === rows.length),
    );
  }

  /** Whoever uses a keyboard keeps their place. */
  function draw() {
    const buttons = () => [...root.querySelectorAll("button")];
    const [focused, scrolled] = [buttons().indexOf(document.activeElement), root.firstChild];
    const [left, top] = [scrolled?.scrollLeft, scrolled?.scrollTop];
    const head = make("thead", {}, make("tr", {}, ...columns.map(drawHead)));
    const body = make("tbody", {}, ...ordered.slice(page * PAGE_ROWS, (page + 1) * PAGE_ROWS).map(drawRow));
    root.replaceChildren(
      make("div", { className: "scroller" }, make("table", {}, head, body)),
      rows.length > PAGE_ROWS ? drawPager() : "",
    );
    root.firstChild.scrollTo(left, top);
    if (focused >= 0)
      buttons()
        .slice(0, focused + 1)
        .findLast((each) => !each.disabled)
        .focus({ preventScroll: true });
  }

  return {
    pick,
    clear() {
      [page, picked, order] = [0, null, null];
    },
    show(newColumns, newRows) {
      [columns, rows] = [newColumns, newRows];
      sort();
    },
  };
}
