// Keeps a page of the server browser up to date, and applies filters as soon as the visitor changes them.
//
// The script polls the page's own URL, which is cheap because visitors share the tracker's cached copy. It
// does not use an event stream, because that would hold a connection open, and over plain HTTP a browser
// allows only six connections to a site across all its tabs.

import { byId } from "./dom.js";
import { MOST, favourites, markStars, toggle } from "./favourites.js";
import { mayBeClicked, morph } from "./morph.js";

const POLL_MS = 2000;
const TIMEOUT_MS = 5000;
const TYPING_MS = 250;
/**
 * An address that matches no server. It is sent when the visitor filters by favourites but has none, because
 * a query without a `server` parameter would return every server.
 */
const NO_SERVER = "0.0.0.0:0";

const [main, live, trouble, announcement] = ["main", "live", "trouble", "announcement"].map((id) => byId(id, HTMLElement));
const countries = new Intl.DisplayNames("en", { type: "region" });
/** @type {(ms: number) => Promise<void>} */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @type {XMLHttpRequest | undefined} */
let request;
let shownAt = new Date();
/**
 * What the next successful fetch must do because of the visitor's last action: reorder the rows even under
 * the pointer, and reset the form to match the URL. It stays set if a fetch fails.
 */
let pending = { reorder: false, resetForm: false };

/** @param {Document} page */
function decorate(page) {
  markStars(page);
  for (const mark of page.querySelectorAll("[data-country]")) mark.setAttribute("title", countries.of(mark.getAttribute("data-country") ?? "") ?? "");
  for (const option of page.querySelectorAll("#country option")) {
    option.textContent = option.textContent.replace(/^[A-Z]{2}\b/, (code) => countries.of(code) ?? code);
  }
}

/** @type {(parent: Element) => boolean} */
const isHeld = (parent) => !pending.reorder && parent.id === "rows" && mayBeClicked(parent);

/** @param {string} why */
function warn(why) {
  trouble.textContent = why && `${why} This is how things stood at ${shownAt.toLocaleTimeString()}.`;
  trouble.hidden = !why;
  live.hidden = Boolean(why) || main.hasAttribute("data-stale");
}

/** @param {Document} page */
function show(page) {
  const focused = document.activeElement;
  decorate(page);
  // Do not update a focused menu, because an open menu closes when its options change. `morph` skips elements
  // that have `data-busy`.
  const openMenu = focused instanceof HTMLSelectElement && !pending.reorder ? focused : null;
  openMenu?.setAttribute("data-busy", "");
  morph(main, page.getElementById("main") ?? main, isHeld);
  openMenu?.removeAttribute("data-busy");
  if (pending.resetForm) document.forms[0]?.reset();
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
  document.title = page.title;
  pending = { reorder: false, resetForm: false };
  shownAt = new Date();
  warn("");
}

/**
 * Fetches the page again and shows it. It uses `XMLHttpRequest`, which returns a parsed document. With
 * `fetch` we would have to parse an HTML string, which the page's Content Security Policy forbids.
 */
function refresh() {
  request?.abort();
  const own = (request = Object.assign(new XMLHttpRequest(), { timeout: TIMEOUT_MS }));
  own.open("GET", location.href);
  own.setRequestHeader("Accept", "text/html");
  own.responseType = "document";
  own.onload = () => {
    const isAnswer = [200, 400, 404].includes(own.status) && own.response?.getElementById("main");
    if (isAnswer) show(own.response);
    else warn("The tracker cannot answer just now.");
  };
  own.onerror = own.ontimeout = () => warn(navigator.onLine ? "The tracker is not answering." : "You are offline.");
  own.onloadend = () => request === own && (request = undefined);
  own.send();
}

/**
 * @param {HTMLFormElement} form
 * @param {boolean} isTyping true if the visitor is typing; consecutive keystrokes share one history entry
 */
function apply(form, isTyping) {
  const pairs = [...new FormData(form)].map(([name, value]) => [name, String(value)]);
  const parameters = new URLSearchParams(pairs.filter(([name, value]) => value && `${name}=${value}` !== "sort=address"));
  parameters.delete("server");
  if (form.querySelector("#favourites :checked")) {
    for (const handle of favourites().length ? favourites() : [NO_SERVER]) parameters.append("server", handle);
  }
  const url = new URL(parameters.size ? `?${parameters}` : location.pathname, location.href);
  if (url.href !== location.href) history[isTyping && history.state?.isTyping ? "replaceState" : "pushState"]({ isTyping }, "", url);
  pending.reorder = true;
  refresh();
}

/** @param {HTMLButtonElement} button */
async function copyAddress(button) {
  const address = /** @type {HTMLElement} */ (button.previousElementSibling);
  // `navigator.clipboard` exists only on HTTPS pages, so select the text for the `execCommand` fallback.
  getSelection()?.selectAllChildren(address);
  const copied = await navigator.clipboard?.writeText(address.innerText).then(() => true, () => false);
  if (!copied && !document.execCommand("copy")) return;
  button.setAttribute("data-busy", "");
  button.textContent = announcement.textContent = "Copied";
  await sleep(1500);
  button.removeAttribute("data-busy");
  button.textContent = "Copy";
  announcement.textContent = "";
}

/** @param {string} handle */
function star(handle) {
  if (toggle(handle)) return markStars(document);
  trouble.textContent = `It cannot be kept: this browser must allow storage, and a game has at most ${MOST} favourites.`;
  trouble.hidden = false;
}

let typing = 0;
main.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLButtonElement)) return;
  if (target.dataset.favourite) star(target.dataset.favourite);
  else if ("copy" in target.dataset) copyAddress(target);
});
main.addEventListener("input", ({ target }) => {
  if (!(target instanceof HTMLInputElement || target instanceof HTMLSelectElement) || !target.form) return;
  clearTimeout(typing);
  if (target.type === "search") typing = setTimeout(apply, TYPING_MS, target.form, true);
  else apply(target.form, false);
});
main.addEventListener("submit", (event) => {
  event.preventDefault();
  clearTimeout(typing);
  apply(/** @type {HTMLFormElement} */ (event.target), false);
});
addEventListener("popstate", () => {
  clearTimeout(typing);
  pending = { reorder: true, resetForm: true };
  refresh();
});
addEventListener("offline", () => warn("You are offline."));

function poll() {
  // Do not poll a list in random order, because every fetch would return different servers.
  const isDrawn = document.querySelector("[data-drawn]") && !pending.reorder;
  if (isDrawn) live.hidden = true;
  else if (!document.hidden && !request) refresh();
}

document.documentElement.classList.add("has-script");
decorate(document);
warn("");
document.addEventListener("visibilitychange", poll);
setInterval(poll, POLL_MS);
