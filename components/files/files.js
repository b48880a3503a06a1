// The Files tab. The server says how it reads the files after every change; Score sends them again.
// To examine the files is to ask for that report, without scoring. A reading is one way to parse a file. A view is a
// run's state as the server sends it, and its `slices` are the batches of table rows so far, each as JSON.

import { createColumnPicker } from "../files/column_picker.js";
import { createOtherModels } from "../files/other_models.js";
import { describeRun, isScoringRun, rowsDue } from "../files/status_line.js";
import { chosenModel } from "../frame/chosen_model.js";
import { uploadLimitMb } from "../frame/connection.js";
import { button, drawRadios, fill, make, partsOf, showMessage } from "../frame/dom.js";
import { fillSettings, readSettings, whenPresent } from "../frame/inputs.js";
import { createRuns } from "../frame/run_client.js";
import { reveal, showProgress, showState, watchForChanges } from "../frame/run_status.js";
import { keepOverReload } from "../frame/session_storage.js";
import { openInTab, shownTab } from "../frame/tabs.js";
import { createUndo } from "../frame/undo.js";
import {
  CHOICE_EXPORTS,
  CONDITION_EXPORTS,
  drawExports,
  fetchStored,
  SUITE_EXPORTS,
  SUMMARY_EXPORTS,
  TABLE_EXPORTS,
} from "../results/export_buttons.js";
import { createResults } from "../results/results.js";

