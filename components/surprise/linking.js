// What a link to the Token surprise tab holds, and how its fields become the tab's state.

import { checkedFor, settingsIn } from "../frame/address.js";
import { areIds, areMessages, readJson } from "../frame/fragment.js";

export const LINKED = ["context", "token", "unit", "colouring", "reply", "added"];
const SLOT = "next"; // in place of a token's index

const isReply = (value) => areIds(value.ids) && areMessages(value.context);
const isAdded = (value) => (typeof value.typed === "string" || areIds(value.typed)) && areIds(value.ids);

/** Only what differs from a new page is written. */
export function fieldsOf({ model, text, context, settings, reply, step, look, sliders, chosen }, props) {
  const isChanged = ([name, value]) => `${value}` !== `${props.defaults[`setting-${name}`][1]}`;
  const moved = props.sliders.filter(({ name, start }) => sliders[name] !== start);
  return {
    model,
    ...Object.fromEntries(Object.entries(settings).filter(isChanged)),
    ...Object.fromEntries(moved.map(({ name }) => [name, sliders[name]])),
    unit: look.unit === "token" ? null : look.unit,
    colouring: look.colouring || null,
    token: chosen?.isSlot ? SLOT : chosen?.first,
    reply:
      reply &&
      JSON.stringify({ ids: reply.text === text && reply.model === model ? reply.ids : [], context: reply.context }),
    added: step?.appended.length ? JSON.stringify({ typed: step.typed, ids: step.appended }) : null,
    context: context || null,
    text,
  };
}

/** Throws an error that says what is wrong, if a field is. `model` is the one that will read the text. */
export function stateOf(fields, model, props) {
  const text = fields.text ?? "";
  const [reply, added] = [readJson(fields, "reply", isReply), readJson(fields, "added", isAdded)];
  const hasIds = model === fields.model; // another model's ids would spell another text
  const sliders = props.sliders.map(({ name, start, min, max }) => [
    name,
    name in fields ? checkedFor({ type: "range", min, max }, name, fields[name]) : start,
  ]);
  const oneOf = (name, values) =>
    checkedFor({ options: values.map((value) => ({ value })) }, name, fields[name] ?? values[0]);
  if ("token" in fields && fields.token !== SLOT && !/^\d+$/.test(fields.token))
    throw new Error("its token is no number");
  return {
    model,
    text,
    context: fields.context ?? "",
    settings: settingsIn(fields, props.defaults),
    reply: reply && { ...reply, model, text: hasIds && reply.ids.length ? text : null },
    steps: added && hasIds ? [{ model, text, typed: added.typed, appended: added.ids }] : [],
    look: {
      unit: oneOf("unit", ["token", "word"]),
      colouring: oneOf(
        "colouring",
        props.scales.map(({ key }) => key),
      ),
    },
    sliders: Object.fromEntries(sliders),
  };
}

/** Find the span that a link's `token` names. */
export function spanNamed(token, heatmap) {
  if (token === SLOT) return heatmap.slot;
  return heatmap.spans.find(({ first, tokens }) => tokens && first <= token && token < first + tokens.length);
}
