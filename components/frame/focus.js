// When the focused control is removed, hidden or disabled, the keyboard's focus moves to a control near it.

const CONTROLS = 'button, [tabindex="0"]';
const isUsable = (node) => !node.disabled && node.checkVisibility({ visibilityProperty: true });
const nameOf = (node) => node.ariaLabel ?? node.textContent;

export function keepFocus() {
  let focused = null;
  let ancestors = [];

  /** If the focused control has gone, focus one of the same name, or else the nearest one. */
  function moveIfLost() {
    if (!focused || isUsable(focused)) return;
    const hasMovedElsewhere = ![focused, document.body].includes(document.activeElement);
    if (hasMovedElsewhere) return;
    for (const area of ancestors.filter(isUsable)) {
      const controls = [...area.querySelectorAll(CONTROLS)].filter(isUsable);
      const namesake = controls.findLast((control) => nameOf(control) === nameOf(focused));
      const next = namesake ?? (area.matches(CONTROLS) ? area : controls[0]);
      if (next) return next.focus({ preventScroll: true });
    }
    focused = null;
  }

  document.addEventListener("focusin", ({ target }) => {
    focused = target;
    ancestors = [];
    for (let area = target.parentElement; area?.closest(".widget"); area = area.parentElement) ancestors.push(area);
  });
  document.addEventListener("pointerdown", ({ target }) => {
    if (!focused?.contains(target)) focused = null;
  });
  const changes = { subtree: true, childList: true, attributeFilter: ["disabled", "hidden"] };
  new MutationObserver(moveIfLost).observe(document.body, changes);
}
