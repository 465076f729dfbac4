// Keeps the open page up to date. The page says "Live" only while it shows what the tracker last gave. Otherwise
// it says that the list has changed, or why it cannot know.
//
// The script polls the page's own URL, which is cheap because visitors share the tracker's cached copy. It
// does not use an event stream, because that would hold a connection open, and over plain HTTP a browser
// allows only six connections to a site across all its tabs.

import { byId } from "./dom.js";
import { addUnlisted, favourites, markStars } from "./favourites.js";
import { morph } from "./morph.js";
import { fetchPage, fetchRows } from "./pages.js";
import { handleOf, keepingFocus, mustHoldRows, orderOf, rowsOf, updateAbsentRows } from "./rows.js";

const [main, live, trouble, changed] = ["main", "live", "trouble", "changed"].map((id) => byId(id, HTMLElement));
const countries = new Intl.DisplayNames("en", { type: "region" });
/** Matches a menu whose list is open. A browser that cannot tell treats a menu with the focus as open. */
const OPEN_MENU = CSS.supports("selector(:open)") ? "select:open" : "select:focus";

/**
 * @typedef {object} Intent What the visitor's last action asks of the next update.
 * @property {boolean} [reorder] move the rows even if they would be held in place
 * @property {boolean} [resetForm] set the form's controls to match the URL
 * @property {boolean} [scroll] bring the start of the list into view
 */

/** @type {Intent} It stays set if a fetch fails. */
let pending = {};
/** @type {AbortController | undefined} */
let request;
let shownAt = new Date();

export const showsFavourites = () => new URLSearchParams(location.search).get("favourites") === "true";

/**
 * Adds what only the visitor's browser knows: its favourites, its local times, and the names of countries.
 * @param {ParentNode} parent
 * @param {Document} page
 */
export function decorate(parent, page) {
  markStars(parent, page);
  for (const time of parent.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "date" in time.dataset ? undefined : "short" });
  }
  for (const mark of parent.querySelectorAll("[data-country]")) mark.setAttribute("title", countries.of(mark.getAttribute("data-country") ?? "") ?? "");
  const options = [...parent.querySelectorAll("#country option[value]:not([value=''])")];
  for (const option of options) option.textContent = option.textContent.replace(/^[A-Z]{2}\b/, (code) => countries.of(code) ?? code);
  // The options are replaced by copies, because moving a selected option changes the menu's selection.
  const sorted = options.toSorted((a, b) => a.textContent.localeCompare(b.textContent, "en")).map((option) => option.cloneNode(true));
  options.forEach((option, position) => option.replaceWith(sorted[position]));
}

/** @param {string} why the reason why the page cannot be updated, or "" if it has just been */
export function showState(why) {
  trouble.textContent = why && `${why} This is how things stood at ${shownAt.toLocaleTimeString()}.`;
  trouble.hidden = !why;
  live.hidden = Boolean(why) || !changed.hidden || main.hasAttribute("data-stale");
}

/**
 * Fetches the open page again. For the view of favourites, it names the favourites of this moment.
 * @param {AbortSignal} signal
 */
async function fetchOwnPage(signal) {
  const url = new URL(location.href);
  const starred = showsFavourites() ? favourites() : [];
  url.searchParams.delete("starred");
  for (const handle of starred) url.searchParams.append("starred", handle);
  const page = await fetchPage(url, signal);
  // A favourite that is not on the page may only fail a filter, so the tracker is asked whether it is listed.
  const rows = rowsOf(page);
  const missing = starred.filter((handle) => !rows.some((row) => handleOf(row) === handle));
  if (starred.length) addUnlisted(page, [...rows, ...(await fetchRows(missing, signal))]);
  return page;
}

/** @param {AbortSignal} signal */
async function update(signal) {
  const page = await fetchOwnPage(signal);
  // Each fetch of a list in random order has other servers, so its rows stay until the visitor asks for more.
  const isDrawn = Boolean(document.querySelector("[data-drawn]"));
  const isHeld = !pending.reorder && rowsOf(page).length > 0 && (isDrawn || mustHoldRows());
  const absent = isHeld ? rowsOf(document).filter((row) => !page.getElementById(row.id)).map(handleOf).filter(Boolean) : [];
  const listed = await fetchRows(absent, signal);
  signal.throwIfAborted();

  const order = orderOf(page);
  for (const part of [page, ...listed]) decorate(part, page);
  // An open menu closes when its options change. `morph` skips elements that have `data-busy`.
  const openMenu = pending.reorder ? null : document.querySelector(OPEN_MENU);
  openMenu?.setAttribute("data-busy", "");
  document.title = page.title;
  keepingFocus(() => morph(main, page.getElementById("main") ?? main, (parent) => isHeld && parent.id === "rows"));
  updateAbsentRows(absent, listed);
  openMenu?.removeAttribute("data-busy");
  changed.hidden = isDrawn ? !document.querySelector("#rows .gone") : orderOf(document) === order;

  if (pending.resetForm) document.forms[0]?.reset();
  if (pending.scroll) document.getElementById("rows")?.firstElementChild?.scrollIntoView({ block: "center" });
  else if (pending.reorder) document.querySelector("#rows :focus-visible")?.scrollIntoView({ block: "nearest" });
  pending = {};
  shownAt = new Date();
}

/**
 * Updates the page now, in place of any update that is under way.
 * @param {Intent} intent
 */
export async function refresh(intent) {
  pending = { ...pending, ...intent };
  request?.abort();
  const own = (request = new AbortController());
  try {
    await update(own.signal);
    showState("");
  } catch (error) {
    if (!own.signal.aborted) showState(error instanceof Error ? error.message : `${error}`);
  } finally {
    if (request === own) request = undefined;
  }
}

export function poll() {
  if (!document.hidden && !request) refresh({});
}
