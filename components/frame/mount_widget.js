// Gradio runs this as the body of a function, once for each widget. It is not a module.
// It also looks here for the names of the widgets' events: "ask", "halt" and "choose".
/** biome-ignore-all lint/correctness/noUndeclaredVariables: Gradio passes them as arguments */

const scripts = `${window.gradio_config.root}/gradio_api/scripts/${props.scripts_version}`;
import(`${scripts}/frame/widget_registry.js`).then(({ WIDGETS }) => {
  WIDGETS[props.script]({ element, props, watch, trigger, server });
  element.dataset.mounted = "";
});
