// The Token surprise tab's inputs: its text, context and settings, and the token ids behind the text.
// A step adds tokens to the end of the text: see `surprise/step_history.js`.

import { chooseModel, chosenModel } from "../frame/chosen_model.js";
import { plural } from "../frame/format.js";
import { fillInput, fillSettings, findInput, readSettings } from "../frame/inputs.js";
import { createStepHistory } from "../surprise/step_history.js";

const OPENING_CHARACTERS = 12;

/** Create the form. `savedSteps` are the steps from before a reload. */
export function createForm(part, props, savedSteps) {
  const steps = createStepHistory(savedSteps);
  let reply = null; // if a chat's reply was opened here: its model, text, ids and conversation

  /** Return what the boxes and the settings hold. */
  function typed() {
    const settings = readSettings("setting", props.settings);
    return { text: findInput(props.box).value, context: findInput("context").value, settings };
  }

  /** Return what to send for scoring. A text that was sampled or grown by steps goes with its ids. */
  function payload() {
    const { text, context, settings } = typed();
    const model = chosenModel();
    return { model, ...textOrIds(text, model), context: reply?.context ?? context, settings };
  }

  /** Return the text for a payload. It keeps the ids that steps appended, or those of an unchanged chat reply. */
  function textOrIds(text, model) {
    const step = steps.at(text, model);
    if (step?.appended.length) return { text: step.typed, appended: step.appended };
    const isAsSampled = reply?.text === text && reply.model === model;
    return { text: isAsSampled ? reply.ids : text };
  }

  function setReply(opened) {
    reply = opened;
    drawContext();
  }

  /** Say what the text is read after, as the context's box is folded away. */
  function drawContext() {
    const context = findInput("context").value.replaceAll("\n", "↵");
    const excerpt = context.length > 80 ? `${context.slice(0, 40)}…${context.slice(-30)}` : context;
    part("as-reply").hidden = !reply && !context;
    part("as-reply").firstChild.textContent = reply
      ? `Read as a reply to a chat of ${plural(reply.context.length, "message")}.`
      : `Read after “${excerpt}”`;
  }

  /** Tell whether a state's text is the visitor's own, and not empty, an example or a chat's reply. */
  function isTyped(state) {
    const examples = [["", ""], ...Object.values(props.examples)];
    const isExample = examples.some(([text, context]) => text === state.text && context === state.context);
    return state.text !== state.reply?.text && !isExample;
  }

  function hasChangedSettings({ settings }) {
    return Object.entries(settings).some(([name, value]) => `${value}` !== `${props.defaults[`setting-${name}`][1]}`);
  }

  return {
    steps,
    typed,
    payload,
    setReply,
    get reply() {
      return reply;
    },
    currentStep: () => steps.at(typed().text, chosenModel()),
    previousStep: () => steps.before(typed().text, chosenModel()),
    /** Return the whole state, as `write` takes it. */
    read: () => ({ ...typed(), model: chosenModel(), reply, steps: steps.saved }),
    write(state) {
      if (state.settings) fillSettings("setting", state.settings);
      if (state.model) chooseModel(state.model);
      fillInput(props.box, state.text);
      fillInput("context", state.context);
      setReply(state.reply);
      steps.restore(state.steps);
    },
    /** Tell whether Undo should bring back the `current` state once `next` has replaced it. */
    isVisitorsWork: (current, next) => isTyped(current) || (next.isLink && hasChangedSettings(current)),
    /** Drop an example's context once the text no longer starts as the example does. */
    leaveExample() {
      const { text, context } = typed();
      const example = Object.values(props.examples).find(([, itsContext]) => context && itsContext === context);
      if (example && !text.startsWith(example[0].slice(0, OPENING_CHARACTERS))) fillInput("context", "");
      drawContext();
    },
  };
}
