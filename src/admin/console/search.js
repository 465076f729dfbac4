// Keeps a screen's search in the URL's query string, so that the search survives a reload, works with the
// Back button and can be shared as a link.

import { element } from "./dom.js";
import { valuesOf } from "./forms.js";

/** @import { Values } from "./types.js" */

/** @type {(name: string) => string} */
export const urlParam = (name) => new URLSearchParams(location.search).get(name) ?? "";

/**
 * Returns the URL's query parameters that match the form's fields. Others are ignored, because some sites add
 * their own parameters to links.
 * @param {HTMLFormElement} form
 * @returns {Values}
 */
export const searched = (form) =>
  Object.fromEntries([...new URLSearchParams(location.search)].map(([name, value]) => [name, value.trim()]).filter(([name, value]) => value && form.elements.namedItem(name)));

/** @param {Values} values */
export function setUrlParams(values) {
  const query = new URLSearchParams(Object.entries(values).filter(([, value]) => value));
  const url = new URL(query.size ? `?${query}` : location.pathname, location.href);
  if (url.href !== location.href) history.pushState(null, "", url);
}

/**
 * @param {HTMLElement[]} fields
 * @param {() => void} onSearch
 */
export function searchForm(fields, onSearch, verb = "Search") {
  const form = element("form", { className: "search", role: "search", autocomplete: "off" }, ...fields, element("button", { className: "primary" }, verb));
  for (const control of form.elements) {
    const isField = control instanceof HTMLInputElement || control instanceof HTMLSelectElement;
    if (isField && urlParam(control.name)) control.value = urlParam(control.name);
  }
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    setUrlParams(valuesOf(form));
    onSearch();
  });
  form.addEventListener("change", ({ target }) => target instanceof HTMLSelectElement && form.requestSubmit());
  return form;
}
