// The slot is an empty span after a text's last token. Selecting it shows the panel "What comes next?".
// The panel has bars for the likeliest next tokens or words, sampling sliders, and buttons that add to the text.

import { refusalOf } from "../frame/chosen_model.js";
import { button, fill, make, showMessage } from "../frame/dom.js";
import { formatBits, joinPresent } from "../frame/format.js";
import { ENDED, WAITING } from "../frame/run_client.js";
import { keepOverReload } from "../frame/session_storage.js";
import { unpackTokens } from "../heatmap/tokens.js";
import { createBars } from "../questions/bars.js";
import { ask } from "../questions/channel.js";
import { toggleOwnWords } from "../questions/own_words.js";
import { createSliders } from "../questions/sliders.js";
import { fetchStored } from "../results/export_buttons.js";

const HINTS = { token: "Click a bar to add its token.", word: "Click a word to add it. The sliders act on tokens." };
const THE_END = "The model ends the text here.";

/**
 * After a click on one of the `controls`, keep the panel where it is on screen as the text above it grows. The page
 * scrolls to make up for the growth, until the visitor scrolls, clicks or presses a key.
 */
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
 * Create the slot and its panel. `tab` comes from `surprise/stepping.js`. It has the `unit` (token or word), and the
 * functions `append`, `undo`, `drawWritten`, `isCurrent`, `byLayer` and `save`. Unless `tab.isLive`, the model is asked
 * only after a click or a key.
 */
