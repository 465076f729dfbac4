// Fetches the history that a page names, and shows it with buttons that choose the range. `plot.js` draws it.

import { element } from "./dom.js";
import { Plot, percentage } from "./plot.js";

/** @import { History } from "./plot.js" */

const HOUR_MS = 3_600_000;
/** Each range's name in the API, its button, and its length in hours. */
const RANGES = /** @type {const} */ ([["1h", "Hour", 1], ["24h", "Day", 24], ["7d", "Week", 168], ["30d", "Month", 720], ["1y", "Year", 8760]]);
/** The chart is fetched again after the time of one point, within these bounds. */
const [SHORTEST_REFRESH_MS, LONGEST_REFRESH_MS] = [2000, 30_000];

class Chart {
  #url;
  /** @type {(typeof RANGES)[number]} */
  #range = RANGES[1];
  #summary = element("p", { className: "quiet summary", role: "status" }, "Loading…");
  #plot = new Plot();
  #buttons = RANGES.map((range) => element("button", { type: "button", onclick: () => this.#choose(range) }, range[1]));
  /** @type {AbortController | undefined} */
  #request;
  #dueAt = 0;

  /** @param {HTMLElement} section */
  constructor(section) {
    this.#url = section.dataset.history;
    const ranges = element("div", { className: "ranges", role: "group", ariaLabel: "Range" }, ...this.#buttons);
    section.append(element("div", { className: "bar" }, element("h2", {}, "Players"), this.#summary, ranges), this.#plot.element);
    this.#choose(this.#range);
  }

  /** @param {(typeof RANGES)[number]} range */
  #choose(range) {
    this.#range = range;
    this.#buttons.forEach((button, index) => (button.ariaPressed = String(RANGES[index] === range)));
    this.#load(true);
  }

  refreshIfDue() {
    if (!this.#request && Date.now() >= this.#dueAt) this.#load(false);
  }

  /** @param {boolean} isNewRange whether the points on screen belong to another range than the chosen one */
  async #load(isNewRange) {
    this.#request?.abort();
    const own = (this.#request = new AbortController());
    const [name, , hours] = this.#range;
    try {
      const reply = await fetch(`${this.#url}?range=${name}`, { signal: AbortSignal.any([own.signal, AbortSignal.timeout(10_000)]) });
      if (!reply.ok) throw new Error(reply.statusText);
      /** @type {History} */
      const history = await reply.json();
      this.#plot.show(history, hours * HOUR_MS);
      this.#say(summaryOf(history));
      this.#dueAt = Date.now() + Math.min(Math.max(history.interval * 1000, SHORTEST_REFRESH_MS), LONGEST_REFRESH_MS);
    } catch {
      if (own.signal.aborted) return;
      if (isNewRange) this.#plot.show({ interval: 1, points: [] }, hours * HOUR_MS);
      this.#say("The history cannot be read just now.");
      this.#dueAt = Date.now() + SHORTEST_REFRESH_MS;
    } finally {
      if (this.#request === own) this.#request = undefined;
    }
  }

  /** @param {string} text it is set only if it has changed, because a screen reader would announce it again */
  #say(text) {
    if (this.#summary.textContent !== text) this.#summary.textContent = text;
  }
}

/** @param {History} history */
function summaryOf({ points, uptime }) {
  if (!points.length) return "Nothing has been recorded in this range yet.";
  const peak = `Peak ${Math.max(...points.map((point) => point.peak)).toLocaleString()}`;
  return typeof uptime === "number" ? `${peak} · uptime ${percentage(uptime)}` : peak;
}

/** @type {WeakMap<HTMLElement, Chart>} */
const charts = new WeakMap();

/** Starts the page's chart, if it has one, or brings it up to date. */
export function updateChart() {
  const section = document.getElementById("chart");
  if (!section || document.hidden) return;
  if (!charts.has(section)) charts.set(section, new Chart(section));
  charts.get(section)?.refreshIfDue();
}
