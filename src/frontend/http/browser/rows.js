// Decides when the rows of a list may move, and keeps rows right while they are held in place.

import { mayBeClicked, morph } from "./morph.js";

/** @type {(page: Document) => Element[]} */
export const rowsOf = (page) => [...(page.getElementById("rows")?.children ?? [])];

/** @type {(page: Document) => string} */
export const orderOf = (page) => rowsOf(page).map((row) => row.id).join();

/** @type {(row: Element) => string} */
export const handleOf = (row) => row.querySelector("[data-favourite]")?.getAttribute("data-favourite") ?? "";

/**
 * Returns true if the visitor may be about to use a row, or the button that shows the changes. If the rows moved
 * then, a click or a key would reach another server than the one that the visitor meant.
 */
export function mustHoldRows() {
  const rows = document.getElementById("rows");
  if (!rows?.childElementCount) return false;
  return mayBeClicked(rows) || Boolean(document.querySelector("#rows :focus-visible, #changed:hover, #changed:focus-within"));
}

/**
 * Brings up to date the rows that are on screen but not on the newest page. Such a server may only have moved to
 * another page, so it is marked as gone only if the tracker no longer lists it.
 * @param {string[]} handles the servers that the tracker was asked for
 * @param {Element[]} listed the rows that it gave
 */
export function updateAbsentRows(handles, listed) {
  for (const row of rowsOf(document).filter((row) => handles.includes(handleOf(row)))) {
    const fresh = listed.find((other) => other.id === row.id);
    if (fresh) morph(row, fresh, () => false);
    else row.classList.add("gone");
  }
}

/**
 * Calls `update`, and then gives the focus back. If the row that had it was removed, the row that took its
 * position gets it.
 * @param {() => void} update
 */
export function keepingFocus(update) {
  const focused = document.activeElement;
  const position = rowsOf(document).findIndex((row) => row.contains(focused));
  update();
  if (!(focused instanceof HTMLElement) || focused === document.activeElement) return;
  const rows = rowsOf(document);
  const neighbour = rows[Math.min(position, rows.length - 1)]?.querySelector("a");
  const isPager = ["first", "previous", "next", "last"].includes(focused.id);
  const next = focused.isConnected ? focused : isPager ? document.getElementById("pages") : neighbour;
  next?.focus({ preventScroll: true });
}
