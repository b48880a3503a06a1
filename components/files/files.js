// The Files tab. The server says how it reads the files after every change; Score sends them again.

import { fillSettings, keepOverReload, readSettings, whenPresent } from "../frame/boxes.js";
import { button, fill, make, partsOf, showMessage } from "../frame/dom.js";
import { formatNumber, joined, plural } from "../frame/format.js";
import { chosenModel, mostMegabytes, openInTab, shownTab } from "../frame/links.js";
import { createRuns, reveal, showProgress, showState, WAITING, watchForChanges } from "../frame/runs.js";
import { createUndo } from "../frame/undo.js";
import { drawRadios } from "../reading/reading.js";
import {
  CHOICE_EXPORTS,
  CONDITION_EXPORTS,
  drawExports,
  fetchKept,
  SUITE_EXPORTS,
  SUMMARY_EXPORTS,
  TABLE_EXPORTS,
} from "../results/exports.js";
import { createResults } from "../results/results.js";
import { createChoices } from "./choices.js";
import { createOthers } from "./models.js";

const PASTED_JSON = /^\s*([{[]|data:|event:)/;
const TASKS = { texts: "Texts", pairs: "Minimal pairs", choices: "Multiple choice", compared: "Two runs" };

/** Each model gives rows of its own, but two runs share theirs. */
const rowsDue = ({ total, asked }) => total * (asked.task === "compared" ? 1 : 1 + (asked.others?.length ?? 0));

function toBase64(file) {
  return new Promise((resolve, onerror) => {
    const onload = ({ target }) => resolve(target.result.split("base64,")[1] ?? "");
    Object.assign(new FileReader(), { onload, onerror }).readAsDataURL(new Blob([file]));
  });
}

export function mount(widget) {
  const { element, props } = widget;
  const part = partsOf(element);
  const NO_FILES = part("chosen").textContent;
  const SETTINGS = [...props.reading, "context", ...props.scoring];
  const READING = [...props.reading, "joiner"];
  const OF_THESE_FILES = [...READING, "context"];
  let files = [];
  let task = null; // until the server has seen the files, or the visitor has chosen
  let found = null; // the latest view that says how the files are read
  let isExample = false;
  let isScoring = false;
  let isAwaited = false; // a click has asked for the result, so it is brought into view
  let isLookDue = false; // a choice changed during the scoring
  let hasTaken = false;
  let shown = null; // the run whose results are on screen

  const choices = createChoices(part("selects"), props.labels);
  const others = createOthers(part("other-models"), props.models);
  const contentOf = async (entry) => (await fetchKept(`${shown.key}/${entry.offset}`)).json();
  const compare = (hosted) => openInTab("Compare", { hosted });
  const kept = keepOverReload("files", () => ({ settings: readSettings("files", SETTINGS), look: results.look }));
  const results = createResults(part("results"), { ...props, look: kept?.look, compare }, contentOf);
  const freshness = watchForChanges(part("files"), inputs);
  const runs = createRuns(widget, draw, "files");
  const replaceReading = createUndo(part("toolbar"), "reading settings", {
    read: () => ({ settings: readSettings("files", OF_THESE_FILES), models: others.ticked() }),
    isOwn: ({ settings, models }) => Object.values(settings).some(Boolean) || models.length > 0,
    write({ settings, models }) {
      fillSettings("files", settings);
      others.tick(models);
      look();
    },
  });

  const replaceFiles = createUndo(part("toolbar"), "files", {
    read: () => ({ ...inputs(), files }),
    isOwn: (now) => now.files.some((file) => !file.isExample),
    write(next) {
      if (next) resume(next);
      use(next?.files ?? []);
    },
    isLarge: true,
  });

  function draw(view) {
    isScoring = runs.busy && "model" in view.asked;
    if (view.columns) drawFound(view);
    else if (view.state === "failed") part("reading-report").hidden = true;
    if (view.slices) drawRows(view);
    else if (!runs.busy && "model" in view.asked && view.state !== "cut") clearResults();
    if (view.accuracies) finish(view);
    if (view.suites?.length) part("suite-exports").hidden = false;
    if (shown?.run === view.run && !runs.busy) endRun(view);
    showProgress(
      part("files"),
      view,
      view.slices && view.total ? results.entries.length / rowsDue(view) : (view.share ?? 0),
    );
    part("exports").hidden = isScoring || !results.entries.length;
    showState(part("notice"), view, describe(view), "model" in view.asked ? score : look);
    if (isAwaited && (view.slices || !runs.busy)) {
      reveal(part("outcome"));
      isAwaited = false;
    }
    if (view.state === "done" && isExample) start();
    else if (isLookDue && !runs.busy) look();
  }

  function finish(view) {
    results.finish(view);
    const formats = view.conditions.length ? CONDITION_EXPORTS : SUMMARY_EXPORTS;
    const summary = () => ({ key: shown.key, name: shown.name, summary: true });
    drawExports(part("summary-exports"), summary, formats, "Export the summary");
    part("summary-exports").hidden = !view.conditions.length && !view.accuracies.length;
  }

  function inputs() {
    const { context, ...settings } = readSettings("files", SETTINGS);
    const byLine = task !== "pairs" && part("each-line").checked ? { lines: true } : {};
    const own = { ...choices.of(task ?? "texts"), ...byLine, ifd: part("ifd").checked };
    return { task, choices: own, context, settings, others: others.ticked(), model: chosenModel() };
  }

  function say(message, failed = false) {
    showMessage(part("notice"), message, failed);
  }

  function clearResults() {
    shown = null;
    results.clear();
    freshness.madeFrom(null);
    part("exports").hidden = part("suite-exports").hidden = part("summary-exports").hidden = true;
  }

  function drawRows(view) {
    const isNew = shown?.run !== view.run;
    const added = view.slices.slice(isNew ? 0 : shown.slices).flatMap((slice) => JSON.parse(slice));
    if (isNew) {
      const { files: sent, ...asked } = view.asked;
      clearResults();
      const name = (added[0]?.file ?? sent[0].name).replace(/\.[^.]*$/, "");
      shown = { run: view.run, key: view.key, slices: 0, name };
      const isTest = "Choice" in (added[0]?.texts ?? {});
      const rows = () => ({ key: shown.key, name, ...shown.ending, ...(!isTest && results.look) });
      drawExports(part("exports"), rows, isTest ? CHOICE_EXPORTS : TABLE_EXPORTS);
      freshness.madeFrom("model" in asked ? asked : null); // opened results depend on no setting
    }
    results.append(added);
    shown.slices = view.slices.length;
  }

  /** An export holds just the rows on screen, and says how their run ended. */
  function endRun(view) {
    const state = view.state === "cut" ? "stopped" : view.state;
    if (state !== "done") shown.ending = { rows: results.entries.length, state };
    results.markAs(state);
  }

  function describe(view) {
    const count = view.slices ? results.entries.length : 0;
    const share = `${formatNumber(count)} of ${plural(rowsDue(view), "row")}`;
    const leftOut = view.left_out?.length ? `${plural(view.left_out.length, "file")} left out; see above.` : "";
    if (view.state === "reading" && view.total && !count) return `Reading, ${formatNumber(100 * view.share)}% done…`;
    if (view.state === "reading") return view.total ? `Scored ${share}…` : "Opening…";
    if (view.state === "stopped") return count && view.total ? `Stopped after ${share}.` : "Stopped.";
    if (view.state === "cut")
      return joined([view.message, count && view.total && `The run was cut off after ${share}.`]);
    if (view.state === "failed") return count && view.total ? `Failed after ${share}. ${view.message}` : view.message;
    if (view.state !== "done") return "model" in view.asked ? WAITING[view.state] : "Reading the files…";
    if (!view.slices) return `${plural(view.total, "row")} found. Ready to score. ${leftOut}`;
    const failures = results.entries.filter((entry) => entry.error).length;
    const done = view.total
      ? `Scored ${plural(count - failures, "row")}${rowsDue(view) > view.total ? ", counting each model's" : ""}.`
      : `Opened ${count ? plural(count, "result") : plural(view.suites.length, "suite")}.`;
    const failed = failures && `${formatNumber(failures)} could not be scored; sort by Remarks to see why.`;
    return joined([done, failed, leftOut]);
  }

  function drawFound(view) {
    found = view;
    task ??= view.task ?? (view.columns.length ? "texts" : null);
    part("tasks").querySelector(`[value=${task ?? "texts"}]`).checked = true;
    part("tasks").hidden = !view.columns.length && (task ?? "texts") === "texts";
    part("with-ifd").hidden = !view.has_prompts || task !== "texts";
    others.draw(task);
    part("by-line").hidden = !view.has_plain;
    part("choices").hidden = false;
    choices.draw(task ?? "texts", view);
    fill(part("answers"), view.answers.map(drawAnswer));
    const samples = view.preview.map((text) => make("li", text, { dir: "auto" }));
    part("reading-report").hidden = !view.total;
    fill(part("reading-report"), [
      view.left_out.map((problem) => make("p.failed", `Left out: ${problem}`)),
      view.readings.map((reading) => make("p", reading)),
      make("p", "The first texts, as they will be scored:"),
      make("ol.preview", samples),
    ]);
  }

  /** One of the readings that a question about the files offers. */
  function drawAnswer(answer) {
    function onclick() {
      fillSettings("files", answer.settings);
      part("each-line").checked = Boolean(answer.choices.lines);
      choices.take(answer.choices);
      look();
    }
    const words = [make("span.first-text", answer.text, { dir: "auto" }), make("span.help", answer.label)];
    return make("button.answer", words, { type: "button", onclick });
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
    if (found || !files.length) score();
    else look();
  }

  function score() {
    isAwaited = true;
    runs.start({ ...inputs(), files });
  }

  function drawFile(file) {
    const drop = () => use(files.filter((each) => each !== file));
    return make("span.chosen-file", [file.name, button("×", drop, "remove", { ariaLabel: `Remove ${file.name}` })]);
  }

  /** The files and choices from before a reload. */
  function resume(asked) {
    [files, task, hasTaken, part("each-line").checked] = [asked.files, asked.task, true, asked.choices.lines];
    part("ifd").checked = asked.choices.ifd;
    others.tick(asked.others);
    choices.reset(asked.choices);
    fill(part("chosen"), files.length ? files.map(drawFile) : NO_FILES);
  }

  function use(others) {
    runs.abandon();
    [files, found, isScoring] = [others, null, false];
    part("choices").hidden = part("reading-report").hidden = part("progress").hidden = part("stop").disabled = true;
    clearResults();
    fill(part("answers"), []);
    fill(part("chosen"), files.length ? files.map(drawFile) : NO_FILES);
    say("");
    look();
  }

  /** An example or a paste takes only one slip of the hand, so it can be undone. */
  async function take(given, example = null, isUndoable = Boolean(example)) {
    if (!given.length) return;
    if (isUndoable) replaceFiles(null);
    else use([]);
    if (given.reduce((sum, file) => sum + file.size, 0) > mostMegabytes() * 1e6) {
      const advice = "use the command line, which has none";
      return say(`The files have more than ${mostMegabytes()} MB, which is this server's limit; ${advice}.`, true);
    }
    const read = async (file) => ({ name: file.name, data: await toBase64(file), isExample: Boolean(example) });
    const taken = await Promise.all(given.map(read)).catch(() => null);
    if (!taken) return say("The browser cannot read that; choose files, not a folder.", true);
    // How one file is read says nothing about the next.
    const settings = Object.fromEntries(OF_THESE_FILES.map((name) => [name, ""]));
    if (hasTaken || example) replaceReading({ settings, models: [] });
    [hasTaken, isExample, task, part("each-line").checked] = [true, Boolean(example), example?.task ?? null, false];
    part("ifd").checked = false;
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
  document.addEventListener("paste", ({ target, clipboardData }) => {
    const text = clipboardData.getData("text");
    if (shownTab() === "Files" && !target.matches?.("textarea, input[type=text]") && PASTED_JSON.test(text))
      take([new File([text], "pasted.json")], null, true);
  });
  part("pasted").oninput = (event) => {
    const { target } = event;
    if (!PASTED_JSON.test(target.value) || event.data?.length === 1) return;
    take([new File([target.value], "pasted.json")], null, true);
    target.value = "";
  };
  document.addEventListener("change", ({ target }) => {
    const isReading = part("choices").contains(target) || READING.some((name) => target.closest?.(`#files-${name}`));
    if (isReading) look();
  });
  part("start").onclick = start;
  part("stop").onclick = () => runs.stop();
  for (const [name, each] of Object.entries(props.examples))
    part("examples").append(button(name, () => take([new File([each.text], each.name)], each)));
  drawRadios(part("tasks"), TASKS, "texts", (key) => (task = key));
  const suites = () => ({ key: shown.key, name: shown.name, suites: true });
  drawExports(part("suite-exports"), suites, SUITE_EXPORTS, "Export the suites");

  whenPresent(SETTINGS.map((name) => `files-${name}`)).then(() => {
    fillSettings("files", kept?.settings ?? {});
    if (part("file").files.length)
      take([...part("file").files]); // chosen before this script had loaded
    else runs.restore(resume);
  });
}
