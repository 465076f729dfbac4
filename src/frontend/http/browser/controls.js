// Applies the page's filters, sort orders and page links without a reload, so that the focus stays where it is.

import { refresh } from "./live.js";

const TYPING_MS = 250;

let typing = 0;

/**
 * @param {URL} url
 * @param {string} control the control that was used, if consecutive uses of it should share one history entry
 */
function setUrl(url, control) {
  if (url.href === location.href) return;
  history[control && history.state?.control === control ? "replaceState" : "pushState"]({ control }, "", url);
}

/**
 * @param {HTMLFormElement} form
 * @param {string} control
 */
function apply(form, control) {
  const pairs = [...new FormData(form)].map(([name, value]) => [name, String(value)]);
  const parameters = new URLSearchParams(pairs.filter(([name, value]) => value && `${name}=${value}` !== "sort=players"));
  setUrl(new URL(parameters.size ? `?${parameters}` : location.pathname, location.href), control);
  refresh({ reorder: true });
}

/** @param {Event} event */
export function onInput({ target }) {
  if (!(target instanceof HTMLInputElement || target instanceof HTMLSelectElement) || !target.form) return;
  clearTimeout(typing);
  // Each keystroke in the search box, and each arrow key in a menu, is an input of its own.
  if (target.type === "search") typing = setTimeout(apply, TYPING_MS, target.form, target.name);
  else apply(target.form, target.type === "checkbox" ? "" : target.name);
}

/** @param {SubmitEvent} event */
export function onSubmit(event) {
  event.preventDefault();
  clearTimeout(typing);
  apply(/** @type {HTMLFormElement} */ (event.target), "");
}

/**
 * Follows a link to another view of the same list. A click with a modifier key is left to the browser.
 * @param {MouseEvent} event
 */
export function onLinkClick(event) {
  const link = event.target instanceof Element ? event.target.closest("a[href^='?']") : null;
  if (!(link instanceof HTMLAnchorElement) || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  clearTimeout(typing);
  setUrl(new URL(link.href), "");
  refresh({ reorder: true, resetForm: true, scroll: link.matches("#pages a") });
}

export function onHistoryMove() {
  clearTimeout(typing);
  refresh({ reorder: true, resetForm: true });
}
