// Finding Gradio's tabs, and handing a link or a text to one of them.

const OPEN_EVENT = "token-surprise open";

/** Return the name of the tab that is shown. */
export const shownTab = () =>
  document.querySelector('button[role="tab"].selected, .overflow-dropdown .selected')?.textContent.trim();

/** Find a tab's button by its name. On a narrow page, Gradio moves tabs into a menu. */
export function findTab(name) {
  const tabs = document.querySelectorAll('button[role="tab"], .overflow-dropdown button');
  return [...tabs].find((tab) => tab.textContent.trim() === name);
}

/** Show a tab, and hand it a link, a chat's reply or a hosted reply. */
export function openInTab(name, content) {
  findTab(name).click();
  window.tokenSurpriseOpening = { name, content };
  document.dispatchEvent(new Event(OPEN_EVENT));
}

/** Call `open` with what `openInTab` hands to a tab. A tab may be built late, so the content waits for it. */
export function whenOpenedWith(name, open) {
  const take = () => {
    const opening = window.tokenSurpriseOpening;
    if (opening?.name !== name) return;
    window.tokenSurpriseOpening = null;
    open(opening.content);
  };
  document.addEventListener(OPEN_EVENT, take);
  take();
}
