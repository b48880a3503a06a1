// Prints the number and the shade that the page gives each span, for `test_same_numbers.py`.

import { readFileSync } from "node:fs";
import { shadeOf } from "../../components/reading/heatmap.js";
import { createSpanMaker, makeWordSpans, unpack, unpackTokens } from "../../components/reading/tokens.js";

const { scales, readings } = JSON.parse(readFileSync(0, "utf8"));
const shadesOf = (spans) =>
  scales.map((scale) => spans.map((span) => shadeOf(span.scored ? span[scale.key] : null, scale)));
const drawn = readings.map((reading) => {
  const tokens = createSpanMaker()(unpackTokens(reading.tokens));
  return { token: shadesOf(tokens), word: shadesOf(makeWordSpans(unpack(reading.words), tokens)) };
});
console.log(JSON.stringify(drawn));
