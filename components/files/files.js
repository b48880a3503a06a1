// The Files tab. The server says how it reads the files after every change; Score sends them again.

import {
  button,
  fillSettings,
  formatNumber,
  keepOverReload,
  make,
  partsOf,
  plural,
  readSettings,
  showMessage,
  whenPresent,
} from "../frame/dom.js";
import { chosenModel, mostMegabytes } from "../frame/links.js";
import { createRuns, showProgress, WAITING, watchForChanges } from "../frame/runs.js";
import { drawRadios } from "../reading/reading.js";
import { drawExports, fetchKept } from "../results/exports.js";
import { createResults } from "../results/results.js";
import { createChoices } from "./choices.js";

const TASKS = { texts: "Texts", pairs: "Minimal pairs" };

export function mount(widget) {
  const { element, props } = widget;
  const part = partsOf(element);
  const NO_FILES = part("chosen").textContent;
  const SETTINGS = [...props.reading, "context", ...props.scoring];
  let files = [];
  let task = null; // until the server has seen the files, or the visitor has chosen
  let found = null; // the latest view that says how the files are read
  let isExample = false;
  let isScoring = false;
  let isLookDue = false; // a choice changed during the scoring
  let shown = null; // the run whose results are on screen

  const choices = createChoices(part("selects"), props.labels);
  const readingsOf = async (entry) => (await fetchKept(`${shown.key}/${entry.offset}`)).json();
  const results = createResults(part("results"), props.scales, readingsOf);
  const freshness = watchForChanges(part("files"), inputs);

  const runs = createRuns(widget, (view) => {
    isScoring = runs.busy && "model" in view.asked;
    if (view.columns) drawFound(view);
    else if (view.state === "failed") part("reading-report").hidden = true;
    if (view.slices) drawRows(view);
    else if (!runs.busy && "model" in view.asked) clearResults();
    if (view.accuracies) results.finish(view.accuracies);
    if (shown?.run === view.run && !runs.busy) endRun(view);
    showProgress(part("files"), view, view.slices && view.total ? results.entries.length / view.total : 0);
    part("exports").hidden = isScoring || !results.entries.length;
    say(describe(view), view.state === "failed");
    if (view.state === "done" && isExample) start();
    else if (isLookDue && !runs.busy) look();
  });

  function inputs() {
    const { context, ...settings } = readSettings("files", SETTINGS);
    const lines = task !== "pairs" && part("each-line").checked;
    return { task, choices: { ...choices.of(task ?? "texts"), lines }, context, settings, model: chosenModel() };
  }

  function say(message, failed = false) {
    showMessage(part("notice"), message, failed);
  }

  function clearResults() {
    shown = null;
    results.clear();
    freshness.madeFrom(null);
    part("exports").hidden = true;
  }

  function drawRows(view) {
    if (shown?.run !== view.run) {
      const { files: sent, ...asked } = view.asked;
      clearResults();
      shown = {
        run: view.run,
        key: view.key,
        slices: 0,
        name: sent[0].name.replace(/\.[^.]*$/, ""),
        group: asked.choices.group,
      };
      freshness.madeFrom("model" in asked ? asked : null); // opened results depend on no setting
    }
    results.append(view.slices.slice(shown.slices).flatMap((slice) => JSON.parse(slice)));
    shown.slices = view.slices.length;
  }

  /** An export holds just the rows on screen, and says how their run ended. */
  function endRun(view) {
    Object.assign(shown, { rows: results.entries.length, state: view.state === "done" ? "complete" : view.state });
    results.markAs(shown.state);
    if (matchMedia("(max-width: 760px)").matches) part("outcome").scrollIntoView({ block: "start" });
  }

  function describe(view) {
    const count = view.slices ? results.entries.length : 0;
    const share = `${formatNumber(count)} of ${plural(view.total, "row")}`;
    const leftOut = view.left_out?.length ? `${plural(view.left_out.length, "file")} left out; see above.` : "";
    if (view.state === "reading") return view.total ? `Scored ${share}…` : "Opening…";
    if (view.state === "stopped") return count && view.total ? `Stopped after ${share}.` : "Stopped.";
    if (view.state === "failed") return count && view.total ? `Failed after ${share}. ${view.message}` : view.message;
    if (view.state !== "done") return "model" in view.asked ? WAITING[view.state] : "Reading the files…";
    if (!view.slices) return `${plural(view.total, "row")} found. Ready to score. ${leftOut}`;
    const failures = results.entries.filter((entry) => entry.error).length;
    const done = view.total ? `Scored ${plural(count - failures, "row")}.` : `Opened ${plural(count, "result")}.`;
    return [done, failures && `${formatNumber(failures)} could not be scored; sort by Remarks to see why.`, leftOut]
      .filter(Boolean)
      .join(" ");
  }

  function drawFound(view) {
    found = view;
    task ??= view.task ?? (view.columns.length ? "texts" : null);
    part("tasks").querySelector(`[value=${task ?? "texts"}]`).checked = true;
    part("tasks").hidden = !view.columns.length && task !== "pairs";
    part("by-line").hidden = !view.has_plain;
    part("choices").hidden = false;
    choices.draw(task ?? "texts", view);
    const lines = (texts, className) => texts.map((text) => make("p", { className }, text));
    const samples = view.preview.map((text) => make("li", { dir: "auto" }, text));
    part("reading-report").hidden = !view.total;
    part("reading-report").replaceChildren(
      ...lines(
        view.left_out.map((problem) => `Left out: ${problem}`),
        "failed",
      ),
      ...lines(view.readings, ""),
      ...lines(view.notes, "doubt"),
      make("p", {}, "The first texts, as they will be scored:"),
      make("ol", { className: "preview" }, ...samples),
    );
  }

  function look() {
    isLookDue = isScoring;
    if (isScoring) return;
    const { model, ...asked } = inputs();
    if (files.length) runs.start({ ...asked, files });
  }

  /** Exported results are opened again, and files that have not been seen yet are looked at first. */
  function start() {
    isExample = false;
    if (found || !files.length) runs.start({ ...inputs(), files });
    else look();
  }

  function drawFiles() {
    const drawFile = (file) => {
      const remove = Object.assign(
        button("×", () => use(files.filter((each) => each !== file)), "remove"),
        { ariaLabel: `Remove ${file.name}` },
      );
      return make("span", { className: "chosen-file" }, file.name, remove);
    };
    part("chosen").replaceChildren(...(files.length ? files.map(drawFile) : [NO_FILES]));
  }

  function use(others) {
    runs.abandon();
    [files, found, isScoring] = [others, null, false];
    part("choices").hidden = part("reading-report").hidden = part("progress").hidden = part("stop").disabled = true;
    clearResults();
    drawFiles();
    say("");
    look();
  }

  function toBase64(file) {
    return new Promise((resolve, reject) => {
      const reader = Object.assign(new FileReader(), {
        onload: () => resolve(reader.result.split("base64,")[1] ?? ""),
        onerror: reject,
      });
      reader.readAsDataURL(new Blob([file]));
    });
  }

  let hasTaken = false;

  async function take(given, example = null) {
    if (!given.length) return;
    use([]);
    if (given.reduce((sum, file) => sum + file.size, 0) > mostMegabytes() * 1e6) {
      return say(
        `The files have more than ${mostMegabytes()} MB, which is this server's limit; use the command line, which has none.`,
        true,
      );
    }
    const read = async (file) => ({ name: file.name, data: await toBase64(file) });
    const taken = await Promise.all(given.map(read)).catch(() => null);
    if (!taken) return say("The browser cannot read that; choose files, not a folder.", true);
    // How one file is read says nothing about the next.
    if (hasTaken || example) fillSettings("files", Object.fromEntries(props.reading.map((name) => [name, ""])));
    [hasTaken, isExample, task, part("each-line").checked] = [true, Boolean(example), example?.task ?? null, false];
    choices.reset(example?.choices);
    use(taken);
  }

  part("choose").onclick = () => part("file").click();
  part("file").onchange = ({ target }) => {
    take([...target.files]);
    target.value = "";
  };
  for (const type of ["dragover", "dragleave", "drop"]) {
    part("files").addEventListener(type, (event) => {
      event.preventDefault();
      part("files").classList.toggle("dragging", type === "dragover");
      if (type === "drop") take([...event.dataTransfer.files]);
    });
  }
  document.addEventListener("change", ({ target }) => {
    const isReading =
      part("choices").contains(target) || props.reading.some((name) => target.closest?.(`#files-${name}`));
    if (isReading) look();
  });
  part("start").onclick = start;
  part("stop").onclick = () => runs.stop();
  part("examples").append(
    ...Object.entries(props.examples).map(([name, each]) =>
      button(name, () => take([new File([each.text], each.name)], each)),
    ),
  );
  drawRadios(part("tasks"), TASKS, "texts", (key) => (task = key));
  drawExports(
    part("exports"),
    () => ({ ...shown, unit: results.unit }),
    (message) => say(message, true),
  );

  const kept = keepOverReload("files", () => readSettings("files", ["context", ...props.scoring]));
  whenPresent(SETTINGS.map((name) => `files-${name}`)).then(() => {
    fillSettings("files", kept ?? {});
    take([...part("file").files]); // if any were chosen before this script had loaded
  });
}
