// Draws a history as SVG, in the visitor's time zone, and shows the values of the point under the pointer.

import { element } from "./dom.js";

/**
 * @typedef {{at: string, players: number, peak: number, servers?: number, uptime?: number}} Point
 * @typedef {{interval: number, points: Point[], uptime?: number | null}} History
 */

const [MINUTE_MS, HOUR_MS, DAY_MS] = [60_000, 3_600_000, 86_400_000];
const HEIGHT = 190;
const MARGIN = { top: 10, right: 8, bottom: 24 };
/** The room that one label of the time axis needs, in pixels. */
const LABEL_WIDTH = 62;

/**
 * Rounds down, so that a server that has been down never shows 100%.
 * @type {(share: number) => string}
 */
export const percentage = (share) => `${Math.floor(share * 1e4 + 1e-6) / 100}%`;
/** @type {(count: number, noun: string) => string} */
const counted = (count, noun) => `${count.toLocaleString(undefined, { maximumFractionDigits: 1 })} ${noun}${count === 1 ? "" : "s"}`;

/** @type {(tag: string, attributes: Record<string, string | number>, text?: string) => SVGElement} */
function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.textContent = text;
  return made;
}

/**
 * Returns whole, round numbers from 0 up to at least `most`.
 * @param {number} most
 */
function countTicks(most) {
  const power = 10 ** Math.floor(Math.log10(Math.max(most / 4, 1)));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((step) => step * 4 >= most) ?? most;
  return Array.from({ length: Math.max(Math.ceil(most / step), 1) + 1 }, (_, index) => index * step);
}

/**
 * Returns at most `most` round local times from `start` to `end`, each with its label.
 * @type {(start: number, end: number, most: number) => [number, string][]}
 */
function timeTicks(start, end, most) {
  /** @type {[number, (date: Date) => number | false, Intl.DateTimeFormatOptions][]} */
  const units = [
    [2 * HOUR_MS, (date) => date.getMinutes() % 5 === 0 && date.getMinutes() / 5, { hour: "numeric", minute: "2-digit" }],
    [2 * DAY_MS, (date) => date.getMinutes() === 0 && date.getHours(), { hour: "numeric", minute: "2-digit" }],
    [60 * DAY_MS, (date) => isMidnight(date) && Math.round(date.getTime() / DAY_MS), { day: "numeric", month: "short" }],
    [Infinity, (date) => isMidnight(date) && date.getDate() === 1 && date.getMonth(), { month: "short", year: "2-digit" }],
  ];
  const [, numberOf, format] = units.find(([longest]) => end - start <= longest) ?? units[3];
  // Every time zone is a whole number of quarter hours from UTC.
  const stride = (end - start > 2 * HOUR_MS ? 15 : 5) * MINUTE_MS;
  const round = [];
  for (let time = Math.ceil(start / stride) * stride; time <= end; time += stride) {
    const number = numberOf(new Date(time));
    if (number !== false) round.push({ time, number });
  }
  const every = [1, 2, 3, 4, 6, 12].find((every) => (round.length - 1) / every <= most) ?? 12;
  const chosen = round.filter(({ number }) => number % every === 0);
  return chosen.map(({ time }) => [time, new Date(time).toLocaleString(undefined, format).replace(/(\p{L}) (\d\d)$/u, format.year ? "$1 ’$2" : "$&")]);
}

/** @type {(date: Date) => boolean} */
const isMidnight = (date) => date.getHours() === 0 && date.getMinutes() === 0;

/** @type {(point: Point, interval: number) => string} */
function describe({ at, players, peak, servers, uptime = 1 }, interval) {
  // A daily point is a day in UTC, so its date is the same everywhere.
  /** @type {Intl.DateTimeFormatOptions} */
  const format = interval >= 86_400 ? { dateStyle: "medium", timeZone: "UTC" } : { dateStyle: "medium", timeStyle: interval < 60 ? "medium" : "short" };
  const values = [
    uptime === 0 ? "down" : counted(players, "player"),
    peak > players && `peak ${peak.toLocaleString()}`,
    servers !== undefined && counted(servers, "server"),
    uptime > 0 && uptime < 1 && `up ${percentage(uptime)}`,
  ];
  return `${new Date(at).toLocaleString(undefined, format)}: ${values.filter(Boolean).join(", ")}`;
}

