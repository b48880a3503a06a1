// Links that open the page in one state. They are all in the fragment, which the server never sees.

import { isOffered } from "../frame/chosen_model.js";
import { button, fill, make } from "../frame/dom.js";
import { findInput } from "../frame/inputs.js";
import { keepOverReload } from "../frame/session_storage.js";
import { openInTab } from "../frame/tabs.js";
import { readFragment, TABS, writeFragment } from "../frame/url_fragment.js";

const YES_OR_NO = { yes: true, true: true, no: false, false: false };
let lastFragment = null; // the fragment that the page has been opened with, or has written itself

/** Show a sentence about the link above the tabs, or hide the notice if it is empty. */
export function showLinkNotice(sentence) {
  const notice = document.querySelector(".link-notice");
  notice.hidden = !sentence;
  fill(notice, sentence && [sentence, " ", button("Dismiss", () => showLinkNotice(""), "link")]);
}

function refuse(error) {
  showLinkNotice(`This link cannot be opened: ${error.message}. Nothing was changed.`);
}

/** Follow the link in the address, now and whenever it changes. Tell whether there was one to follow. */
export function followLinks() {
  const isReload = performance.getEntriesByType("navigation")[0]?.type === "reload";
  const fragmentBeforeReload = keepOverReload("link", () => lastFragment);
  addEventListener("hashchange", follow);
  if (!isReload || fragmentBeforeReload !== location.hash) return follow();
  lastFragment = fragmentBeforeReload; // it was followed before the reload; doing so again could undo later edits
  return false;
}

/** Open the address's link in its tab. Tell whether there was a valid one. */
function follow() {
  lastFragment = location.hash;
  showLinkNotice("");
  try {
    const fields = readFragment(location.hash);
    if (fields) openInTab(TABS[fields.tab], { link: fields });
    return Boolean(fields);
  } catch (error) {
    refuse(error);
    return false;
  }
}

/**
 * Call `open` for a link, and show a notice of any error that it throws, missing model, or field that is not among the
 * tab's `names`. `open` must throw before it changes anything. It is told whether the server has the link's models, and
 * if not, must not run another in their place.
 */
export function openLink(fields, names, open) {
  const missing = [fields.model, fields.model_b].find((name) => name !== undefined && !isOffered(name));
  const unknown = Object.keys(fields).find((name) => !["tab", "model", "text", ...names].includes(name));
  try {
    open(missing === undefined);
  } catch (error) {
    return refuse(error);
  }
  if (missing !== undefined)
    showLinkNotice(`This server does not offer the link's model, ${missing.slice(0, 100)}; choose another.`);
  else if (unknown !== undefined)
    showLinkNotice(`The link's “${unknown.slice(0, 40)}” is not known here, and was left out.`);
}

/** Check a link's value for an input, and return it as `fillInput` takes it. */
export function parseLinkValue(box, name, value) {
  const isInRange = value.trim() && Number(value) >= Number(box.min) && Number(value) <= Number(box.max);
  if (box.type === "checkbox" && Object.hasOwn(YES_OR_NO, value)) return YES_OR_NO[value];
  if (box.options && [...box.options].some((option) => option.value === value)) return value;
  if (["number", "range"].includes(box.type) && isInRange) return value;
  if (["text", "textarea"].includes(box.type)) return value;
  throw new Error(`“${value.slice(0, 40)}” is no value for ${name}`);
}

/** Return every setting's value by name: the link's, or else the default. `defaults` has `[label, value]` by id. */
export function settingsIn(fields, defaults) {
  const read = ([id, [, start]]) => {
    const name = id.replace("setting-", "");
    return [name, name in fields ? parseLinkValue(findInput(id), name, fields[name]) : start];
  };
  return Object.fromEntries(Object.entries(defaults).map(read));
}

/** Add "Copy link" to a place. `describe` returns the tab's fields, or throws an error that says why not. */
export function offerLink(place, tab, describe) {
  const outcome = make("span.link-outcome.card", [], { role: "status", hidden: true });
  const root = make("span.copy-link", [button("Copy link", copy, "link"), outcome]);

  async function copy() {
    outcome.hidden = false;
    let address;
    try {
      lastFragment = writeFragment({ tab, ...describe() });
      // The query is left out, as on a private Space it holds the visitor's own token.
      address = `${location.origin}${location.pathname}${lastFragment}`;
    } catch (error) {
      return fill(outcome, make("span.failed", `There can be no link: ${error.message}.`));
    }
    history.replaceState(history.state, "", `${location.pathname}${location.search}${lastFragment}`);
    // A frame or a plain http address may not use the clipboard, so the link is shown too.
    const isCopied = await navigator.clipboard?.writeText(address).then(
      () => true,
      () => false,
    );
    const box = make("input", [], { type: "text", readOnly: true, value: address, ariaLabel: "The link" });
    fill(outcome, [isCopied ? "Copied. Whoever has this link can read its text." : "Copy this link:", box]);
    box.focus();
    box.select();
  }

  /** Hide the link on Escape, or when the pointer or the focus goes elsewhere. */
  function close({ type, key, target }) {
    const isDismissed = type === "keydown" ? key === "Escape" : !root.contains(target);
    if (isDismissed) outcome.hidden = true;
  }

  for (const type of ["pointerdown", "focusin", "keydown"]) document.addEventListener(type, close);
  place.append(root);
}
