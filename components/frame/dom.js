// Helpers for every widget.

/** Make an element. Strings among the children become text, never markup. */
export function make(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

export function button(label, onclick, className = "chip") {
  return make("button", { type: "button", className, onclick }, label);
}

/** Gives a function that finds an element inside `root` by its class. */
export function partsOf(root) {
  return (name) => root.querySelector(`.${name}`);
}

export function formatNumber(value, digits = 0) {
  if (value === null || value === undefined) return "–";
  return value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits }).replace("-", "−");
}

export function formatSigned(value, digits) {
  const size = formatNumber(Math.abs(value), digits);
  return Number(size) === 0 ? size : `${value < 0 ? "−" : "+"}${size}`;
}

export function plural(count, noun) {
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function showMessage(node, message, failed = false) {
  if (node.textContent !== message) node.textContent = message;
  node.classList.toggle("failed", failed);
}

/** One of Gradio's text or number boxes, by its `elem_id`. */
export function findBox(id) {
  return document.querySelector(`#${id} :is(textarea, input)`);
}

export function fillBox(id, value) {
  const box = findBox(id);
  if (box.type === "checkbox") {
    if (box.checked !== value) box.click();
    return;
  }
  box.value = value;
  box.dispatchEvent(new Event("input", { bubbles: true })); // so that Gradio knows of it
}

/** What the boxes `PREFIX-NAME` hold now, by name. */
export function readSettings(prefix, names) {
  const held = (box) => (box.type === "checkbox" ? box.checked : box.value);
  return Object.fromEntries(names.map((name) => [name, held(findBox(`${prefix}-${name}`))]));
}

export function fillSettings(prefix, values) {
  for (const [name, value] of Object.entries(values)) fillBox(`${prefix}-${name}`, value);
}

/** Gradio reloads the page after a lost connection. Returns what `collect` gave before a reload. */
export function keepOverReload(name, collect) {
  const key = `token-surprise ${name}`;
  try {
    const store = sessionStorage;
    addEventListener("pagehide", () => store.setItem(key, JSON.stringify(collect())));
    return JSON.parse(store.getItem(key));
  } catch {
    return null; // an embedded page may be denied storage
  }
}

/** Gradio builds the page piece by piece, so a widget may start before the boxes that it uses. */
export async function whenPresent(ids) {
  while (!ids.every(findBox) || !document.querySelector(".model-choice option"))
    await new Promise((resolve) => setTimeout(resolve, 30));
}

export function onEnter(node, action) {
  node.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    action();
  });
}

export function download(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
