// When the control that has the focus goes, the focus stays as near to it as it can.

const CONTROLS = 'button, [tabindex="0"]';
const isUsable = (node) => !node.disabled && node.checkVisibility({ visibilityProperty: true });
const nameOf = (node) => node.ariaLabel ?? node.textContent;

export function keepFocus() {
  let [focused, around] = [null, []];

  function check() {
    if (!focused || isUsable(focused) || ![focused, document.body].includes(document.activeElement)) return;
    for (const area of around.filter(isUsable)) {
      const controls = [...area.querySelectorAll(CONTROLS)].filter(isUsable);
      const twin = controls.findLast((each) => nameOf(each) === nameOf(focused));
      const next = twin ?? (area.matches(CONTROLS) ? area : controls[0]);
      if (next) return next.focus({ preventScroll: true });
    }
    focused = null;
  }

  document.addEventListener("focusin", ({ target }) => {
    [focused, around] = [target, []];
    for (let area = target.parentElement; area?.closest(".widget"); area = area.parentElement) around.push(area);
  });
  document.addEventListener("pointerdown", ({ target }) => {
    if (!focused?.contains(target)) focused = null;
  });
  const changes = { subtree: true, childList: true, attributeFilter: ["disabled", "hidden"] };
  new MutationObserver(check).observe(document.body, changes);
}
