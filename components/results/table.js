// A table that sorts by any column, a page at a time.

import { button, fill, make } from "../frame/dom.js";
import { formatNumber } from "../frame/format.js";

const PAGE_ROWS = 25;
const collator = new Intl.Collator("en", { numeric: true });

const GROUPED = /^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$/;

/** Each cell's number, or NaN. A comma is a decimal one unless all of them group thousands. */
function numbersIn(cells) {
  const plain = cells.map((cell) => `${cell ?? ""}`.replace("−", "-").replace(/[\s%$£€]/g, ""));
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
    root.firstChild.scrollTop = 0;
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
    const sorter = button(column.name, () => sortBy(column), "");
    return make("th", sorter, { scope: "col", className: column.className ?? "", ariaSort });
  }

  function drawRow(row) {
    const cells = columns.map((column, index) => {
      const content = (column.draw ?? column.value)(row) ?? "";
      const cell = index ? content : button(content, null, "open");
      return make("td", cell, { className: column.className ?? "", dir: "auto" });
    });
    return make("tr", cells, { className: row === picked ? "picked" : "", onclick: () => pick(row, true) });
  }

  function turnTo(number) {
    page = number;
    draw();
    root.firstChild.scrollTop = 0;
  }

  function drawPager() {
    const last = Math.min((page + 1) * PAGE_ROWS, rows.length);
    return make("div.chips.pager", [
      button("Previous", () => turnTo(page - 1), "chip", { disabled: !page }),
      make("span.help", `${formatNumber(page * PAGE_ROWS + 1)}–${formatNumber(last)} of ${formatNumber(rows.length)}`),
      button("Next", () => turnTo(page + 1), "chip", { disabled: last === rows.length }),
    ]);
  }

  /** Whoever uses a keyboard keeps their place. */
  function draw() {
    const buttons = () => [...root.querySelectorAll("button")];
    const [focused, scrolled] = [buttons().indexOf(document.activeElement), root.firstChild];
    const [left, top] = [scrolled?.scrollLeft, scrolled?.scrollTop];
    const head = make("thead", make("tr", columns.map(drawHead)));
    const body = make("tbody", ordered.slice(page * PAGE_ROWS, (page + 1) * PAGE_ROWS).map(drawRow));
    fill(root, [make("div.scroller", make("table", [head, body])), rows.length > PAGE_ROWS && drawPager()]);
    root.firstChild.scrollTo(left, top);
    const nearest = buttons().findLast((each, index) => index <= focused && !each.disabled);
    nearest?.focus({ preventScroll: true });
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
