// A text that grows token by token. Its tokens are kept, as the same letters could be tokenised in another way.
// A step is one addition of tokens, by a click on a bar or by sampling.

/** Create the list of steps. `savedSteps` is what `saved` held before a reload. */
export function createStepHistory(savedSteps) {
  // Each step has the box's `text`, the `model`, what was `typed`, and the ids `appended` to that.
  let steps = savedSteps ?? [];
  const isAt = (text, model) => steps.at(-1)?.text === text && steps.at(-1).model === model;
  return {
    get saved() {
      return steps;
    },
    /** Return the latest step, if the box still holds its text. */
    at: (text, model) => (isAt(text, model) ? steps.at(-1) : null),
    /** Return the step before the latest, if the box still holds the latest one's text. */
    before: (text, model) => (isAt(text, model) ? steps.at(-2) : null),
    /** Add the step `to` after `from`. If `from` is not the latest step, the history starts anew with it. */
    take(from, to) {
      steps = [...(isAt(from.text, from.model) ? steps : [from]), to];
    },
    takeBack() {
      steps = steps.slice(0, -1);
    },
    restore(saved) {
      steps = saved ?? [];
    },
  };
}
