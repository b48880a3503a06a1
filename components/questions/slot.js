// The slot after a text's last token, and its inspector: what comes next, and ways to go on.

import { keepOverReload } from "../frame/boxes.js";
import { button, fill, make, showMessage } from "../frame/dom.js";
import { formatBits, joined } from "../frame/format.js";
import { whyNot } from "../frame/links.js";
import { ENDED, WAITING } from "../frame/runs.js";
import { unpackTokens } from "../reading/tokens.js";
import { fetchKept } from "../results/exports.js";
import { ask } from "./asking.js";
import { createBars } from "./bars.js";
import { toggleOwnWords } from "./own_words.js";
import { createSliders } from "./sliders.js";

const HINTS = { token: "Click a bar to add its token.", word: "Click a word to add it. The sliders act on tokens." };
const THE_END = "The model ends the text here.";

/** The text above the panel grows at each step. Until the visitor does something else, the page scrolls with it. */
function holdStill(panel, controls) {
  let heldAt = null;
  const top = () => panel.getBoundingClientRect().top;
  const hold = () => {
    heldAt = top();
  };
  for (const control of controls) control.addEventListener("click", hold);
  const letGo = () => {
    heldAt = null;
  };
  for (const type of ["wheel", "touchmove", "pointerdown", "keydown"]) addEventListener(type, letGo, true);
  const observer = new ResizeObserver(() => heldAt !== null && panel.isConnected && scrollBy(0, top() - heldAt));
  observer.observe(document.querySelector(".gradio-container .app"));
}

/**
 * The `tab` gives its `unit`, and the functions `append`, `undo`, `drawWritten`, `isCurrent`, `byLayer` and `save`.
 * Unless it `isLive`, the model is asked only after a click or a key.
 */
