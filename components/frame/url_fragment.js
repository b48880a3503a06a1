// A link's fragment, such as "#tab=surprise&text=Hi", and its fields. docs/page.md describes the format.

export const TABS = { chat: "Chat", surprise: "Token surprise", compare: "Compare" };
export const LONGEST_LINK = 32_000; // characters

/** Escape a value. Brackets and a last full stop are escaped too, as they would end a link in Markdown or a mail. */
function encode(value) {
  const escaped = (sign) => `%${sign.charCodeAt(0).toString(16).toUpperCase()}`;
  return encodeURIComponent(`${value}`.toWellFormed()).replace(/[!'()*]|\.$/g, escaped);
}

/** Write fields as a fragment, leaving out those that are null or undefined. */
export function writeFragment(fields) {
  const present = Object.entries(fields).filter(([, value]) => value !== null && value !== undefined);
  const fragment = `#${present.map(([name, value]) => `${name}=${encode(value)}`).join("&")}`;
  if (fragment.length > LONGEST_LINK) throw new Error("it would be too long; shorten the text, or export the result");
  return fragment;
}

/** Return a fragment's fields, or null if it is no link of ours. Throw an error that says why, if it is damaged. */
export function readFragment(fragment) {
  if (!fragment.includes("=")) return null;
  if (fragment.length > LONGEST_LINK)
    throw new Error(`it has more than ${LONGEST_LINK.toLocaleString("en")} characters`);
  const fields = Object.fromEntries(fragment.slice(1).split("&").filter(Boolean).map(readField));
  if (!Object.hasOwn(TABS, fields.tab)) throw new Error(`its tab must be one of ${Object.keys(TABS).join(", ")}`);
  return fields;
}

function readField(field) {
  const [name, ...value] = field.split("=");
  try {
    return [name, decodeURIComponent(value.join("=").replaceAll("+", " "))];
  } catch {
    throw new Error("it is damaged, or was cut short");
  }
}

/** Parse a link's field as JSON. Return null if it is missing, and throw an error unless it parses and `isValid`. */
export function readJson(fields, name, isValid) {
  if (!(name in fields)) return null;
  try {
    const value = JSON.parse(fields[name]);
    if (isValid(value)) return value;
  } catch {
    // It is refused below, like any other that does not pass.
  }
  throw new Error(`its ${name} is damaged`);
}

export const areIds = (value) => Array.isArray(value) && value.every(Number.isInteger);
export const areMessages = (value) =>
  Array.isArray(value) &&
  value.every((message) => [message.role, message.content].every((part) => typeof part === "string"));
