// Builds tables and updates them in place, without moving rows that the admin is pointing at.

import { byId, element } from "./dom.js";
import { mayBeClicked, morph } from "./morph.js";
import { present } from "./parts.js";

/** @import { Content } from "./types.js" */

/**
 * A column's title, its CSS classes (which set its width), and a function that renders its cell for a row.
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
      // Narrow screens hide the header row, and the CSS shows this title in each cell instead.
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
 * Updates `old` in place to match `fresh`. If the row that had the focus is removed, the focus moves to the
 * row that takes its position.
 * @param {HTMLElement} old
 * @param {HTMLElement} fresh
 * @param {boolean} mayMove whether rows may move under the pointer, as when the admin asked for the update
 * @returns {boolean} whether rows were held in their old positions, so that some changes are not shown yet
 */
export function update(old, fresh, mayMove) {
  const focused = old.contains(document.activeElement) ? document.activeElement : null;
  const [body, rowIndex] = [focused?.closest("tbody"), focused?.closest("tr")?.sectionRowIndex ?? 0];
  const order = orderOf(fresh);
  morph(old, fresh, (parent) => !mayMove && parent.matches("tbody") && parent.hasChildNodes() && mayBeClicked(parent));
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    const neighbour = body?.isConnected ? body.rows[Math.min(rowIndex, body.rows.length - 1)] : undefined;
    const nextFocus = focused.isConnected ? focused : (neighbour?.querySelector("button") ?? byId("title", HTMLElement));
    nextFocus.focus({ preventScroll: true });
  }
  return orderOf(old) !== order;
}
