// Text as coloured spans, each an object with a `text`, and perhaps a plain `gap` before it.
// A span is a token or a word. The `shown` span is the one in the inspector, and follows the pointer. The `pinned` one
// was chosen by a click or a key, and is shown again when the pointer leaves. The slot is an empty span after the last,
// which stands for the next token.

import { make } from "../frame/dom.js";

const SPANS_PER_BLOCK = 200; // blocks that are off screen cost no layout or paint
const SETTLING_FRAMES = 6;
const SHORT_TEXT = 160; // characters; a short text is set large
const LINE_LENGTH = 30; // what a line break adds to a text's length
const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}]/u;

/** Return the shade that a scale gives a value, or "none" if the value is not known. */
export function shadeOf(value, scale) {
  if (value === null) return "none";
  const passed = scale.steps.filter((step) => (scale.falling ? value <= step : value >= step));
  return scale.shades[passed.length];
}

/**
 * Create a heatmap in `root`. `shade` colours a span, and `onSelect` gets each span that is shown. Heatmaps that share
 * an inspector share a `group`, in which one at a time shows a span. A group's `onPin` gets each span that the visitor
 * chooses, and its `onClick` those that are not chosen by merely moving through the text.
 */
export function createHeatmap(root, shade, onSelect, group = {}) {
  let spans = [];
  let block = null;
  let length = 0;
  let pinned = null;
  let shown = null;
  let slot = null;

  /** Make a span's node, and add it to the last block. A full block ends at the next line break. */
  function addSpan(span) {
    span.index = spans.length;
    span.node = Object.assign(document.createElement("span"), { textContent: span.text });
    span.node.dataset.token = span.index;
    span.node.dataset.shade = shade(span);
    if (/^[\r\n]/.test(span.text)) span.node.className = "line-break";
    else if (/^ \S/.test(span.text))
      span.node.className = RIGHT_TO_LEFT.test(span.text) ? "spaced from-right" : "spaced";
    const gap = span.gap ?? "";
    length += gap.length + span.text.length;
    if (/\n/.test(gap + span.text)) length += LINE_LENGTH;
    spans.push(span);
    if (span.turns) addTurns(span.turns);
    else if (span.gap) addGap(span.gap);
    block ??= root.appendChild(make("div.lines"));
    block.append(span.node);
    if (span.text.endsWith("\n") && block.childElementCount >= SPANS_PER_BLOCK) block = null;
  }

  /** Add a conversation's turns with their headings. A scored turn has no `text`, as its spans follow. */
  function addTurns(turns) {
    for (const { role, text } of turns) {
      root.append(make("p.speaker", `${role[0].toUpperCase()}${role.slice(1)}${text === undefined ? ", scored" : ""}`));
      if (text) root.append(make("p.unscored-turn", text, { dir: "auto" }));
    }
    block = null;
  }

  /** Add the whitespace before a word. A full block ends at a line break in it. */
  function addGap(gap) {
    const cut = block?.childElementCount >= SPANS_PER_BLOCK ? gap.lastIndexOf("\n") + 1 : 0;
    if (cut) {
      block.append(gap.slice(0, cut));
      block = null;
    }
    block ??= root.appendChild(make("div.lines"));
    block.append(gap.slice(cut));
  }

  /** Move the slot to after the last span. */
  function placeSlot() {
    if (!slot || !spans.length) return;
    slot.index = spans.length;
    spans.at(-1).node.after(slot.node);
  }

  /** Select a span, and pass it to the inspector. */
  function show(span) {
    if (!span || span === shown) return;
    if (group.active !== heatmap) group.active?.release();
    group.active = heatmap;
    shown?.node.classList.remove("selected");
    shown = span;
    span.node.classList.add("selected");
    onSelect(span);
  }

  /** Select a span so that it stays when the pointer leaves. With `reveal`, scroll to it. */
  function pin(span, { reveal = false, isClick = true } = {}) {
    if (!span) return;
    pinned = span;
    show(span);
    group.onPin?.(span, heatmap);
    if (isClick) group.onClick?.(span, heatmap);
    if (reveal) scrollToPinned(SETTLING_FRAMES);
  }

  /** Scroll for several frames, as a block that was off screen gets its true height only once it is drawn. */
  function scrollToPinned(frames) {
    pinned?.node.scrollIntoView({ block: "nearest" });
    if (frames) requestAnimationFrame(() => scrollToPinned(frames - 1));
  }

  /** Find the span on the next line up or down that lies closest to the one shown. */
  function spanOnNextLine(direction) {
    const from = shown.node.getClientRects()[0];
    let best = { span: shown, distance: Infinity, top: null };
    for (let index = shown.index + direction; spans[index]; index += direction) {
      const { top, left } = spans[index].node.getClientRects()[0];
      if (Math.abs(top - from.top) < from.height / 2) continue;
      if (best.top !== null && Math.abs(top - best.top) > from.height / 2) break;
      const distance = Math.abs(left - from.left);
      if (distance < best.distance) best = { span: spans[index], distance, top };
    }
    return best.span;
  }

  const MOVES = {
    ArrowRight: () => spans[shown.index + 1] ?? slot,
    ArrowLeft: () => spans[shown.index - 1],
    ArrowDown: () => spanOnNextLine(1),
    ArrowUp: () => spanOnNextLine(-1),
    Home: () => spans[0],
    End: () => spans.at(-1),
  };
  const spanAt = ({ target }) => (target === slot?.node ? slot : spans[target.dataset?.token]);
  root.onpointermove = (event) => {
    // The pointer does not take the inspector from another heatmap that has a pinned span.
    if (group.active === heatmap || !group.active?.isPinned) show(spanAt(event));
  };
  root.onpointerleave = () => show(pinned);
  root.onclick = (event) => pin(spanAt(event));
  root.onkeydown = (event) => {
    if (event.key === "Enter") pin(shown);
    if (!MOVES[event.key] || !spans.length) return;
    event.preventDefault();
    const canMove = shown || event.key === "End"; // any other key starts at the first span
    pin(canMove ? MOVES[event.key]() : spans[0], { reveal: true, isClick: false });
  };

  const heatmap = {
    pin,
    focus: () => root.focus(),
    /** Act as if the pointer were on a span, or with null, had left the heatmap. */
    point: (span) => show(span ?? pinned),
    /** Make the spans of one rank band stand out, or with null, none. */
    lightBand(band) {
      if (band === null) delete root.dataset.lit;
      else if (root.dataset.lit !== `${band}`) root.dataset.lit = band;
    },
    get shown() {
      return shown;
    },
    get pinned() {
      return pinned;
    },
    get isPinned() {
      return pinned !== null;
    },
    get spans() {
      return spans;
    },
    /** Show a span, unless one is shown already. */
    suggest(span) {
      if (!shown) show(span);
    },
    /** Clear the selection, as when another heatmap of the group takes the inspector. */
    release() {
      shown?.node.classList.remove("selected");
      pinned = null;
      shown = null;
    },
    get slot() {
      return slot;
    },
    setSlot(next) {
      if (!next && slot && [shown, pinned].includes(slot)) heatmap.release();
      slot?.node.remove();
      slot = next;
      placeSlot();
    },
    /** Remove all spans. The slot stays chosen, as a text that grows is drawn anew at each step. */
    clear() {
      root.replaceChildren();
      spans = [];
      block = null;
      length = 0;
      if (slot && pinned === slot) show(slot);
      else heatmap.release();
    },
    append(added) {
      added.forEach(addSpan);
      root.classList.toggle("short", length <= SHORT_TEXT);
      placeSlot();
    },
    recolour() {
      for (const span of spans) span.node.dataset.shade = shade(span);
    },
  };
  return heatmap;
}
