// Helpers for every widget.

/** Make an element, such as "p.help". Strings among the children become text, never markup. */
export function make(name, children = [], properties = {}) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  return Object.assign(fill(node, children), properties);
}

/** Replace a node's children with one child, or a list that may be nested. Null, false and "" are left out. */
export function fill(node, children) {
  const all = [children].flat(Infinity);
  node.replaceChildren(...all.filter((child) => child || child === 0));
  return node;
}

export function button(label, onclick, className = "chip", properties = {}) {
  return make("button", label, { type: "button", className, onclick, ...properties });
}

export const help = (text) => make("p.help", text);

/** Return a function that finds an element inside `root` by its class. */
export function partsOf(root) {
  return (name) => root.querySelector(`.${name}`);
}

/** Put a status message in a node, marked as a failure if it is one. */
export function showMessage(node, message, failed = false) {
  if (node.textContent !== message) node.textContent = message;
  node.classList.toggle("failed", failed);
}

/** Call `action` on Enter, but not on Shift+Enter or while a character is being composed. */
export function onEnter(node, action) {
  node.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    action();
  });
}

/** Have the browser save `content` as a file. */
export function download(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  make("a", [], { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Add a radio button for each of `labels`. `onChoose` gets the key of the one that is clicked. */
export function drawRadios(root, labels, chosen, onChoose) {
  const name = `radios-${Math.random()}`;
  for (const [key, label] of Object.entries(labels)) {
    const state = { type: "radio", name, value: key, checked: key === chosen, onchange: () => onChoose(key) };
    root.append(make("label.chip", [make("input", [], state), label]));
  }
}
