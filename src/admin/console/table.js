// Tables that stay current without moving under whoever is using them.

import { byId, element } from "./dom.js";
import { isAimedAt, morph } from "./morph.js";
import { present } from "./parts.js";

/** @import { Content } from "./types.js" */

/**
 * Its title; its kind, which gives its width; and what it shows of a row.
 * @template Row
 * @typedef {[string, string, (row: Row) => Content | Content[]]} Column
 */

/**
 * @template Row
 * @param {string} id
 * @param {(Column<Row> | false)[]} columns
 * @param {Row[]} rows
 * @param {(row: Row) => string} keyOf
 */
export function table(id, columns, rows, keyOf) {
  const shown = columns.filter((column) => column !== false);
  const titles = shown.map(([title, className]) => element("th", { scope: "col", className }, element("span", {}, title)));
  /** @type {(row: Row) => HTMLElement} */
  const line = (row) => {
    const cells = shown.map(([title, className, show]) => {
      const cell = element("td", { className }, ...present(show(row)));
      // A narrow screen has no row of titles.
      cell.dataset.title = title;
      return cell;
    });
    return element("tr", { id: `${id} ${keyOf(row)}`.replaceAll(" ", "-") }, ...cells);
  };
  const body = element("tbody", {}, ...rows.map(line));
  return element("table", { id, className: "rows" }, element("thead", {}, element("tr", {}, ...titles)), body);
}

/** @type {(part: Element) => string} */
const orderOf = (part) => [...part.querySelectorAll("tbody tr")].map((row) => row.id).join();

/**
 * Makes `old` like `fresh`. If the row that had the focus has gone, the one in its place gets it.
 * @param {HTMLElement} old
 * @param {HTMLElement} fresh
 * @param {boolean} mayMove the admin asked for this, and expects rows to move
 * @returns {boolean} whether rows are being kept from their new places
 */
export function update(old, fresh, mayMove) {
  const focused = old.contains(document.activeElement) ? document.activeElement : null;
  const [body, place] = [focused?.closest("tbody"), focused?.closest("tr")?.sectionRowIndex ?? 0];
  const order = orderOf(fresh);
  morph(old, fresh, (parent) => !mayMove && parent.matches("tbody") && parent.hasChildNodes() && isAimedAt(parent));
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    const neighbour = body?.isConnected ? body.rows[Math.min(place, body.rows.length - 1)] : undefined;
    const heir = focused.isConnected ? focused : (neighbour?.querySelector("button") ?? byId("title", HTMLElement));
    heir.focus({ preventScroll: true });
  }
  return orderOf(old) !== order;
}