export class Plot {
  #svg = shape("svg", { height: HEIGHT, "aria-hidden": "true" });
  #readout = element("p", { className: "readout", ariaLive: "polite" });
  #cursor = shape("g", { class: "cursor" });
  element = element("div", { className: "plot", tabIndex: 0, role: "group", ariaLabel: "Chart of players. The arrow keys read its values." }, this.#svg, this.#readout);
  /** @type {History} */
  #history = { interval: 1, points: [] };
  #length = DAY_MS;
  /** @type {{point: Point, x: number, y: number}[]} The place of each point, in pixels. */
  #places = [];
  /** The `at` of the point whose values are shown, or "". */
  #chosen = "";

  constructor() {
    new ResizeObserver(() => this.#draw()).observe(this.element);
    for (const type of /** @type {const} */ (["pointerdown", "pointermove"])) {
      this.element.addEventListener(type, ({ clientX }) => this.#chooseNearest(clientX - this.#svg.getBoundingClientRect().left));
    }
    // A finger leaves as soon as it is lifted, and the values must stay to be read.
    this.element.addEventListener("pointerleave", ({ pointerType }) => pointerType === "mouse" && this.#choose(""));
    this.element.addEventListener("blur", () => this.#choose(""));
    this.element.addEventListener("keydown", (event) => this.#step(event));
  }

  /**
   * @param {History} history
   * @param {number} length the range, in milliseconds
   */
  show(history, length) {
    [this.#history, this.#length] = [history, length];
    this.#draw();
  }

  #draw() {
    const { points, interval } = this.#history;
    const [width, step] = [this.element.clientWidth, interval * 1000];
    // The axis ends with the last point if the visitor's clock is behind the tracker's, or far ahead of it.
    const last = Date.parse(points.at(-1)?.at ?? "") + step || Date.now();
    const end = Date.now() > last && Date.now() < last + this.#length ? Date.now() : last;
    const start = end - this.#length;
    const counts = countTicks(Math.max(0, ...points.map((point) => point.players)));
    const top = counts[counts.length - 1];
    const [left, right, bottom] = [28 + 7 * top.toLocaleString().length, width - MARGIN.right, HEIGHT - MARGIN.bottom];
    /** @type {(time: number) => number} */
    const xOf = (time) => left + ((right - left) * Math.max(time - start, 0)) / this.#length;
    /** @type {(count: number) => number} */
    const yOf = (count) => bottom - ((bottom - MARGIN.top) * count) / top;

    const parts = [shape("text", { class: "axis-title", transform: `translate(11 ${(MARGIN.top + bottom) / 2}) rotate(-90)` }, "Players")];
    for (const count of counts) {
      parts.push(shape("line", { class: "grid", x1: left, x2: right, y1: yOf(count), y2: yOf(count) }));
      parts.push(shape("text", { class: "count", x: left - 6, y: yOf(count) + 4 }, count.toLocaleString()));
    }
    for (const [time, label] of timeTicks(start, end, (right - left) / LABEL_WIDTH)) {
      parts.push(shape("line", { class: "grid", x1: xOf(time), x2: xOf(time), y1: bottom, y2: bottom + 4 }));
      if (xOf(time) < width - 26) parts.push(shape("text", { class: "time", x: xOf(time), y: HEIGHT - 6 }, label));
    }

    // The line is broken at a gap, so that it claims nothing about a time when the tracker was not running.
    /** @type {string[][]} */
    const runs = [];
    let [previousEnd, outages] = [NaN, ""];
    this.#places = points.map((point) => {
      const time = Date.parse(point.at);
      const [from, to, y] = [xOf(time), xOf(time + step), yOf(point.players)];
      if (time !== previousEnd) runs.push([`${from} ${bottom}`, `${from} ${y}`]);
      else runs.at(-1)?.splice(-2);
      runs.at(-1)?.push(`${(from + to) / 2} ${y}`, `${to} ${y}`, `${to} ${bottom}`);
      const downHeight = Math.max((bottom - MARGIN.top) * (1 - (point.uptime ?? 1)), 4);
      if ((point.uptime ?? 1) < 1) outages += `M${from} ${bottom}v${-downHeight}H${Math.max(to, from + 1)}V${bottom}Z`;
      previousEnd = time + step;
      return { point, x: (from + to) / 2, y };
    });
    parts.push(
      shape("path", { class: "area", d: runs.map((run) => `M${run.join("L")}Z`).join("") }),
      shape("path", { class: "outage", d: outages }),
      shape("path", { class: "line", d: runs.map((run) => `M${run.slice(1, -1).join("L")}`).join("") }),
    );
    this.#svg.replaceChildren(...parts, this.#cursor);
    this.#choose(this.#chosen);
  }

  /** @param {number} x */
  #chooseNearest(x) {
    const [nearest] = this.#places.toSorted((a, b) => Math.abs(a.x - x) - Math.abs(b.x - x));
    this.#choose(nearest?.point.at ?? "");
  }

  /** @param {KeyboardEvent} event */
  #step(event) {
    const [index, last] = [this.#places.findIndex(({ point }) => point.at === this.#chosen), this.#places.length - 1];
    const next = { ArrowLeft: index < 0 ? last : Math.max(index - 1, 0), ArrowRight: index < 0 ? last : Math.min(index + 1, last), Home: 0, End: last }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    this.#choose(this.#places[next]?.point.at ?? "");
  }

  /** @param {string} at */
  #choose(at) {
    const place = this.#places.find(({ point }) => point.at === at);
    this.#chosen = at;
    const hasOutages = this.#history.points.some((point) => (point.uptime ?? 1) < 1);
    const hint = `Times are in your time zone.${hasOutages ? " Red marks time down." : ""}`;
    const text = place ? describe(place.point, this.#history.interval) : hint;
    if (this.#readout.textContent !== text) this.#readout.textContent = text;
    this.#readout.classList.toggle("quiet", !place);
    this.#cursor.replaceChildren();
    if (!place) return;
    this.#cursor.append(shape("line", { x1: place.x, x2: place.x, y1: MARGIN.top, y2: HEIGHT - MARGIN.bottom }), shape("circle", { cx: place.x, cy: place.y, r: 4 }));
  }
}
