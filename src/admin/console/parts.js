// Helpers that build the small DOM elements which all screens use.

import { element } from "./dom.js";
import { moment } from "./words.js";

/** @import { Content, Values } from "./types.js" */

/** @type {(contents: Content | Content[]) => (Node | string)[]} */
export const present = (contents) => [contents].flat().flatMap((content) => (content ? [content] : []));

/** @type {(className: string, ...contents: Content[]) => HTMLElement} */
export const box = (className, ...contents) => element("div", { className }, ...present(contents));

/**
 * Wraps untrusted text in `<bdi>`, so that right-to-left characters in it cannot reorder the text around it.
 * @type {(text: string) => HTMLElement}
 */
export const bidiIsolated = (text) => element("bdi", {}, text);

/** @type {(text: string, kind?: string) => HTMLElement} */
export const tag = (text, kind = "") => element("span", { className: `tag ${kind}` }, bidiIsolated(text));

/** @type {(dateTime: string) => HTMLElement} */
export const time = (dateTime) => element("time", { dateTime }, moment(dateTime));

/** @type {(screen: string, values: Values, ...contents: Content[]) => HTMLElement} */
export const link = (screen, values, ...contents) =>
  element("a", { href: `/admin/${screen}?${new URLSearchParams(values)}` }, ...present(contents));

/**
 * @param {string} text
 * @param {() => unknown} act
 * @param {string} [object] what the button acts on, which is added to its label for screen readers
 */
export function button(text, act, object) {
  const ariaLabel = object ? `${text.replace("…", "")} ${object}` : null;
  const made = element("button", { type: "button", ariaLabel }, text);
  made.addEventListener("click", () => made.ariaDisabled === "true" || act());
  return made;
}

/**
 * Enables or disables a button. It sets `aria-disabled`, because a `disabled` button loses keyboard focus.
 * @type {(button: HTMLElement, isOn: boolean) => void}
 */
export const enable = (button, isOn) => button.setAttribute("aria-disabled", String(!isOn));

/** @type {(title: string, ...contents: Content[]) => HTMLElement} */
export const panel = (title, ...contents) =>
  element("section", { className: "panel" }, box("bar", element("h2", {}, title)), ...present(contents));

/**
 * Builds a definition list.
 * @param {Record<string, Content>} all the values by title; empty values are omitted
 */
export function facts(all) {
  const shown = Object.entries(all).flatMap(([title, value]) =>
    value ? [box("", element("dt", {}, title), element("dd", {}, value))] : [],
  );
  return element("dl", { className: "facts" }, ...shown);
}

/** @type {(name: string, text: string) => void} */
export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text]));
  element("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