const PASTED_JSON = /^\s*([{[]|data:|event:)/;
const TASKS = { texts: "Texts", pairs: "Minimal pairs", choices: "Multiple choice", compared: "Two runs" };

function toBase64(file) {
  return new Promise((resolve, onerror) => {
    const onload = ({ target }) => resolve(target.result.split("base64,")[1] ?? "");
    Object.assign(new FileReader(), { onload, onerror }).readAsDataURL(new Blob([file]));
  });
}

export function mount(widget) {
  const { element, props } = widget;
  const part = partsOf(element);
  const noFilesText = part("chosen").textContent;
  const allSettings = [...props.reading, "context", ...props.scoring];
  const readingSettings = [...props.reading, "joiner"];
  const perFileSettings = [...readingSettings, "context"];
  let files = [];
  let task = null; // until the server has seen the files, or the visitor has chosen
  let fileReport = null; // the latest view that says how the files are read
  let isScoreDue = false; // the files are to be scored as soon as they have been examined
  let isScoring = false;
  let isAwaited = false; // a click has asked for the result, so it is brought into view
  let isExamineDue = false; // a choice changed during the scoring
  let hasHadFiles = false;
  let drawn = null; // the run whose results are on screen

  const columnPicker = createColumnPicker(part("selects"), props.labels);
  const otherModels = createOtherModels(part("other-models"), props.models);
  const contentOf = async (entry) => (await fetchStored(`${drawn.key}/${entry.offset}`)).json();
  const compare = (hosted) => openInTab("Compare", { hosted });
  const saved = keepOverReload("files", () => ({ settings: readSettings("files", allSettings), look: results.look }));
  const results = createResults(part("results"), { ...props, look: saved?.look, compare }, contentOf);
  const freshness = watchForChanges(part("files"), inputs);
  const runs = createRuns(widget, draw, "files");
  const replaceReadingSettings = createUndo(part("toolbar"), "reading settings", {
    read: () => ({ settings: readSettings("files", perFileSettings), models: otherModels.ticked() }),
    isVisitorsWork: ({ settings, models }) => Object.values(settings).some(Boolean) || models.length > 0,
    write({ settings, models }) {
      fillSettings("files", settings);
      otherModels.tick(models);
      examine();
    },
  });

  const replaceFiles = createUndo(part("toolbar"), "files", {
    read: () => ({ ...inputs(), files }),
    isVisitorsWork: (now) => now.files.some((file) => !file.isExample),
    write(next) {
      if (next) restoreForm(next);
      useFiles(next?.files ?? []);
    },
    isLarge: true,
  });

  /** Draw whichever a view has: the report on the files, new rows and the summary. Then start any run that is due. */
  function draw(view) {
    isScoring = runs.busy && isScoringRun(view);
    if (view.columns) drawFileReport(view);
    else if (view.state === "failed") part("reading-report").hidden = true;
    if (view.slices) drawRows(view);
    else if (!runs.busy && isScoringRun(view) && view.state !== "cut") clearResults();
    if (view.accuracies) finish(view);
    if (view.suites?.length) part("suite-exports").hidden = false;
    if (drawn?.run === view.run && !runs.busy) endRun(view);
    const share = view.slices && view.total ? results.entries.length / rowsDue(view) : view.share;
    showProgress(part("files"), view, share ?? 0);
    part("exports").hidden = isScoring || !results.entries.length;
    showState(part("notice"), view, describeRun(view, results.entries), isScoringRun(view) ? score : examine);
    if (isAwaited && (view.slices || !runs.busy)) {
      reveal(part("outcome"));
      isAwaited = false;
    }
    if (!runs.busy) startDueRun(view);
  }

  /** Start the run, if any, that has waited for this view's run to end. */
  function startDueRun(view) {
    const shouldScore = isScoreDue && view.state === "done" && fileReport;
    isScoreDue = false;
    if (shouldScore) score();
    else if (isExamineDue) examine();
  }

  /** Draw the summary of a finished run, and offer its exports. */
  function finish(view) {
    results.finish(view);
    const formats = view.conditions.length ? CONDITION_EXPORTS : SUMMARY_EXPORTS;
    const summary = () => ({ key: drawn.key, name: drawn.name, summary: true });
    drawExports(part("summary-exports"), summary, formats, "Export the summary");
    part("summary-exports").hidden = !view.conditions.length && !view.accuracies.length;
  }

  /** Return the payload for a run, without the files. */
  function inputs() {
    const { context, ...settings } = readSettings("files", allSettings);
    const byLine = task !== "pairs" && part("each-line").checked ? { lines: true } : {};
    const fileOptions = { ...columnPicker.of(task ?? "texts"), ...byLine, ifd: part("ifd").checked };
    return { task, choices: fileOptions, context, settings, others: otherModels.ticked(), model: chosenModel() };
  }

  function say(message, failed = false) {
    showMessage(part("notice"), message, failed);
  }

  function clearResults() {
    drawn = null;
    results.clear();
    freshness.setInputs(null);
    part("exports").hidden = part("suite-exports").hidden = part("summary-exports").hidden = true;
  }

  /** Add a view's new rows to the table. A new run first clears it. */
  function drawRows(view) {
    const isNew = drawn?.run !== view.run;
    const added = view.slices.slice(isNew ? 0 : drawn.slices).flatMap((slice) => JSON.parse(slice));
    if (isNew) {
      const { files: sent, ...settings } = view.asked;
      clearResults();
      const name = (added[0]?.file ?? sent[0].name).replace(/\.[^.]*$/, "");
      drawn = { run: view.run, key: view.key, slices: 0, name };
      const isTest = "Choice" in (added[0]?.texts ?? {});
      const rows = () => ({ key: drawn.key, name, ...drawn.ending, ...(!isTest && results.look) });
      drawExports(part("exports"), rows, isTest ? CHOICE_EXPORTS : TABLE_EXPORTS);
      freshness.setInputs(isScoringRun(view) ? settings : null); // opened results depend on no setting
    }
    results.append(added);
    drawn.slices = view.slices.length;
  }

  /** Record how a run ended. If it did not finish, an export holds just the rows on screen, and says so. */
  function endRun(view) {
    const state = view.state === "cut" ? "stopped" : view.state;
    if (state !== "done") drawn.ending = { rows: results.entries.length, state };
    results.markAs(state);
  }

  /** Show how the server reads the files, and the options that apply to them. */
  function drawFileReport(view) {
    fileReport = view;
    task ??= view.task ?? null;
    if (view.columns.length) task ??= "texts";
    part("tasks").querySelector(`[value=${task ?? "texts"}]`).checked = true;
    part("tasks").hidden = !view.columns.length && (task ?? "texts") === "texts";
    part("with-ifd").hidden = !view.has_prompts || task !== "texts";
    otherModels.draw(task);
    part("by-line").hidden = !view.has_plain;
    part("choices").hidden = false;
    columnPicker.draw(task ?? "texts", view);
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

  /** Draw a button for one of the readings that an ambiguous file offers. */
  function drawAnswer(answer) {
    function onclick() {
      fillSettings("files", answer.settings);
      part("each-line").checked = Boolean(answer.choices.lines);
      columnPicker.take(answer.choices);
      examine();
    }
    const words = [make("span.first-text", answer.text, { dir: "auto" }), make("span.help", answer.label)];
    return make("button.answer", words, { type: "button", onclick });
  }

  /** Ask the server how it reads the files, without scoring them. During a scoring, put that off until it ends. */
  function examine() {
    isExamineDue = isScoring;
    if (isScoring) return;
    const { model, ...payload } = inputs();
    if (files.length) runs.start({ ...payload, files });
  }

  /** Score the files, once the server has reported on them. Exported results get no report, and are only opened. */
  function start() {
    isScoreDue = files.length > 0 && !fileReport;
    if (!isScoreDue) score();
    else if (!runs.busy) examine();
  }

  function score() {
    isAwaited = true;
    runs.start({ ...inputs(), files });
  }

  function drawFile(file) {
    const drop = () => useFiles(files.filter((other) => other !== file));
    return make("span.chosen-file", [file.name, button("×", drop, "remove", { ariaLabel: `Remove ${file.name}` })]);
  }

  /** Put back the files and options of an earlier run. */
  function restoreForm(payload) {
    files = payload.files;
    task = payload.task;
    hasHadFiles = true;
    part("each-line").checked = payload.choices.lines;
    part("ifd").checked = payload.choices.ifd;
    otherModels.tick(payload.others);
    columnPicker.reset(payload.choices);
    fill(part("chosen"), files.length ? files.map(drawFile) : noFilesText);
  }

  /** Replace the files, clear all that was shown for the old ones, and examine the new ones. */
  function useFiles(nextFiles) {
    runs.abandon();
    files = nextFiles;
    fileReport = null;
    isScoring = false;
    isScoreDue = false;
    for (const name of ["choices", "reading-report", "progress"]) part(name).hidden = true;
    part("stop").disabled = true;
    clearResults();
    fill(part("answers"), []);
    fill(part("chosen"), files.length ? files.map(drawFile) : noFilesText);
    say("");
    examine();
  }

  /**
   * Read files that were chosen, dropped or pasted, and use them in place of the current ones. An example or a paste is
   * easy to trigger by mistake, so it can be undone.
   */
  async function acceptFiles(browserFiles, example = null, isUndoable = Boolean(example)) {
    if (!browserFiles.length) return;
    if (isUndoable) replaceFiles(null);
    else useFiles([]);
    if (browserFiles.reduce((sum, file) => sum + file.size, 0) > uploadLimitMb() * 1e6) {
      const advice = "use the command line, which has none";
      return say(`The files have more than ${uploadLimitMb()} MB, which is this server's limit; ${advice}.`, true);
    }
    const read = async (file) => ({ name: file.name, data: await toBase64(file), isExample: Boolean(example) });
    const encoded = await Promise.all(browserFiles.map(read)).catch(() => null);
    if (!encoded) return say("The browser cannot read that; choose files, not a folder.", true);
    // How one file is read says nothing about the next.
    const settings = Object.fromEntries(perFileSettings.map((name) => [name, ""]));
    if (hasHadFiles || example) replaceReadingSettings({ settings, models: [] });
    hasHadFiles = true;
    task = example?.task ?? null;
    part("each-line").checked = false;
    part("ifd").checked = false;
    columnPicker.reset(example?.choices);
    useFiles(encoded);
    if (example) start();
  }

  part("choose").onclick = () => part("file").click();
  part("file").onchange = ({ target }) => {
    acceptFiles([...target.files]);
    target.value = "";
  };
  for (const type of ["dragover", "dragleave", "drop"]) {
    part("files").addEventListener(type, (event) => {
      event.preventDefault();
      part("files").classList.toggle("dragging", type === "dragover");
      if (type === "drop") acceptFiles([...event.dataTransfer.files]);
    });
  }
  document.addEventListener("paste", ({ target, clipboardData }) => {
    const text = clipboardData.getData("text");
    if (shownTab() === "Files" && !target.matches?.("textarea, input[type=text]") && PASTED_JSON.test(text))
      acceptFiles([new File([text], "pasted.json")], null, true);
  });
  part("pasted").oninput = (event) => {
    const { target } = event;
    // A single character was typed, not pasted.
    if (!PASTED_JSON.test(target.value) || event.data?.length === 1) return;
    acceptFiles([new File([target.value], "pasted.json")], null, true);
    target.value = "";
  };
  document.addEventListener("change", ({ target }) => {
    const isReading =
      part("choices").contains(target) || readingSettings.some((name) => target.closest?.(`#files-${name}`));
    if (isReading) examine();
  });
  part("start").onclick = start;
  part("stop").onclick = () => runs.stop();
  for (const [name, example] of Object.entries(props.examples))
    part("examples").append(button(name, () => acceptFiles([new File([example.text], example.name)], example)));
  drawRadios(part("tasks"), TASKS, "texts", (key) => {
    task = key;
  });
  const suites = () => ({ key: drawn.key, name: drawn.name, suites: true });
  drawExports(part("suite-exports"), suites, SUITE_EXPORTS, "Export the suites");

  whenPresent(allSettings.map((name) => `files-${name}`)).then(() => {
    fillSettings("files", saved?.settings ?? {});
    if (part("file").files.length)
      acceptFiles([...part("file").files]); // chosen before this script had loaded
    else runs.restore(restoreForm);
  });
}
