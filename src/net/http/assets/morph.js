// Makes a part of the page like a newer copy of it, touching only what differs. So the focus, a
// selection and an open menu all survive.

/** @type {(node: Node) => string} */
const keyOf = (node) =>
  `${node.nodeName} ${node instanceof HTMLOptionElement ? node.value : node instanceof Element ? node.id : ""}`;

/**
 * @param {Node} old
 * @param {Node} fresh
 * @param {(parent: Element) => boolean} isHeld whether its children must stay in their places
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
  const spares = Map.groupBy([...old.childNodes], keyOf);
  const children = [...fresh.childNodes].map((child) => {
    const twin = spares.get(keyOf(child))?.shift();
    if (twin) morph(twin, child, isHeld);
    return twin ?? child;
  });
  const gone = [...spares.values()].flat();
  if (isHeld(old)) {
    for (const child of gone) if (child instanceof Element) child.classList.add("gone");
    // Newcomers go at the end, where they move nothing, while the page has room for them.
    const newcomers = children.filter((child) => child instanceof Element && child.parentNode !== old);
    old.append(...newcomers.slice(0, Math.max(0, room - old.childElementCount)));
    return;
  }
  for (const child of gone) child.remove();
  children.forEach((child, place) => old.childNodes[place] === child || old.insertBefore(child, old.childNodes[place] ?? null));
}

/**
 * Rows must not move under a pointer. A finger is not seen until it lands, so there they never do.
 * @param {Element} rows
 */
export const isAimedAt = (rows) => rows.matches(":hover") || matchMedia("(hover: none)").matches;
