// The header: the choice of model, and its state. It also starts what the whole page needs once.

import { chosenModel, noteRefusals } from "../frame/chosen_model.js";
import { watchConnection } from "../frame/connection.js";
import { fill, make, partsOf, showMessage } from "../frame/dom.js";
import { keepFocus } from "../frame/focus.js";
import { shortName } from "../frame/format.js";
import { whenPresent } from "../frame/inputs.js";
import { followDefaults } from "../frame/model_defaults.js";
import { keepOverReload } from "../frame/session_storage.js";
import { followLinks } from "../frame/share_links.js";
import { offerSigningOut } from "../frame/sign_out.js";
import { findTab, shownTab } from "../frame/tabs.js";

export function mount({ element, props, watch, trigger }) {
  const part = partsOf(element);
  part("masthead").dataset.mostMb = props.most_mb;
  const hasUniqueShortName = (name) =>
    props.models.filter((other) => shortName(other) === shortName(name)).length === 1;
  const optionFor = (name) => new Option(hasUniqueShortName(name) ? shortName(name) : name, name);
  part("model-choice").append(...props.models.map(optionFor));
  part("model-choice").disabled = props.models.length === 1;
  offerSigningOut(part);
  const savedModel = keepOverReload("model", chosenModel);
  if (props.models.includes(savedModel)) part("model-choice").value = savedModel;

  function drawState({ message, details = [], state }) {
    showMessage(part("state-line"), message, state === "failed");
    fill(
      part("state-details"),
      [chosenModel(), ...details].map((line) => make("p", line)),
    );
  }

  /** Ask the server to load the chosen model, and to report on it. */
  function describeModel() {
    drawState({ message: "" });
    trigger("choose", { model: chosenModel() });
  }

  document.addEventListener("pointerdown", ({ target }) => {
    if (!part("model-state").contains(target)) part("model-state").open = false;
  });
  part("model-choice").onchange = describeModel;
  const applyDefaults = followDefaults(props.sampling, part("model-choice"));
  describeModel();
  watchConnection({
    onLost: () => drawState({ message: "No connection; trying again…", state: "failed" }),
    onBack: describeModel,
  });
  keepFocus();
  const tab = keepOverReload("tab", shownTab);
  whenPresent(["setting-system_prompt"]).then(() => {
    if (!followLinks()) findTab(tab)?.click();
  });

  watch("value", () => {
    noteRefusals(props.value.model, props.value.refusals);
    if (props.value.model !== chosenModel()) return;
    drawState(props.value);
    if (props.value.sampling) applyDefaults(props.value.sampling);
  });

  for (const type of ["input", "blur"]) document.addEventListener(type, noteRange, true);
}

/** Tell the visitor when Gradio clamps a number typed beside a slider, which it does silently on blur. */
function noteRange({ type, target }) {
  const isSlider = target.type === "number" || target.type === "range";
  const block = isSlider ? target.closest(".block") : null;
  if (!block) return;
  if (type === "input") return block.querySelector(".moved")?.remove();
  const isOutOfRange = target.value === "" || target.validity.rangeOverflow || target.validity.rangeUnderflow;
  if (!isOutOfRange) return;
  const typed = target.value || "an empty box";
  setTimeout(() => {
    block.querySelector(".moved")?.remove();
    const message = `This goes from ${target.min} to ${target.max}, so ${target.value} is used in place of ${typed}.`;
    block.append(make("p.moved", message, { role: "status" }));
  });
}
