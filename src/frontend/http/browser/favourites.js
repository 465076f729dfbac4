// Stores the servers that a visitor has starred in the browser's `localStorage`, with one list per game.

import { element } from "./dom.js";
import { MOST_SERVERS } from "./pages.js";

/** @type {(page: Document) => string} */
const handlesKey = (page) => `muster favourites ${page.getElementById("heading")?.dataset.game}`;
/** @type {(page: Document) => string} */
const namesKey = (page) => `${handlesKey(page)} names`;

/** @param {string} key */
function load(key) {
  try {
    return localStorage.getItem(key) ?? "";
  } catch {
    // The browser's settings block access to `localStorage`.
    return "";
  }
}

/**
 * @param {Document} page
 * @returns {string[]} the id of each favourite server, or its address if it had no id when it was starred
 */
export const favourites = (page = document) => load(handlesKey(page)).split(" ").filter(Boolean);

/**
 * @param {HTMLElement} star
 * @returns {string[]} the handles under which the star's server may have been saved
 */
const handlesOf = ({ dataset }) => [dataset.favourite ?? "", dataset.address ?? ""];

/** @type {(parent: ParentNode) => HTMLElement[]} */
const starsIn = (parent) => /** @type {HTMLElement[]} */ ([...parent.querySelectorAll("[data-favourite]")]);

/**
 * Adds or removes the server of a star. Its name is saved too, to show while the server is not listed.
 * @param {HTMLElement} star
 * @returns {string} the reason why the change was not saved, or "" if it was
 */
export function toggle(star) {
  const [all, own] = [favourites(), handlesOf(star)];
  const others = all.filter((handle) => !own.includes(handle));
  const changed = others.length < all.length ? others : [...all, own[0]];
  if (changed.length > MOST_SERVERS) return `A game can have ${MOST_SERVERS} favourites. Tick Favourites in its list, and remove one first.`;
  const names = new URLSearchParams(load(namesKey(document)));
  names.set(own[0], star.dataset.name ?? "");
  try {
    localStorage.setItem(handlesKey(document), changed.join(" "));
    localStorage.setItem(namesKey(document), `${new URLSearchParams([...names].filter(([handle]) => changed.includes(handle)))}`);
    return "";
  } catch {
    return "The favourite cannot be kept, because this browser does not allow the site to store data.";
  }
}

/**
 * @param {ParentNode} parent
 * @param {Document} page the page that names the game
 */
export function markStars(parent, page) {
  const all = favourites(page);
  const stars = starsIn(parent).filter((star) => star.matches(".star"));
  for (const star of stars) star.setAttribute("aria-pressed", `${handlesOf(star).some((handle) => all.includes(handle))}`);
}

/**
 * Adds a section to `page` with the favourites that are not listed now, so that the visitor can remove them.
 * @param {Document} page
 * @param {Element[]} rows the rows of all the favourites that are listed
 */
export function addUnlisted(page, rows) {
  const listed = new Set(rows.flatMap(starsIn).flatMap(handlesOf));
  const names = new URLSearchParams(load(namesKey(page)));
  /** @type {(handle: string) => HTMLElement} */
  const item = (handle) => {
    const name = names.get(handle) || handle;
    const remove = element("button", { type: "button", ariaLabel: `Remove ${name}` }, "Remove");
    remove.dataset.favourite = handle;
    return element("li", { id: `unlisted-${handle}` }, element("bdi", {}, name), remove);
  };
  const items = favourites(page).filter((handle) => !listed.has(handle)).map(item);
  if (!items.length) return;
  const title = element("h2", {}, "Favourites that are not up now");
  const section = element("section", { id: "unlisted", className: "panel padded stack" }, title, element("ul", {}, ...items));
  page.getElementById("stale")?.before(section);
}
