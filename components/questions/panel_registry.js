// The panels under the heatmap. Each is made with `replace`, which changes the text and scores it
// again, and `point`, which shows a place in the heatmap.

export { createWording } from "../questions/wording.js";
