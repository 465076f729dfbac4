// Starts the scripts of a page of the server browser, and handles its buttons.

import { updateChart } from "./chart.js";
import { onHistoryMove, onInput, onLinkClick, onSubmit } from "./controls.js";
import { byId } from "./dom.js";
import { markStars, toggle } from "./favourites.js";
import { decorate, poll, refresh, showState, showsFavourites } from "./live.js";

const POLL_MS = 2000;

const [main, announcement, unsaved] = ["main", "announcement", "unsaved"].map((id) => byId(id, HTMLElement));
/** @type {(ms: number) => Promise<void>} */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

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

/** @param {HTMLButtonElement} button */
function star(button) {
  const reason = toggle(button);
  byId("unsaved-reason", HTMLElement).textContent = reason;
  unsaved.hidden = !reason;
  markStars(document, document);
  if (showsFavourites()) refresh({ reorder: true });
}

main.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLButtonElement)) return;
  if (target.dataset.favourite) star(target);
  else if ("copy" in target.dataset) copyAddress(target);
});
main.addEventListener("click", onLinkClick);
main.addEventListener("input", onInput);
main.addEventListener("submit", onSubmit);
main.addEventListener("keydown", ({ key }) => key === "Escape" && !byId("changed", HTMLElement).hidden && refresh({ reorder: true }));
byId("show-changes", HTMLElement).addEventListener("click", () => refresh({ reorder: true }));
byId("dismiss", HTMLElement).addEventListener("click", () => (unsaved.hidden = true));
addEventListener("popstate", onHistoryMove);
addEventListener("offline", () => showState("You are offline."));
document.addEventListener("visibilitychange", poll);

document.documentElement.classList.add("has-script");
decorate(document, document);
if (showsFavourites()) refresh({ reorder: true });
else showState("");
updateChart();
setInterval(poll, POLL_MS);
setInterval(updateChart, POLL_MS);
