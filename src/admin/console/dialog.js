// The modal dialog in which the admin confirms a change. Its title names what the change acts on.

import { isAbandoned } from "./api.js";
import { byId, element } from "./dom.js";
import { clearErrors, showError, valuesOf } from "./forms.js";
import { failureOfChange, showFailure } from "./notices.js";
import { box, button, enable, present } from "./parts.js";

/** @import { Content, Values } from "./types.js" */

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

export class Dialog {
  form = element("form", { autocomplete: "off", noValidate: true });
  #title;
  #status = element("p", { id: "verdict", role: "status" });
  #cancel = button("Cancel", () => this.#element.close());
  #element = element("dialog", { className: "panel" }, this.form);
  #isApplying = false;

  /**
   * @param {string} title
   * @param {Content[]} contents
   * @param {HTMLElement[]} buttons
   */
  constructor(title, contents, buttons) {
    this.#title = title;
    const heading = element("h2", { id: "dialog-title" }, title);
    this.form.append(box("stack padded", heading, ...present(contents)), box("foot", this.#status, box("bar", ...buttons, this.#cancel)));
    this.form.addEventListener("submit", (event) => event.preventDefault());
    this.#element.setAttribute("aria-labelledby", heading.id);
    this.#ignoreRestOfClick();
    this.#element.addEventListener("close", () => {
      this.#element.remove();
      if (document.activeElement === document.body) byId("title", HTMLElement).focus({ preventScroll: true });
    });
    document.body.append(this.#element);
    this.#element.showModal();
  }

  /**
   * Ignores the second click if the admin double-clicked the button that opened the dialog. That click could
   * otherwise press one of the dialog's own buttons.
   */
  #ignoreRestOfClick() {
    // Firefox reports the second click as a single click on the backdrop, which would move the focus out of
    // the form.
    this.#element.addEventListener("mousedown", (event) => event.target === this.#element && event.preventDefault());
    const used = new AbortController();
    const options = { capture: true, signal: used.signal };
    this.#element.addEventListener("keydown", () => used.abort(), options);
    for (const kind of /** @type {const} */ (["mousedown", "click"])) {
      this.#element.addEventListener(kind, (event) => {
        if (event.detail < 2) return used.abort();
        event.preventDefault();
        event.stopPropagation();
      }, options);
    }
  }

  get isApplying() {
    return this.#isApplying;
  }

  /** @param {() => void} listener */
  onClose(listener) {
    this.#element.addEventListener("close", listener);
  }

  /** @type {(text: string, isBad?: boolean) => void} */
  say(text, isBad = false) {
    Object.assign(this.#status, { textContent: text, className: isBad ? "bad" : "" });
  }

  /**
   * Sends the change. The request cannot be cancelled, so the form is disabled and Cancel becomes Close. The
   * result is reported even if the admin closes the dialog first.
   * @param {HTMLElement} pressed
   * @param {(values: Values) => Promise<void>} change
   * @returns {Promise<unknown>} the error, if the change failed and the dialog is still open
   */
  async apply(pressed, change) {
    if (this.#isApplying || !this.form.reportValidity()) return;
    clearErrors(this.form);
    const changing = change(valuesOf(this.form));
    this.#setApplying(pressed, true);
    this.say("Applying… Closing this does not stop it.");
    try {
      await changing;
      this.#element.close();
    } catch (error) {
      if (isAbandoned(error)) return;
      this.#setApplying(pressed, false);
      if (!this.#element.open) return showFailure(`${this.#title}: ${failureOfChange(error)}`);
      this.say(showError(this.form, error) ? "" : failureOfChange(error), true);
      return error;
    }
  }

  /** @type {(pressed: HTMLElement, isApplying: boolean) => void} */
  #setApplying(pressed, isApplying) {
    this.#isApplying = isApplying;
    enable(pressed, !isApplying);
    this.#cancel.textContent = isApplying ? "Close" : "Cancel";
    pressed.focus();
    for (const control of this.form.querySelectorAll("input, select")) control.toggleAttribute("disabled", isApplying);
  }
}

/**
 * Opens a dialog that asks the admin to confirm a change which has no preview.
 * @param {string} title
 * @param {Content[]} contents
 * @param {string} verb
 * @param {(values: Values, form: HTMLFormElement) => Promise<void>} change
 */
export function confirm(title, contents, verb, change) {
  const submit = element("button", { className: "primary" }, verb);
  const dialog = new Dialog(title, contents, [submit]);
  dialog.form.addEventListener("submit", () => dialog.apply(submit, (values) => change(values, dialog.form)));
}
