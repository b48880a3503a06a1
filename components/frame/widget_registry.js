// Every widget's `mount`, by the script's path as `widgets.widget` takes it. They load together, so that a tab
// works as soon as it is shown.

import { mount as chat } from "../chat/chat.js";
import { mount as presets } from "../chat/presets.js";
import { mount as compare } from "../compare/compare.js";
import { mount as files } from "../files/files.js";
import { mount as dropdown } from "../frame/dropdown.js";
import { mount as fold } from "../frame/fold.js";
import { mount as masthead } from "../frame/masthead.js";
import { mount as textBox } from "../frame/text_box.js";
import { mount as channel } from "../questions/channel.js";
import { mount as why } from "../questions/why.js";
import { mount as surprise } from "../surprise/surprise.js";

export const WIDGETS = {
  "chat/chat.js": chat,
  "chat/presets.js": presets,
  "compare/compare.js": compare,
  "files/files.js": files,
  "frame/dropdown.js": dropdown,
  "frame/fold.js": fold,
  "frame/masthead.js": masthead,
  "frame/text_box.js": textBox,
  "questions/channel.js": channel,
  "questions/why.js": why,
  "surprise/surprise.js": surprise,
};
