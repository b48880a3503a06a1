// A table that sorts by any column, a page at a time.

import { button, fill, make } from "../frame/dom.js";
import { formatNumber } from "../frame/format.js";

const PAGE_ROWS = 25;
const collator = new Intl.Collator("en", { numeric: true });

// The kinds of cell, in the order in which they sort.
const NUMBER = 0;
const TEXT = 1;
const EMPTY = 2;
const GROUPED_THOUSANDS = /^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$/;

/**
 * Return each cell's number, or NaN. If any cell has a comma that cannot group thousands, as in "1,5", all the cells'
 * commas are read as decimal commas.
 */
function numbersIn(cells) {
  const plain = cells.map((cell) => `${cell ?? ""}`.replace("−", "-").replace(/[\s%$£€]/g, ""));
  const isDecimal = plain.some((text) => /^[+-]?[\d.]*,\d+$/.test(text) && !GROUPED_THOUSANDS.test(text));
  const withPoint = (text) =>
    isDecimal && text.includes(",") ? text.replaceAll(".", "").replace(",", ".") : text.replaceAll(",", "");
  return plain.map((text) => (text === "" ? Number.NaN : Number(withPoint(text))));
}

function kindOf(cell, number) {
  if (!Number.isNaN(number)) return NUMBER;
  return (cell ?? "") === "" ? EMPTY : TEXT;
}

/** Sort rows by a column. Numbers, even those typed as text, come first and sort by size. Empty cells come last. */
function sortedBy(rows, value, direction) {
  const cells = rows.map(value);
  const numbers = numbersIn(cells);
  const kinds = cells.map((cell, index) => kindOf(cell, numbers[index]));
  const compare = (a, b) => {
    if (kinds[a] !== kinds[b]) return kinds[a] - kinds[b];
    const order = kinds[a] === NUMBER ? numbers[a] - numbers[b] : collator.compare(cells[a], cells[b]);
    return direction * order;
  };
  return [...rows.keys()].sort(compare).map((index) => rows[index]);
}

/** Create the table. A column has a `name`, a `value` function of a row, and perhaps `draw` and a `className`. */
export function createTable(root, onPick) {
  let columns = [];
  let rows = [];
  let ordered = [];
  let page = 0;
  let picked = null;
  let order = null;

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
    let ariaSort = "none";
    if (order?.name === column.name) ariaSort = order.direction > 0 ? "ascending" : "descending";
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

  /** Draw the current page, keeping the scroll position and the keyboard's focus. */
  function draw() {
    const buttons = () => [...root.querySelectorAll("button")];
    const focused = buttons().indexOf(document.activeElement);
    const scrolled = root.firstChild;
    const left = scrolled?.scrollLeft;
    const top = scrolled?.scrollTop;
    const head = make("thead", make("tr", columns.map(drawHead)));
    const body = make("tbody", ordered.slice(page * PAGE_ROWS, (page + 1) * PAGE_ROWS).map(drawRow));
    fill(root, [make("div.scroller", make("table", [head, body])), rows.length > PAGE_ROWS && drawPager()]);
    root.firstChild.scrollTo(left, top);
    const nearest = buttons().findLast((node, index) => index <= focused && !node.disabled);
    nearest?.focus({ preventScroll: true });
  }

  return {
    pick,
    clear() {
      page = 0;
      picked = null;
      order = null;
    },
    show(newColumns, newRows) {
      columns = newColumns;
      rows = newRows;
      sort();
    },
  };
}
