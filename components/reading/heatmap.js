// Text as coloured spans, each an object with a `text`, and perhaps a plain `gap` before it.

import { make } from "../frame/dom.js";

const SPANS_PER_BLOCK = 200; // blocks that are off screen cost no layout or paint
const SETTLING_FRAMES = 6;
const [SHORT_TEXT, LINE_LENGTH] = [160, 30]; // in characters; a short text is set large
const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}]/u;

export function shadeOf(value, scale) {
  if (value === null) return "none";
  const passed = scale.steps.filter((step) => (scale.falling ? value <= step : value >= step));
  return scale.shades[passed.length];
}

/** Heatmaps that share an inspector share a `group`, in which one at a time shows a span.
 * A group's `onPin` is told of each span that the visitor chooses, and its `onClick` of those that are
 * chosen in earnest, and not by moving through the text. */
export function createHeatmap(root, shade, onSelect, group = {}) {
  let spans = [];
  let block = null;
  let length = 0;
  let pinned = null; // chosen by a click or a key; the pointer's choice is only passing
  let shown = null;
  let slot = null; // a span without text after the last, which stands for what comes next

  function addSpan(span) {
    span.index = spans.length;
    span.node = Object.assign(document.createElement("span"), { textContent: span.text });
    span.node.dataset.token = span.index;
    span.node.dataset.shade = shade(span);
    if (/^[\r\n]/.test(span.text)) span.node.className = "line-break";
    else if (/^ \S/.test(span.text))
      span.node.className = RIGHT_TO_LEFT.test(span.text) ? "spaced from-right" : "spaced";
    length += span.text.length + (span.gap?.length ?? 0) + (/\n/.test(span.text + (span.gap ?? "")) ? LINE_LENGTH : 0);
    spans.push(span);
    if (span.turns) addTurns(span.turns);
    else if (span.gap) addGap(span.gap);
    block ??= root.appendChild(make("div.lines"));
    block.append(span.node);
    if (span.text.endsWith("\n") && block.childElementCount >= SPANS_PER_BLOCK) block = null;
  }

  /** In a conversation, what was said before a scored turn, and that turn's heading. */
  function addTurns(turns) {
    for (const { role, text } of turns) {
      root.append(make("p.speaker", `${role[0].toUpperCase()}${role.slice(1)}${text === undefined ? ", scored" : ""}`));
      if (text) root.append(make("p.unscored-turn", text, { dir: "auto" }));
    }
    block = null;
  }

  /** The whitespace before a word. */
  function addGap(gap) {
    const cut = block?.childElementCount >= SPANS_PER_BLOCK ? gap.lastIndexOf("\n") + 1 : 0;
    if (cut) {
      block.append(gap.slice(0, cut));
      block = null;
    }
    block ??= root.appendChild(make("div.lines"));
    block.append(gap.slice(cut));
  }

  function placeSlot() {
    if (!slot || !spans.length) return;
    slot.index = spans.length;
    spans.at(-1).node.after(slot.node);
  }

  function show(span) {
    if (!span || span === shown) return;
    if (group.active !== heatmap) group.active?.release();
    group.active = heatmap;
    shown?.node.classList.remove("selected");
    shown = span;
    span.node.classList.add("selected");
    onSelect(span);
  }

  function pin(span, reveal = false, isClick = true) {
    if (!span) return;
    pinned = span;
    show(span);
    group.onPin?.(span, heatmap);
    if (isClick) group.onClick?.(span, heatmap);
    if (reveal) scrollToPinned(SETTLING_FRAMES);
  }

  /** A block that was off screen gets its true height only once it has been drawn. */
  function scrollToPinned(frames) {
    pinned?.node.scrollIntoView({ block: "nearest" });
    if (frames) requestAnimationFrame(() => scrollToPinned(frames - 1));
  }

  /** The span on the next line up or down that lies closest to the one shown. */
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
    if (group.active === heatmap || !group.active?.isPinned) show(spanAt(event));
  };
  root.onpointerleave = () => show(pinned);
  root.onclick = (event) => pin(spanAt(event));
  root.onkeydown = (event) => {
    if (event.key === "Enter") pin(shown);
    if (!MOVES[event.key] || !spans.length) return;
    event.preventDefault();
    pin(shown || event.key === "End" ? MOVES[event.key]() : spans[0], true, false);
  };

  const heatmap = {
    pin,
    focus: () => root.focus(),
    /** As if the pointer were on a span, or with null, had left the heatmap. */
    point: (span) => show(span ?? pinned),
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
    /** Show a span, unless the visitor has chosen one. */
    suggest(span) {
      if (!shown) show(span);
    },
    /** Give up the inspector to another heatmap. */
    release() {
      shown?.node.classList.remove("selected");
      [pinned, shown] = [null, null];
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
    /** The slot stays chosen, as a text that grows is drawn anew at each step. */
    clear() {
      root.replaceChildren();
      [spans, block, length] = [[], null, 0];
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
