part("masthead").dataset.mostMb = props.most_mb;
part("model-choice").append(...props.models.map((name) => new Option(name)));
part("model-choice").disabled = props.models.length === 1;
part("model-choice").onchange = () => trigger("choose", { model: chosenModel() });

watch("value", () => {
  if (props.value.model !== chosenModel()) return;
  showMessage(part("model-state"), props.value.message, props.value.state === "failed");
  part("model-state").title = props.value.help ?? "";
});
