// What every exported HTML file does first.

const readAll = (name) => [...document.querySelectorAll(`script.${name}`)].map((node) => JSON.parse(node.textContent));

export function readExport() {
  document.body.classList.toggle("dark", matchMedia("(prefers-color-scheme: dark)").matches);
  return { about: readAll("about")[0], results: readAll("result"), suites: readAll("suite") };
}
