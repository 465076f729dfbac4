// A screen's search, which lives in its address, so that it can be reloaded, gone back to and shared.

import { element } from "./dom.js";
import { valuesOf } from "./forms.js";

/** @import { Values } from "./types.js" */

/** @type {(name: string) => string} */
export const inAddress = (name) => new URLSearchParams(location.search).get(name) ?? "";

/**
 * What the address holds for the form's fields. Sites add other parameters to links.
 * @param {HTMLFormElement} form
 * @returns {Values}
 */
export const searched = (form) =>
  Object.fromEntries([...new URLSearchParams(location.search)].filter(([name, value]) => value && form.elements.namedItem(name)));

/** @param {Values} values */
export function putInAddress(values) {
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
    if (isField && inAddress(control.name)) control.value = inAddress(control.name);
  }
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    putInAddress(valuesOf(form));
    onSearch();
  });
  form.addEventListener("change", ({ target }) => target instanceof HTMLSelectElement && form.requestSubmit());
  return form;
}
