// Shows the reply to an admin API request, and refreshes it by polling no more often than the tracker's
// `Muster-Poll-After` header allows.

import { Refusal, ask, isAbandoned } from "./api.js";
import { element } from "./dom.js";
import { clearErrors, showError } from "./forms.js";
import { box, button } from "./parts.js";
import { update } from "./table.js";
import { clock, sentence } from "./words.js";

/** @import { Content, Values } from "./types.js" */

const TIMEOUT_MS = 30_000;

/**
 * @typedef {object} Source
 * @property {HTMLFormElement} form the form that supplies the request's values and shows its errors
 * @property {() => {path: string, parameters: Values} | undefined} request
 * @property {(answer: any) => Content[]} render called with `undefined` if there is no reply to show
 */

export class PolledView {
  body = box("feed");
  #age = element("span", { className: "quiet age" });
  #refresh = Object.assign(button("Refresh", () => this.load(true)), { className: "refresh" });
  controls = box("bar", this.#age, this.#refresh);

  #source;
  /** @type {AbortController | undefined} */
  #request;
  #dueAt = 0;
  /**
   * True from when the admin asks for a load until its result is shown. The rows on screen are then outdated.
   */
  #isOutdated = false;

  /** @param {Source} source */
  constructor(source) {
    this.#source = source;
  }

  poll() {
    const isDue = !this.#request && performance.now() >= this.#dueAt;
    if (isDue && !document.querySelector("dialog[open]")) this.load(false);
  }

  stop() {
    this.#request?.abort();
    this.#request = undefined;
  }

  /** @param {boolean} isAsked true if the admin asked for this load, and false for a periodic refresh */
  async load(isAsked) {
    this.stop();
    this.#isOutdated ||= isAsked;
    const wanted = this.#source.request();
    this.controls.hidden = !wanted;
    if (!wanted) return this.#show(undefined);
    const own = (this.#request = new AbortController());
    this.body.ariaBusy = String(this.#isOutdated);
    if (isAsked) this.#age.textContent = "Loading…";
    try {
      const signal = AbortSignal.any([own.signal, AbortSignal.timeout(TIMEOUT_MS)]);
      const { answer, headers } = await ask("GET", wanted.path, { parameters: wanted.parameters, signal });
      own.signal.throwIfAborted();
      this.#dueAt = performance.now() + 1000 * Number(headers.get("Muster-Poll-After"));
      clearErrors(this.#source.form);
      this.#show(answer);
      this.#age.textContent = `As of ${clock(new Date())}`;
    } catch (error) {
      if (!isAbandoned(error)) this.#fail(error);
    } finally {
      if (this.#request === own) this.#request = undefined;
    }
  }

  /** @param {unknown} answer */
  #show(answer) {
    const isHeld = update(this.body, box("feed", ...this.#source.render(answer)), this.#isOutdated || !answer);
    this.#isOutdated = false;
    this.#refresh.textContent = isHeld ? "Show changes" : "Refresh";
    this.#refresh.classList.toggle("primary", isHeld);
  }

  /** @param {unknown} error */
  #fail(error) {
    const { form } = this.#source;
    const controls = form.querySelectorAll("input");
    if (this.#isOutdated) clearErrors(form);
    const isPlaced = showError(form, error, controls.length === 1 ? controls[0].name : "");
    this.#age.textContent = isPlaced ? "" : sentence(error);
    // Clear the rows, so that the results of an earlier search are not mistaken for this one's.
    if (error instanceof Refusal || this.#isOutdated) this.#show(undefined);
  }
}
