// Builds form fields, reads their values, and shows errors beside them.

import { Refusal, you } from "./api.js";
import { element } from "./dom.js";
import { box } from "./parts.js";
import { sentence } from "./words.js";

/** @import { Values } from "./types.js" */

let fields = 0;

/** @type {(label: string, control: HTMLInputElement | HTMLSelectElement) => HTMLElement} */
function labelled(label, control) {
  control.id = `field-${++fields}`;
  const error = element("p", { id: `${control.id}-error`, className: "error", role: "alert", hidden: true });
  control.setAttribute("aria-describedby", error.id);
  return box(`field field-${control.name}`, element("label", { htmlFor: control.id }, label), control, error);
}

/**
 * Builds a text field. Values are trimmed, so a required field that has only spaces counts as empty.
 * @type {(label: string, name: string, properties?: Partial<HTMLInputElement>) => HTMLElement}
 */
export function input(label, name, properties = {}) {
  const notBlank = properties.required && !properties.type ? { pattern: ".*\\S.*" } : {};
  return labelled(label, element("input", { name, spellcheck: false, autocapitalize: "off", ...notBlank, ...properties }));
}

/** @type {(label: string, name: string, options: string[][], chosen?: string) => HTMLElement} */
export function menu(label, name, options, chosen) {
  const made = options.map(([value, text]) => element("option", { value, selected: value === chosen }, text));
  return labelled(label, element("select", { name }, ...made));
}

/** @type {(label: string, name: string, checked?: boolean) => HTMLElement} */
export const check = (label, name, checked = false) =>
  element("label", { className: "check" }, element("input", { type: "checkbox", name, value: "true", checked }), label);

/** @type {(label?: string, required?: boolean) => HTMLElement} */
export const reasonField = (label = "Reason, for the audit log", required = true) =>
  input(label, "reason", { required, maxLength: 500, spellcheck: true });

/**
 * Builds the field for choosing a game. If the token is restricted to some games, the field is a menu of
 * those games, because the admin must choose one of them. If there are several and `value` is not among them,
 * none is chosen, so that the admin cannot act in the wrong game by accident.
 */
export function gameField(label = "Game", value = "") {
  const own = you.identity?.games;
  if (!own) return suggestingGames(input(label, "game", { placeholder: "Every game" }));
  const prompt = own.length > 1 && !own.includes(value) ? [["", "Choose a game"]] : [];
  const field = menu(label, "game", [...prompt, ...own.map((game) => [game, game])], value);
  field.querySelector("select")?.toggleAttribute("required", true);
  return field;
}

/** @param {HTMLElement} field */
export function suggestingGames(field) {
  field.querySelector("input")?.setAttribute("list", "games");
  return field;
}

/** @type {(form: HTMLFormElement) => Values} */
export const valuesOf = (form) =>
  Object.fromEntries([...new FormData(form)].flatMap(([name, value]) => (typeof value === "string" && value.trim() ? [[name, value.trim()]] : [])));

/** @param {HTMLFormElement} form */
export function clearErrors(form) {
  for (const control of form.querySelectorAll("[aria-invalid]")) control.removeAttribute("aria-invalid");
  for (const error of form.querySelectorAll(".error")) error.toggleAttribute("hidden", true);
}

/**
 * Shows an error from the tracker beside the field that its message names, or else beside `otherwise`.
 * @param {HTMLFormElement} form
 * @param {unknown} error
 * @param {string} [otherwise] the name of a field
 * @returns {boolean} whether the error was shown beside a field
 */
export function showError(form, error, otherwise = "") {
  if (!(error instanceof Refusal)) return false;
  const [, name = "", rest = error.message] = /^(\w+): (.*)/s.exec(error.message) ?? [];
  const control = form.elements.namedItem(name) ?? form.elements.namedItem(otherwise);
  const errorText = control instanceof HTMLElement && document.getElementById(`${control.id}-error`);
  if (!errorText) return false;
  // Set the text only if it has changed, because a screen reader would announce it again.
  if (errorText.textContent !== sentence(rest)) errorText.textContent = sentence(rest);
  errorText.hidden = false;
  control.ariaInvalid = "true";
  return true;
}
