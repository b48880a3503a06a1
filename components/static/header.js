part("model-name").textContent = props.model;

watch("value", () => {
  showMessage(part("model-state"), props.value.message, props.value.state === "failed");
  part("model-state").title = props.value.help ?? "";
});
