// What every exported HTML file does first.

const readAll = (name) => [...document.querySelectorAll(`script.${name}`)].map((node) => JSON.parse(node.textContent));

/** In a notebook, the frame grows with what it holds, and replaces the still heatmaps before it. */
function fitFrame() {
  frameElement.previousElementSibling?.remove();
  const fit = () => {
    frameElement.style.height = `${document.body.scrollHeight}px`;
  };
  fit();
  new ResizeObserver(fit).observe(document.body);
}

export function readExport() {
  document.body.classList.toggle("dark", matchMedia("(prefers-color-scheme: dark)").matches);
  const [about] = readAll("about");
  if (about.is_embedded && frameElement) fitFrame();
  return { about, results: readAll("result"), suites: readAll("suite") };
}
