// The servers that a visitor has starred, kept in their browser for each game.

/** As many as a list can be asked for. */
export const MOST = 100;

/** @type {(page: Document) => string} */
const keyOf = (page) => `muster favourites ${page.getElementById("heading")?.dataset.game}`;

/**
 * @param {Document} page
 * @returns {string[]} each one's id, or its address if it has none
 */
export function favourites(page = document) {
  try {
    return localStorage.getItem(keyOf(page))?.split(" ").filter(Boolean) ?? [];
  } catch {
    // The visitor has forbidden storage.
    return [];
  }
}

/**
 * @param {string} handle
 * @returns {boolean} whether it could be kept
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
