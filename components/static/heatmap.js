// Text as coloured spans. A span is a token, or the several tokens of one split character.

const SPANS_PER_BLOCK = 200; // blocks that are off screen cost no layout or paint

function unpackToken([text, surprisal, rank, mass_above, entropy, alternatives]) {
  return { text, surprisal, rank, mass_above, entropy, alternatives };
}

/** A span's numbers: surprisal adds up over its tokens; the rest are the most surprising one's. */
function joinTokens(tokens) {
  const worst = tokens.reduce((a, b) => (b.surprisal > a.surprisal ? b : a));
  const scored = tokens.every((token) => token.rank !== null);
  const surprisal = scored ? tokens.reduce((sum, token) => sum + token.surprisal, 0) : null;
  const text = tokens.map((token) => token.text).join("");
  return { ...worst, text, tokens, scored, surprisal, probability: scored ? 2 ** -surprisal : null };
}

function shadeOf(span, scale) {
  if (!span.scored) return "none";
  const value = span[scale.key];
  const passed = scale.steps.filter((step) => (scale.falling ? value <= step : value >= step));
  return scale.shades[passed.length];
}

function createHeatmap(root, scale, onSelect) {
  let spans = [];
  let unfinished = []; // tokens that hold only the first bytes of a character
  let block = null;
  let pinned = null; // chosen by a click or a key; the pointer's choice is only passing
  let shown = null;

  function addSpan(tokens) {
    const span = joinTokens(tokens);
    span.index = spans.length;
    span.node = make("span", { textContent: span.text });
    span.node.dataset.token = span.index;
    span.node.dataset.shade = shadeOf(span, scale);
    if (/^[\r\n]/.test(span.text)) span.node.className = "line-break";
    spans.push(span);
    block ??= root.appendChild(make("div", { className: "lines" }));
    block.append(span.node);
    if (span.text.endsWith("\n") && block.childElementCount >= SPANS_PER_BLOCK) block = null;
  }

  function show(span) {
    if (!span || span === shown) return;
    shown?.node.classList.remove("selected");
    shown = span;
    span.node.classList.add("selected");
    onSelect(span);
  }

  function pin(span, reveal = false) {
    if (!span) return;
    show((pinned = span));
    if (reveal) span.node.scrollIntoView({ block: "nearest" });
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
    ArrowRight: () => spans[shown.index + 1],
    ArrowLeft: () => spans[shown.index - 1],
    ArrowDown: () => spanOnNextLine(1),
    ArrowUp: () => spanOnNextLine(-1),
    Home: () => spans[0],
    End: () => spans.at(-1),
  };
  const spanAt = (event) => spans[event.target.dataset?.token];
  root.onpointermove = (event) => show(spanAt(event));
  root.onpointerleave = () => show(pinned);
  root.onclick = (event) => pin(spanAt(event));
  root.onkeydown = (event) => {
    if (!MOVES[event.key] || !spans.length) return;
    event.preventDefault();
    pin(shown ? MOVES[event.key]() : spans[0], true);
  };

  return {
    pin,
    get spans() {
      return spans;
    },
    /** Show a span, unless the visitor has chosen one. */
    suggest(span) {
      if (!shown) show(span);
    },
    clear() {
      root.replaceChildren();
      [spans, unfinished, block, pinned, shown] = [[], [], null, null, null];
    },
    append(rows) {
      for (const token of rows.map(unpackToken)) {
        unfinished.push(token);
        if (token.text) addSpan(unfinished.splice(0));
      }
    },
    colour(next) {
      scale = next;
      for (const span of spans) span.node.dataset.shade = shadeOf(span, scale);
    },
  };
}
