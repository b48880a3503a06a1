import { followLinks } from "./address.js";
import { keepOverReload, whenPresent } from "./boxes.js";
import { watchConnection } from "./connection.js";
import { followDefaults } from "./defaults.js";
import { fill, make, partsOf, showMessage } from "./dom.js";
import { keepFocus } from "./focus.js";
import { shortName } from "./format.js";
import { chosenModel, findTab, noteRefusals, shownTab } from "./links.js";
import { offerSigningOut } from "./sign_out.js";

export function mount({ element, props, watch, trigger }) {
  const part = partsOf(element);
  part("masthead").dataset.mostMb = props.most_mb;
  const isPlain = (name) => props.models.filter((other) => shortName(other) === shortName(name)).length === 1;
  const optionFor = (name) => new Option(isPlain(name) ? shortName(name) : name, name);
  part("model-choice").append(...props.models.map(optionFor));
  part("model-choice").disabled = props.models.length === 1;
  offerSigningOut(part);
  const kept = keepOverReload("model", chosenModel);
  if (props.models.includes(kept)) part("model-choice").value = kept;

  function drawState({ message, details = [], state }) {
    showMessage(part("state-line"), message, state === "failed");
    fill(
      part("state-details"),
      [chosenModel(), ...details].map((line) => make("p", line)),
    );
  }

  function describeModel() {
    drawState({ message: "" });
    trigger("choose", { model: chosenModel() });
  }

  document.addEventListener("pointerdown", ({ target }) => {
    if (!part("model-state").contains(target)) part("model-state").open = false;
  });
  part("model-choice").onchange = describeModel;
  const startFrom = followDefaults(props.sampling, part("model-choice"));
  describeModel();
  watchConnection({
    onLost: () => drawState({ message: "No connection; trying again…", state: "failed" }),
    onBack: describeModel,
  });
  keepFocus();
  const tab = keepOverReload("tab", shownTab);
  whenPresent(["setting-system_prompt"]).then(() => followLinks() || findTab(tab)?.click());

  watch("value", () => {
    noteRefusals(props.value.model, props.value.refusals);
    if (props.value.model !== chosenModel()) return;
    drawState(props.value);
    if (props.value.sampling) startFrom(props.value.sampling);
  });

  // As its box is left, Gradio moves a slider's number into range without a word.
  function noteRange({ type, target }) {
    const block = target.type === "number" || target.type === "range" ? target.closest(".block") : null;
    if (type === "input") return block?.querySelector(".moved")?.remove();
    if (!block || (target.value !== "" && !target.validity.rangeOverflow && !target.validity.rangeUnderflow)) return;
    const typed = target.value || "an empty box";
    setTimeout(() => {
      block.querySelector(".moved")?.remove();
      const message = `This goes from ${target.min} to ${target.max}, so ${target.value} is used in place of ${typed}.`;
      block.append(make("p.moved", message, { role: "status" }));
    });
  }

  for (const type of ["input", "blur"]) document.addEventListener(type, noteRange, true);
}
