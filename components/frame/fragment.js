// A link's fragment, such as "#tab=surprise&text=Hi", and its fields. docs/page.md describes the format.

export const TABS = { chat: "Chat", surprise: "Token surprise", compare: "Compare" };
export const LONGEST_LINK = 32_000; // characters

/** Brackets and a last full stop would end the link early in Markdown or in a mail. */
function encode(value) {
  const escaped = (sign) => `%${sign.charCodeAt(0).toString(16).toUpperCase()}`;
  return encodeURIComponent(`${value}`.toWellFormed()).replace(/[!'()*]|\.$/g, escaped);
}

/** Fields that are null or undefined are left out. */
export function writeFragment(fields) {
  const given = Object.entries(fields).filter(([, value]) => value !== null && value !== undefined);
  const fragment = `#${given.map(([name, value]) => `${name}=${encode(value)}`).join("&")}`;
  if (fragment.length > LONGEST_LINK) throw new Error("it would be too long; shorten the text, or export the result");
  return fragment;
}

/** Gives null if the fragment is no link of ours. Throws an error that says why, if it cannot be opened. */
export function readFragment(fragment) {
  if (!fragment.includes("=")) return null;
  if (fragment.length > LONGEST_LINK)
    throw new Error(`it has more than ${LONGEST_LINK.toLocaleString("en")} characters`);
  const fields = Object.fromEntries(fragment.slice(1).split("&").filter(Boolean).map(readField));
  if (!Object.hasOwn(TABS, fields.tab)) throw new Error(`its tab must be one of ${Object.keys(TABS).join(", ")}`);
  return fields;
}

function readField(written) {
  const [name, ...value] = written.split("=");
  try {
    return [name, decodeURIComponent(value.join("=").replaceAll("+", " "))];
  } catch {
    throw new Error("it is damaged, or was cut short");
  }
}

/** Read a field that holds JSON, and must pass a test. */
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
  Array.isArray(value) && value.every((each) => [each.role, each.content].every((part) => typeof part === "string"));
