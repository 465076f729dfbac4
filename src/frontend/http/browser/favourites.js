// Stores the servers that a visitor has starred in the browser's `localStorage`, with one list per game.

/** The maximum number of favourites per game, which is the most `server` parameters that a query accepts. */
export const MOST = 100;

/** @type {(page: Document) => string} */
const keyOf = (page) => `muster favourites ${page.getElementById("heading")?.dataset.game}`;

/**
 * @param {Document} page
 * @returns {string[]} the id of each favourite server, or its address if it has no id
 */
export function favourites(page = document) {
  try {
    return localStorage.getItem(keyOf(page))?.split(" ").filter(Boolean) ?? [];
  } catch {
    // The browser's settings block access to `localStorage`.
    return [];
  }
}

/**
 * @param {string} handle
 * @returns {boolean} false if the change was not saved, because storage failed or the list is full
 */
export function toggle(handle) {
  const all = favourites();
  const changed = all.includes(handle) ? all.filter((other) => other !== handle) : [...all, handle];
  try {
    if (changed.length <= MOST) localStorage.setItem(keyOf(document), changed.join(" "));
    return changed.length <= MOST;
  } catch {
    return false;
  }
}

/** @param {Document} page */
export function markStars(page) {
  const all = favourites(page);
  for (const star of page.querySelectorAll("[data-favourite]")) {
    star.setAttribute("aria-pressed", String(all.includes(star.getAttribute("data-favourite") ?? "")));
  }
}
