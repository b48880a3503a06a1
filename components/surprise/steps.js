// A text that grows token by token. Its tokens are kept, as the same letters could be tokenised in another way.

/** `kept` is what `saved` gave before a reload. */
export function createSteps(kept) {
  // Each step has the box's `text`, the `model`, what was `typed`, and the ids `appended` to that.
  let steps = kept ?? [];
  const isAt = (text, model) => steps.at(-1)?.text === text && steps.at(-1).model === model;
  return {
    get saved() {
      return steps;
    },
    /** The latest step, if the box still holds its text. */
    at: (text, model) => (isAt(text, model) ? steps.at(-1) : null),
    before: (text, model) => (isAt(text, model) ? steps.at(-2) : null),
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
