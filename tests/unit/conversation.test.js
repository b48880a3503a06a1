import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { childrenOf, messagesBefore, newestLeaf, pathTo } from "../../components/chat/conversation.js";
import { fromFile, toFile } from "../../components/chat/file_format.js";

function turn(parent, question, reply, more = {}) {
  const numbers = { rank: 1, surprisal: 0.5, mass_above: 0, entropy: 1, sampled: null };
  const alternatives = [{ id: 2, text: "x", logprob: -3, sampled: null, is_whole: true }];
  const tokens = [{ id: 1, text: reply, ...numbers, alternatives }];
  return {
    parent,
    question,
    tokens,
    system: "",
    model: "m",
    prompt: "",
    state: "done",
    dropped: 0,
    rate: null,
    ...more,
  };
}

// Turns 1 and 2 are versions of the second turn, and turn 3 goes on from the older one.
const turns = [turn(null, "a", "A"), turn(0, "b", "B"), turn(0, "b", "B2"), turn(1, "c", "C", { system: "Be brief." })];
const conversation = { format: 1, settings: {}, turns, shown: 3 };
const contents = (tree, index) => messagesBefore(tree, index).map(({ content }) => content);

test("a path runs from the first turn, past other versions", () => {
  assert.deepEqual(pathTo(conversation, 3), [0, 1, 3]);
  assert.deepEqual(pathTo(conversation, null), []);
});

test("turns with one parent are versions, oldest first", () => {
  assert.deepEqual(childrenOf(conversation, 0), [1, 2]);
  assert.deepEqual(childrenOf(conversation, null), [0]);
});

test("showing a version shows the newest branch through it", () => {
  assert.deepEqual(
    [0, 1, 2].map((index) => newestLeaf(conversation, index)),
    [2, 3, 2],
  );
});

test("a reply answers its own branch, under its own system prompt", () => {
  assert.deepEqual(contents(conversation, 2), ["a", "A", "b"]);
  assert.deepEqual(contents(conversation, 3), ["Be brief.", "a", "A", "b", "B", "c"]);
});

test("messages that did not fit are left out, but not the system prompt", () => {
  const shortened = { turns: [...turns.slice(0, 3), { ...turns[3], dropped: 2 }] };
  assert.deepEqual(contents(shortened, 3), ["Be brief.", "b", "B", "c"]);
});

test("a file holds the whole tree, but no markup", () => {
  const drawn = { ...conversation, turns: turns.map((original) => ({ ...original, html: "<p>" })) };
  assert.deepEqual(fromFile(toFile(drawn)), conversation);
});

test("a file holds a token as the documented row", () => {
  const [row] = JSON.parse(toFile(conversation)).turns[0].tokens;
  assert.deepEqual(row, [1, "A", 1, 0.5, 0, 1, null, [[2, "x", -3, null, true]]]);
});

test("a turn cannot come from a later one", () => {
  const looping = { ...conversation, turns: [turns[0], turn(1, "b", "B")], shown: 1 };
  assert.throws(() => fromFile(toFile(looping)), /turn 2 is damaged/);
});

test("a file of the first format opens whole", () => {
  const text = readFileSync(new URL("../browser/conversation-format-1.json", import.meta.url), "utf8");
  assert.deepEqual(JSON.parse(toFile(fromFile(text))), JSON.parse(text));
});
