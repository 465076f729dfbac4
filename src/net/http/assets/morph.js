// Updates part of the page to match a newer copy, changing only the nodes that differ. Unlike replacing the
// nodes, this preserves the focus, the text selection and any open menu.

/** @type {(node: Node) => string} */
const keyOf = (node) =>
  `${node.nodeName} ${node instanceof HTMLOptionElement ? node.value : node instanceof Element ? node.id : ""}`;

/**
 * Changes `old` to match `fresh`. Children are paired by tag name and id (for an option, its value). An
 * element that has the attribute `data-busy` is left unchanged.
 * @param {Node} old
 * @param {Node} fresh
 * @param {(parent: Element) => boolean} isHeld returns true if the element's children must not move. Children
 *   that `fresh` lacks then get the class `absent` instead of being removed.
 */
export function morph(old, fresh, isHeld) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-busy") || old.isEqualNode(fresh)) return;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);

  const room = fresh.childElementCount;
  const unmatched = Map.groupBy([...old.childNodes], keyOf);
  const children = [...fresh.childNodes].map((child) => {
    const existing = unmatched.get(keyOf(child))?.shift();
    if (existing) morph(existing, child, isHeld);
    return existing ?? child;
  });
  const gone = [...unmatched.values()].flat();
  if (isHeld(old)) {
    for (const child of gone) if (child instanceof Element) child.classList.add("absent");
    // Append new children at the end, so that no existing child moves. Stop when the parent has as many
    // children as the newer copy.
    const newcomers = children.filter((child) => child instanceof Element && child.parentNode !== old);
    old.append(...newcomers.slice(0, Math.max(0, room - old.childElementCount)));
    return;
  }
  for (const child of gone) child.remove();
  children.forEach((child, index) => old.childNodes[index] === child || old.insertBefore(child, old.childNodes[index] ?? null));
}

/**
 * Returns true if the user may be about to click one of the rows, in which case they must not move. A touch
 * screen cannot detect hovering, so there it always returns true.
 * @param {Element} rows
 */
export const mayBeClicked = (rows) => rows.matches(":hover") || matchMedia("(hover: none)").matches;
