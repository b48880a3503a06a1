// Prints the number and the shade that the page gives each span, for `test_same_numbers.py`.

import { readFileSync } from "node:fs";
import { shadeOf } from "../../components/heatmap/heatmap.js";
import { createSpanMaker, makeWordSpans, unpack, unpackTokens } from "../../components/heatmap/tokens.js";

const { scales, readings: scorings } = JSON.parse(readFileSync(0, "utf8"));
const shadesOf = (spans) =>
  scales.map((scale) => spans.map((span) => shadeOf(span.scored ? span[scale.key] : null, scale)));
const drawn = scorings.map((scoring) => {
  const tokens = createSpanMaker()(unpackTokens(scoring.tokens));
  return { token: shadesOf(tokens), word: shadesOf(makeWordSpans(unpack(scoring.words), tokens)) };
});
console.log(JSON.stringify(drawn));