export function createSlot(sliderSpecs, tab) {
  let payload = null; // the text that the slot follows
  let prediction = null; // the server's view of what comes after it
  let chances = null; // after sampling, under the settings in `chancesFor`
  let chancesFor = null;
  let activeRequest = null; // the question that is under way, and its `stop`
  let isFetching = false;
  let ownWords = null; // stands in for a span in "Your words", which keeps its panel there

  const sliders = createSliders(
    sliderSpecs,
    keepOverReload("sliders", () => sliders.values),
    resample,
  );
  const bars = createBars(pick);
  const about = make("span");
  const notice = make("p.help", [], { role: "status" });
  const place = make("div");
  const ending = make("bdi");
  const continueButton = button("Continue", continueOrStop);
  const undoButton = button("Undo", undo, "link", { disabled: true });
  const steps = [button("Sample one", () => write(1)), continueButton, undoButton];
  const questions = [
    button("Your words", () => toggleOwnWords(payload, ownWords, place)),
    button("By layer", showLayers),
    button("Save as SVG", saveBars),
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

  function continueOrStop() {
    if (isWriting()) activeRequest.stop();
    else write(sliders.values.max_new_tokens);
  }

  function undo() {
    if (!activeRequest) tab.undo();
  }

  /** Open the lens on the likeliest next token. */
  function showLayers() {
    if (prediction)
      tab.byLayer({ ...payload, appended: [...payload.appended, prediction.top_id] }, prediction.position);
  }

  function saveBars() {
    if (prediction) tab.save(notice, { bars: prediction.key, ...(sliders.areOn && sliders.values) });
  }

  function setState(state, message = "") {
    panel.dataset.state = state;
    continueButton.textContent = isWriting() ? "Stop" : "Continue";
    showMessage(notice, message, state === "failed");
  }

  function cancel() {
    activeRequest?.stop();
    activeRequest = null;
    if (isWriting()) setState("waiting");
  }

  /** Ask a question of the server. Only the latest one's views reach `receive`. */
  function start(question, sent, receive) {
    const request = {};
    activeRequest = request;
    request.stop = ask(question, { ...sent, sliders: sliders.values }, (view) => {
      if (activeRequest !== request) return;
      if (ENDED.includes(view.state)) activeRequest = null;
      receive(view);
    });
  }

  /**
   * Get and draw the bars after the text in the payload `next`. `onArrival` first gets that text as the model read it,
   * and may return false to drop the bars. A `remark` is shown in place of the usual hint.
   */
  function fetchBars(next, onArrival, remark) {
    const settings = JSON.stringify(sliders.values);
    setState("waiting", notice.textContent);
    start("next", { ...next, unit: tab.unit }, (view) => {
      if (view.state === "loading") setState("waiting", WAITING.loading);
      if (view.state === "done") {
        if (onArrival?.(view.text) === false) return draw();
        if (next !== payload) follow(next);
        prediction = view;
        chances = view.chances;
        chancesFor = settings;
        draw(remark);
        resample();
      } else if (ENDED.includes(view.state)) {
        setState("failed", view.message ?? "Stopped.");
        notice.append(
          " ",
          button("Try again", () => fetchBars(next, onArrival, remark), "link"),
        );
      }
    });
  }

  /** Make `next` the slot's payload, and forget what was known about the last one. */
  function follow(next) {
    payload = next;
    prediction = null;
    ownWords = { first: null, text: "" };
    fill(place, []);
  }

  /** Draw the bars and the hint, or a link that fetches the bars if they are not here. */
  function draw(remark) {
    const list = prediction?.[tab.unit];
    about.textContent = prediction ? `entropy ${formatBits(prediction.entropy, 1)}` : "";
    ending.textContent = prediction ? `${prediction.text.slice(-60).replaceAll("\n", "↵")} …` : "";
    about.title = "How unsure the model is here";
    bars.draw(list, tab.unit === "token" && sliders.areOn ? chances : null);
    const refusal = refusalOf(payload.model, "next");
    if (refusal) return setState("refused", refusal);
    const hint = list && (joinPresent(list.notes) || HINTS[tab.unit]);
    setState("ready", remark ?? hint);
    if (!list) fill(notice, button("Show the guesses", fetchGuesses, "link"));
  }

  /** Get the bars for the slot's own text, unless they are here or on their way. */
  function fetchGuesses() {
    if (payload && !activeRequest && !prediction?.[tab.unit] && !refusalOf(payload.model, "next")) fetchBars(payload);
  }

  /**
   * Get the bars' chances under the sliders' settings. The server has stored the logits, so the model does not run. One
   * request runs at a time, and another follows if the sliders have moved meanwhile.
   */
  async function resample() {
    if (!prediction || isFetching) return;
    const source = prediction;
    const settings = JSON.stringify(sliders.values);
    if (settings === chancesFor) return;
    isFetching = true;
    try {
      const response = await fetchStored(`${source.key}/sampling?${new URLSearchParams(sliders.values)}`);
      const answer = await response.json();
      if (source === prediction) {
        chances = answer.chances;
        chancesFor = settings;
      }
    } catch (error) {
      if (source !== prediction || activeRequest) return;
      setState("failed", error.message);
      return notice.append(
        " ",
        button("Try again", () => fetchBars(payload), "link"),
      );
    } finally {
      isFetching = false;
    }
    if (tab.unit === "token") bars.draw(prediction?.token, sliders.areOn ? chances : null);
    resample();
  }

  /** Tell whether tokens may be added now. If the text has changed, say so. */
  function mayStep() {
    if (activeRequest) return false;
    if (!tab.isCurrent()) showMessage(notice, "The text or a setting has changed; score it again first.", true);
    return tab.isCurrent();
  }

  /** Add a clicked guess's tokens to the text. */
  function pick({ ids }) {
    if (!mayStep()) return;
    if (ids.length) tab.append(ids);
    else showMessage(notice, "That token ends the text, so there is nothing to add.");
  }

  /** Sample up to `length` tokens, and add them to the text. */
  function write(length) {
    if (!mayStep()) return;
    if (length > 1) setState("writing", "Writing…");
    else setState("waiting", notice.textContent);
    let written = [];
    let sliceCount = 0;
    start("continue", { ...payload, length }, (view) => {
      const slices = view.slices ?? [];
      written = written.concat(slices.slice(sliceCount).flatMap(unpackTokens));
      sliceCount = Math.max(sliceCount, slices.length);
      tab.drawWritten(written);
      if (!ENDED.includes(view.state)) return;
      const remark = view.message ?? (view.has_ended ? THE_END : undefined);
      const ids = written.map(({ id }) => id);
      if (ids.length) tab.append(ids, remark);
      else if (view.message) setState("failed", view.message);
      else draw(remark);
    });
  }

  holdStill(panel, [bars.root, ...steps]);
  const node = make("span.slot", [], { role: "button", ariaLabel: "What comes next?" });
  return {
    span: { isSlot: true, node, panel, onShow: () => tab.isLive && fetchGuesses() },
    sliders,
    fetchBars,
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
      if (payload && !activeRequest) draw();
    },
  };
}
