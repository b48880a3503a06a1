// A table that sorts by any column, a page at a time.

const PAGE_ROWS = 25;
const collator = new Intl.Collator("en", { numeric: true });

/** Numbers, even those typed as text, sort by size. Empty cells always come last. */
function compareCells(a, b, direction) {
  const isEmpty = (cell) => cell === null || cell === undefined || cell === "";
  if (isEmpty(a) || isEmpty(b)) return isEmpty(a) - isEmpty(b);
  const difference = Number(a) - Number(b);
  return direction * (Number.isNaN(difference) ? collator.compare(a, b) : difference);
}

/** A column has a `name`, a `value` function of a row, and perhaps `draw` and a `className`. */
function createTable(root, onPick) {
  let [columns, rows, ordered, page, picked, order] = [[], [], [], 0, null, null];

  function sortBy(column) {
    order = { ...column, direction: order?.name === column.name ? -order.direction : 1 };
    page = 0;
    sort();
  }

  function sort() {
    ordered = order ? [...rows].sort((a, b) => compareCells(order.value(a), order.value(b), order.direction)) : rows;
    draw();
  }

  function pick(row, byVisitor = false) {
    picked = row;
    draw();
    onPick(row, byVisitor);
  }

  function drawHead(column) {
    const ariaSort = order?.name !== column.name ? "none" : order.direction > 0 ? "ascending" : "descending";
    return make("th", { scope: "col", className: column.className ?? "", ariaSort }, button(column.name, () => sortBy(column), ""));
  }

  function drawRow(row) {
    const cells = columns.map((column, index) => {
      const content = (column.draw ?? column.value)(row) ?? "";
      return make("td", { className: column.className ?? "", dir: "auto" }, index ? content : button(content, null, "open"));
    });
    return make("tr", { className: row === picked ? "picked" : "", onclick: () => pick(row, true) }, ...cells);
  }

  function drawPager() {
    const last = Math.min((page + 1) * PAGE_ROWS, rows.length);
    const turn = (label, step, disabled) => Object.assign(button(label, () => ((page += step), draw())), { disabled });
    const range = make("span", { className: "help" }, `${formatNumber(page * PAGE_ROWS + 1)}–${formatNumber(last)} of ${formatNumber(rows.length)}`);
    return make("div", { className: "chips pager" }, turn("Previous", -1, !page), range, turn("Next", 1, last === rows.length));
  }

  /** Whoever uses a keyboard keeps their place. */
  function draw() {
    const buttons = () => [...root.querySelectorAll("button")];
    const [focused, scrolled] = [buttons().indexOf(document.activeElement), root.firstChild];
    const [left, top] = [scrolled?.scrollLeft, scrolled?.scrollTop];
    const head = make("thead", {}, make("tr", {}, ...columns.map(drawHead)));
    const body = make("tbody", {}, ...ordered.slice(page * PAGE_ROWS, (page + 1) * PAGE_ROWS).map(drawRow));
    root.replaceChildren(make("div", { className: "scroller" }, make("table", {}, head, body)), rows.length > PAGE_ROWS ? drawPager() : "");
    root.firstChild.scrollTo(left, top);
    if (focused >= 0) buttons().slice(0, focused + 1).findLast((each) => !each.disabled).focus({ preventScroll: true });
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
