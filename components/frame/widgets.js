// Every widget's script, by the name that `widgets.py` gives it. They load together, so that a tab
// works as soon as it is shown.

export { mount as chat } from "../chat/chat.js";
export { mount as presets } from "../chat/presets.js";
export { mount as compare } from "../compare/compare.js";
export { mount as files } from "../files/files.js";
export { mount as asking } from "../questions/asking.js";
export { mount as why } from "../questions/why.js";
export { mount as surprise } from "../surprise/surprise.js";
export { mount as box } from "./box.js";
export { mount as choice } from "./choice.js";
export { mount as fold } from "./fold.js";
export { mount as masthead } from "./masthead.js";
