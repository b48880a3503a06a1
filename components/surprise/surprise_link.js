// What a link to the Token surprise tab holds, and how its fields become the tab's state.

import { chosenModel, isOffered } from "../frame/chosen_model.js";
import { offerLink, openLink, parseLinkValue, settingsIn, showLinkNotice } from "../frame/share_links.js";
import { areIds, areMessages, readJson } from "../frame/url_fragment.js";

const LINK_FIELDS = ["context", "token", "unit", "colouring", "reply", "added"];
const SLOT = "next"; // a link's `token` when the empty span after the text is selected

const isReply = (value) => areIds(value.ids) && areMessages(value.context);
const isAdded = (value) => (typeof value.typed === "string" || areIds(value.typed)) && areIds(value.ids);

/**
 * Add "Copy link" to the tab, and return the function that opens a link in it. `enter` fills the form, and
 * `selectWhenScored` takes a function that finds the span to select.
 */
export function linkSurprise(part, props, { form, viewer, heatmap, sliders, hasResult, enter, selectWhenScored }) {
  /** Put a link's state in the tab. On ZeroGPU, a link spends none of the visitor's quota before a click. */
  function follow(fields, hasModel) {
    const state = stateOf(fields, isOffered(fields.model) ? fields.model : chosenModel(), props);
    const scoresAtOnce = props.live && hasModel;
    enter({ ...state, isLink: true, waits: !scoresAtOnce });
    viewer.look = state.look;
    sliders.values = state.sliders;
    selectWhenScored(() => {
      if (!("token" in fields) || form.typed().text !== state.text) return null;
      const span = spanNamed(fields.token, heatmap);
      if (!span) showLinkNotice(`The link selects token ${fields.token.slice(0, 20)}, which this text does not have.`);
      return span;
    });
  }

  function currentFields() {
    const isFresh = hasResult() && !part("single").classList.contains("old");
    const state = {
      ...form.typed(),
      model: chosenModel(),
      reply: form.reply,
      look: viewer.look,
      sliders: sliders.values,
      step: form.currentStep(),
      chosen: isFresh ? heatmap.pinned : null,
    };
    return fieldsOf(state, props);
  }

  offerLink(part("links"), "surprise", currentFields);
  const names = [...LINK_FIELDS, ...props.settings, ...props.sliders.map(({ name }) => name)];
  return (fields) => openLink(fields, names, (hasModel) => follow(fields, hasModel));
}

/** Return a link's fields for the tab's state. Only what differs from a new page is written. */
function fieldsOf({ model, text, context, settings, reply, step, look, sliders, chosen }, props) {
  const isChanged = ([name, value]) => `${value}` !== `${props.defaults[`setting-${name}`][1]}`;
  const isAsSampled = reply?.text === text && reply.model === model;
  const moved = props.sliders.filter(({ name, start }) => sliders[name] !== start);
  return {
    model,
    ...Object.fromEntries(Object.entries(settings).filter(isChanged)),
    ...Object.fromEntries(moved.map(({ name }) => [name, sliders[name]])),
    unit: look.unit === "token" ? null : look.unit,
    colouring: look.colouring || null,
    token: chosen?.isSlot ? SLOT : chosen?.first,
    reply: reply && JSON.stringify({ ids: isAsSampled ? reply.ids : [], context: reply.context }),
    added: step?.appended.length ? JSON.stringify({ typed: step.typed, ids: step.appended }) : null,
    context: context || null,
    text,
  };
}

/** Return the tab's state for a link's fields, or throw an error that says which is wrong. `model` will score it. */
function stateOf(fields, model, props) {
  const text = fields.text ?? "";
  const reply = readJson(fields, "reply", isReply);
  const added = readJson(fields, "added", isAdded);
  const hasIds = model === fields.model; // another model's ids would spell another text
  const sliders = props.sliders.map(({ name, start, min, max }) => [
    name,
    name in fields ? parseLinkValue({ type: "range", min, max }, name, fields[name]) : start,
  ]);
  const oneOf = (name, values) =>
    parseLinkValue({ options: values.map((value) => ({ value })) }, name, fields[name] ?? values[0]);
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

/** Find the span that holds the token at a link's `token` index, or the empty span after the text. */
function spanNamed(token, heatmap) {
  if (token === SLOT) return heatmap.slot;
  return heatmap.spans.find(({ first, tokens }) => tokens && first <= token && token < first + tokens.length);
}