export function createSlot(described, tab) {
  let asked = null; // the text that the slot follows
  let found = null; // the server's view of what comes after it
  let chances = null; // after sampling, under the settings in `chancesFor`
  let chancesFor = null;
  let busyWith = null; // the question that is under way, and its `stop`
  let isFetching = false;
  let ownWords = null;

  const sliders = createSliders(
    described,
    keepOverReload("sliders", () => sliders.values),
    reshape,
  );
  const bars = createBars(pick);
  const [about, notice, place] = [make("span"), make("p.help", [], { role: "status" }), make("div")];
  const ending = make("bdi");
  const continueButton = button("Continue", () =>
    isWriting() ? busyWith.stop() : write(sliders.values.max_new_tokens),
  );
  const undoButton = button("Undo", () => busyWith || tab.undo(), "link", { disabled: true });
  const steps = [button("Sample one", () => write(1)), continueButton, undoButton];
  const questions = [
    button("Your words", () => toggleOwnWords(asked, ownWords, place)),
    button(
      "By layer",
      () => found && tab.byLayer({ ...asked, appended: [...asked.appended, found.top_id] }, found.position),
    ),
    button("Save as SVG", () => found && tab.save(notice, { bars: found.key, ...(sliders.areOn && sliders.values) })),
  ];
  const body = make("div.next-body", [
    sliders.shown,
    make("div.chips.steps", steps),
    sliders.folded,
    make("div.chips.questions", questions),
    place,
  ]);
  const panel = make("div.next", [
    make("h2", [make("strong", "What comes next?"), about]),
    notice,
    make("p.ending", ending),
    bars.root,
    body,
  ]);
  const isWriting = () => panel.dataset.state === "writing";

  function setState(state, message = "") {
    panel.dataset.state = state;
    continueButton.textContent = isWriting() ? "Stop" : "Continue";
    showMessage(notice, message, state === "failed");
  }

  function cancel() {
    busyWith?.stop();
    busyWith = null;
    if (isWriting()) setState("waiting");
  }

  /** Ask a question of the server. Only the latest one's views reach `receive`. */
  function start(question, sent, receive) {
    const own = {};
    busyWith = own;
    own.stop = ask(question, { ...sent, sliders: sliders.values }, (view) => {
      if (busyWith !== own) return;
      if (ENDED.includes(view.state)) busyWith = null;
      receive(view);
    });
  }

  /** Get the bars after a text. If they come, `then` is given that text as the model read it. */
  function look(next, then, remark) {
    const settings = JSON.stringify(sliders.values);
    setState("waiting", notice.textContent);
    start("next", { ...next, unit: tab.unit }, (view) => {
      if (view.state === "loading") setState("waiting", WAITING.loading);
      if (view.state === "done") {
        if (then?.(view.text) === false) return draw();
        if (next !== asked) follow(next);
        [found, chances, chancesFor] = [view, view.chances, settings];
        draw(remark);
        reshape();
      } else if (ENDED.includes(view.state)) {
        setState("failed", view.message ?? "Stopped.");
        notice.append(
          " ",
          button("Try again", () => look(next, then, remark), "link"),
        );
      }
    });
  }

  function follow(next) {
    [asked, found, ownWords] = [next, null, { first: null, text: "" }];
    fill(place, []);
  }

  function draw(remark) {
    const list = found?.[tab.unit];
    about.textContent = found ? `entropy ${formatBits(found.entropy, 1)}` : "";
    ending.textContent = found ? `${found.text.slice(-60).replaceAll("\n", "↵")} …` : "";
    about.title = "How unsure the model is here";
    bars.draw(list, tab.unit === "token" && sliders.areOn ? chances : null);
    const refusal = whyNot(asked.model, "next");
    setState(refusal ? "refused" : "ready", refusal ?? remark ?? (list && (joined(list.notes) || HINTS[tab.unit])));
    if (!list && !refusal) fill(notice, button("Show the guesses", fetchGuesses, "link"));
  }

  function fetchGuesses() {
    if (asked && !busyWith && !found?.[tab.unit] && !whyNot(asked.model, "next")) look(asked);
  }

  /** The server's sampler works on logits that it has kept. One request is under way at a time. */
  async function reshape() {
    if (!found || isFetching) return;
    const [source, settings] = [found, JSON.stringify(sliders.values)];
    if (settings === chancesFor) return;
    isFetching = true;
    try {
      const response = await fetchKept(`${source.key}/sampling?${new URLSearchParams(sliders.values)}`);
      const answer = await response.json();
      if (source === found) [chances, chancesFor] = [answer.chances, settings];
    } catch (error) {
      if (source !== found || busyWith) return;
      setState("failed", error.message);
      return notice.append(
        " ",
        button("Try again", () => look(asked), "link"),
      );
    } finally {
      isFetching = false;
    }
    if (tab.unit === "token") bars.draw(found?.token, sliders.areOn ? chances : null);
    reshape();
  }

  function mayStep() {
    if (busyWith) return false;
    if (!tab.isCurrent()) showMessage(notice, "The text or a setting has changed; score it again first.", true);
    return tab.isCurrent();
  }

  function pick({ ids }) {
    if (!mayStep()) return;
    if (ids.length) tab.append(ids);
    else showMessage(notice, "That token ends the text, so there is nothing to add.");
  }

  function write(length) {
    if (!mayStep()) return;
    setState(length > 1 ? "writing" : "waiting", length > 1 ? "Writing…" : notice.textContent);
    let [written, sliceCount] = [[], 0];
    start("continue", { ...asked, length }, (view) => {
      const slices = view.slices ?? [];
      written = written.concat(slices.slice(sliceCount).flatMap(unpackTokens));
      sliceCount = Math.max(sliceCount, slices.length);
      tab.drawWritten(written);
      if (!ENDED.includes(view.state)) return;
      const remark = view.message ?? (view.has_ended ? THE_END : undefined);
      if (written.length)
        tab.append(
          written.map(({ id }) => id),
          remark,
        );
      else if (view.message) setState("failed", view.message);
      else draw(remark);
    });
  }

  holdStill(panel, [bars.root, ...steps]);
  const node = make("span.slot", [], { role: "button", ariaLabel: "What comes next?" });
  return {
    span: { isSlot: true, node, panel, onShow: () => tab.isLive && fetchGuesses() },
    sliders,
    look,
    cancel,
    fetchGuesses,
    set canUndo(can) {
      undoButton.disabled = !can;
    },
    /** Put the slot after another text. Its guesses are fetched when it is chosen. */
    follow(next) {
      cancel();
      follow(next);
      draw();
    },
    redraw() {
      if (asked && !busyWith) draw();
    },
  };
}
