// The Files tab. Once files are chosen, the server looks inside them; Score sends them again.

const TASKS = { texts: "Texts", pairs: "Minimal pairs" };
const CHOICES = {
  texts: {
    column: "What is scored.",
    context_column: "Read first, but not scored.",
    item_column: "Joins rows of words or regions into texts.",
    position_column: "Their order, if rows are shuffled or repeated.",
  },
  pairs: {
    good: "The sentence that should win.",
    bad: "The sentence that should lose.",
    group: "Gives each group's accuracy too.",
    context_column: "Read first, but not scored.",
  },
};
const GUESSED = ["column", "good", "bad"];
let [files, task, found, choices, example] = [[], "texts", null, {}, null];
let shown = { run: null }; // the run whose results are on screen

const readingsOf = async (entry) => (await fetchKept(`${shown.key}/${entry.offset}`)).json();
const results = createResults(part("results"), props.scales, readingsOf);

const runs = createRuns((view) => {
  if (view.slices) drawRows(view);
  if (view.columns) drawFound(view);
  if (view.accuracies) results.finish(view.accuracies);
  part("files").dataset.state = view.state;
  part("stop").disabled = part("progress").hidden = !runs.busy;
  part("progress").value = view.slices && view.total ? results.entries.length / view.total : 0;
  part("exports").hidden = runs.busy || !results.entries.length;
  say(describe(view), view.state === "failed");
  if (view.columns && example) start();
});

function say(message, failed = false) {
  showMessage(part("notice"), message, failed);
}

function drawRows(view) {
  if (shown.run !== view.run) {
    const name = files[0].name.replace(/\.[^.]*$/, "");
    shown = { run: view.run, key: view.key, slices: 0, name, group: view.total ? chosen().group : undefined };
    results.clear();
    part("intro").hidden = true;
  }
  results.append(view.slices.slice(shown.slices).flatMap((slice) => JSON.parse(slice)));
  shown.slices = view.slices.length;
}

function describe(view) {
  const count = view.slices ? results.entries.length : 0;
  const share = `${formatNumber(count)} of ${plural(view.total, "row")}`;
  if (view.state === "reading") return view.total ? `Scored ${share}…` : "Opening…";
  if (view.state === "stopped") return count && view.total ? `Stopped after ${share}.` : "Stopped.";
  if (view.state !== "done") return WAITING[view.state] ?? view.message;
  if (view.columns) return [view.total ? `${plural(view.total, "row")} found.` : "", "Ready to score.", ...view.notes].join(" ");
  const failures = results.entries.filter((entry) => entry.error).length;
  const done = view.total ? `Scored ${plural(count - failures, "row")}.` : `Opened ${plural(count, "result")}.`;
  return [done, failures ? `${formatNumber(failures)} could not be scored; sort by Remarks to see why.` : "", ...view.notes].join(" ");
}

function drawFound(view) {
  found = view;
  choices = { ...view.guesses, ...example?.choices };
  task = example?.task ?? (view.guesses.good && view.guesses.bad ? "pairs" : "texts");
  part("tasks").querySelector(`[value=${task}]`).checked = true;
  part("tasks").hidden = !view.columns.length;
  part("by-line").hidden = !view.has_plain;
  part("choices").hidden = false;
  drawSelects();
}

function drawSelects() {
  const drawSelect = ([name, help]) => {
    const options = [new Option(GUESSED.includes(name) ? "(choose)" : "(none)", ""), ...found.columns.map((column) => new Option(column, column))];
    const select = make("select", { ariaLabel: props.labels[name], onchange: () => (choices[name] = select.value) }, ...options);
    select.value = choices[name] ?? "";
    return make("label", {}, props.labels[name], select, make("span", { className: "help" }, help));
  };
  part("selects").replaceChildren(...(found.columns.length ? Object.entries(CHOICES[task]).map(drawSelect) : []));
}

/** The obvious text column is not named, as naming one would make a table of any plain text. */
function chosen() {
  const isNamed = (name) => choices[name] && !(name === "column" && choices.column === found.guesses.column && !choices.item_column);
  const named = Object.keys(CHOICES[task]).filter(isNamed).map((name) => [name, choices[name]]);
  return { ...Object.fromEntries(named), ...(task === "texts" && { lines: part("each-line").checked }) };
}

/** Files that could not be read are looked at again, with the settings as they are now. */
function start() {
  example = null;
  runs.start(found ? { files, task, choices: chosen(), model: chosenModel() } : { files });
}

function toBase64(file) {
  return new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result.split("base64,")[1] ?? ""), onerror: reject });
    reader.readAsDataURL(new Blob([file]));
  });
}

async function take(given, itsExample = null) {
  if (!given.length) return;
  if (given.reduce((sum, file) => sum + file.size, 0) > mostMegabytes() * 1e6) {
    return say(`The files have more than ${mostMegabytes()} MB, which is this server's limit; use the command line, which has none.`, true);
  }
  try {
    files = await Promise.all(given.map(async (file) => ({ name: file.name, data: await toBase64(file) })));
  } catch {
    return say("The browser cannot read that; choose files, not a folder.", true);
  }
  [found, example] = [null, itsExample];
  part("chosen").textContent = files.map((file) => file.name).join(", ");
  part("choices").hidden = true;
  runs.start({ files });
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
// These settings decide what the columns are.
document.addEventListener("change", ({ target }) => {
  if (files.length && !runs.busy && target.closest?.("#files-header_row, #files-delimiter, #files-encoding, #files-sheet")) runs.start({ files });
});
part("start").onclick = start;
part("stop").onclick = () => runs.stop();
part("examples").append(...Object.entries(props.examples).map(([name, each]) => button(name, () => take([new File([each.text], each.name)], each))));
drawRadios(part("tasks"), TASKS, task, (key) => {
  task = key;
  drawSelects();
});
drawExports(part("exports"), () => ({ ...shown, unit: results.unit }), (message) => say(message, true));
