// Reads the data that an exported HTML file holds, and fits the file to its theme and its frame.

const readAll = (name) => [...document.querySelectorAll(`script.${name}`)].map((node) => JSON.parse(node.textContent));

/** Make a notebook's iframe grow with its content, and remove the static heatmaps that stand in for it. */
function fitFrame() {
  frameElement.previousElementSibling?.remove();
  const fit = () => {
    frameElement.style.height = `${document.body.scrollHeight}px`;
  };
  fit();
  new ResizeObserver(fit).observe(document.body);
}

/** Return the data in an exported file, after setting its theme and fitting any iframe around it. */
export function readExport() {
  document.body.classList.toggle("dark", matchMedia("(prefers-color-scheme: dark)").matches);
  const [about] = readAll("about");
  if (about.is_embedded && frameElement) fitFrame();
  return { about, results: readAll("result"), suites: readAll("suite") };
}
