// Reports each control of the page when it is first visible, and when a test first uses it.
(() => {
  const CONTROLS = 'button, input, select, textarea, a[href], [role="button"], summary, .heatmap, .layers';
  const AREAS = ["why", "lens", "own-words", "questions", "chat", "single", "compare", "files", "masthead"];
  // These are named after the data, so one of each kind stands for all.
  const KINDS = [
    ".pick",
    ".pick-lead",
    ".next-bar",
    ".edit",
    ".doubt",
    ".passage",
    ".spots .chip",
    ".table th button",
    ".table .open",
    ".cause",
    "summary",
    ".remove",
    ".other-model",
    ".answers button",
    ".markdown a",
  ];
  // Gradio's copies for measuring, its own report of a lost connection, and Plotly's tools.
  const NOT_OURS = "[aria-hidden=true], .toast-wrap, [data-testid=status-tracker], .plot, .plotly-notifier";
  const reported = new Set();

  function nameOf(node) {
    const area =
      AREAS.find((name) => node.closest(`.${name}`)) ?? node.closest(".block[id]:not([id^=component])")?.id ?? "page";
    const label =
      KINDS.find((kind) => node.matches(kind)) ?? node.ariaLabel ?? node.labels?.[0]?.textContent ?? node.textContent;
    return `${area}: ${(label.trim() || node.outerHTML).replace(/( column) \d+/, "$1 N").slice(0, 50)}`;
  }

  // Each call to Python is slow, so it takes all the new names at once.
  function report(what, nodes) {
    if (!document.querySelector(".model-choice")) return;
    const names = nodes.map(nameOf).filter((name) => !reported.has(what + name));
    for (const name of names) reported.add(what + name);
    if (names.length) window.reportControls(what, names);
  }

  const isShown = (node) => node.checkVisibility({ visibilityProperty: true }) && !node.closest(NOT_OURS);
  setInterval(() => report("seen", [...document.querySelectorAll(CONTROLS)].filter(isShown)), 200);

  // Playwright chooses from a list with an event of its own making. The page's own do not count.
  for (const type of ["click", "input", "change", "keydown"]) {
    const note = (event) => {
      const node = event.target.closest?.(CONTROLS);
      const isTyped = node?.matches(
        "textarea:read-write, input:is([type=text]:read-write, [type=number], [type=range])",
      );
      const counts = node?.matches("select")
        ? type === "input"
        : event.isTrusted && (isTyped ? type === "input" : event.key !== "Tab");
      if (node && counts) report("used", [node]);
    };
    addEventListener(type, note, true);
  }
})();
