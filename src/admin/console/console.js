// The admin console's entry point. It handles sign-in and navigation between screens, and polls the tracker
// to show whether it is responding.

import { ask, events, hasToken, isAbandoned, seesAllGames, signIn, signOut, you } from "./api.js";
import { audit } from "./audit.js";
import { bans } from "./bans.js";
import { blocklists } from "./blocklists.js";
import { closeDialogs } from "./dialog.js";
import { byId, element } from "./dom.js";
import { groups } from "./groups.js";
import { morph } from "./morph.js";
import { dismiss } from "./notices.js";
import { overview } from "./overview.js";
import { present } from "./parts.js";
import { rules } from "./rules.js";
import { servers } from "./servers.js";
import { watched } from "./watched.js";
import { why } from "./why.js";
import { clock, sentence } from "./words.js";

/** @import { Identity, Screen, Stats, View } from "./types.js" */

const SCREENS = [overview, servers, watched, groups, bans, blocklists, rules, why, audit];
/** @type {Screen} */
const NO_SUCH_SCREEN = {
  path: "",
  title: "No such screen",
  build: () => ({ parts: [element("p", { className: "notice" }, "The console has no screen at this address. Choose one above.")] }),
};
const POLL_MS = 2000;
const TIMEOUT_MS = 6000;

/** @type {(id: string) => HTMLElement} */
const part = (id) => byId(id, HTMLElement);
const tokenField = byId("token", HTMLInputElement);

/** @type {View | undefined} */
let view;
/**
 * The most recent stats from the tracker, and when they arrived.
 * @type {{stats: Stats, at: Date} | undefined}
 */
let known;
let [isPolling, isCurrent] = [false, false];

/** @type {(screen: Screen) => boolean} */
const isOpen = (screen) => !screen.needsAllGames || seesAllGames();

/** @type {(id: string, text: string) => void} */
function setNote(id, text) {
  if (part(id).textContent !== text) part(id).textContent = text;
  part(id).hidden = !text;
}

function showScreen() {
  if (!known) return;
  view?.polledView?.stop();
  closeDialogs();
  const wanted = location.pathname.replace(/\/+$/, "");
  const screen = ["", "/admin"].includes(wanted) ? overview : (SCREENS.find(({ path }) => path === wanted) ?? NO_SUCH_SCREEN);
  view = isOpen(screen) ? screen.build(known.stats) : { parts: [element("p", { className: "notice" }, "This screen needs a token for all games.")] };
  /** @type {(other: Screen) => HTMLElement} */
  const tab = (other) => element("a", { href: other.path, ariaCurrent: other === screen ? "page" : null }, other.title);
  part("screens").replaceChildren(...SCREENS.filter(isOpen).map(tab));
  part("title").textContent = screen.title;
  document.title = `${screen.title} · Muster admin`;
  part("actions").replaceChildren(...present(view.actions ?? []));
  part("screen").replaceChildren(...view.parts);
  view.showStats?.(known.stats, isCurrent);
  view.polledView?.load(true);
  part("title").focus({ preventScroll: true });
}

/** @param {"sign-in" | "console" | "waiting"} stage */
function showStage(stage) {
  for (const id of ["sign-in", "console", "waiting"]) part(id).hidden = id !== stage;
  part("screens").hidden = stage !== "console";
  part("sign-out").hidden = stage === "sign-in";
}

/** @type {(identity: Identity) => string} */
const describe = ({ name, role, games, max_hits }) =>
  present([name, role !== name && role, games?.join(", "), max_hits !== undefined && `at most ${max_hits} hits`]).join(" · ");

/** @param {Stats} stats */
function showStats(stats) {
  known = { stats, at: new Date() };
  isCurrent = true;
  // Rebuild the screen at sign-in, and also if a settings change alters the token's role while it is in use.
  if (JSON.stringify(stats.you) !== JSON.stringify(you.identity)) {
    you.identity = stats.you;
    setNote("who", describe(stats.you));
    showStage("console");
    showScreen();
  }
  const games = stats.games.map(({ game }) => game).sort();
  morph(part("games"), element("datalist", { id: "games" }, ...games.map((value) => element("option", { value }))), () => false);
  part("paused").hidden = !stats.paused;
  const { up, stale } = stats.store;
  const outage = !up ? "This front end cannot reach its store. It refuses changes, and what it shows may be stale." : "";
  const recovery = stale ? "The tracker is recovering from a fault, so some of these servers may have gone." : "";
  const unenforced = stats.unenforced_bans ? "Some bans of operators do not hold on this front end, because its geoip.asn_database is not set or lacks them." : "";
  warn(outage || recovery || unenforced);
  view?.showStats?.(stats, true);
}

/** @param {string} trouble */
function warn(trouble) {
  setNote("trouble", trouble);
  part("live").hidden = Boolean(trouble) || !known;
}

async function poll() {
  if (isPolling || !hasToken()) return;
  isPolling = true;
  try {
    showStats((await ask("GET", "stats", { signal: AbortSignal.timeout(TIMEOUT_MS) })).answer);
    view?.polledView?.poll();
  } catch (error) {
    if (isAbandoned(error)) return;
    isCurrent = false;
    warn(`${sentence(error)} ${known ? `This is how things stood at ${clock(known.at)}.` : "Still trying."}`);
    if (known) view?.showStats?.(known.stats, false);
    else showStage("waiting");
  } finally {
    isPolling = false;
  }
}

/** @param {string} reason */
function showSignIn(reason) {
  view = known = undefined;
  showStage("sign-in");
  closeDialogs();
  dismiss();
  warn("");
  for (const id of ["screen", "actions", "games"]) part(id).replaceChildren();
  setNote("who", "");
  setNote("token-error", reason && sentence(reason));
  part("paused").hidden = true;
  document.title = "Sign in · Muster admin";
  tokenField.focus();
}

part("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(tokenField.value);
  tokenField.value = "";
  showStage("waiting");
  poll();
});
part("sign-out").addEventListener("click", () => signOut());
events.addEventListener("signed-out", (event) => showSignIn(/** @type {CustomEvent<string>} */ (event).detail));
events.addEventListener("changed", () => {
  view?.polledView?.load(true);
  poll();
});

document.addEventListener("click", (event) => {
  const link = event.target instanceof Element && event.target.closest("a[href^='/admin/']");
  if (!(link instanceof HTMLAnchorElement) || !view || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.href !== location.href) history.pushState(null, "", link.href);
  showScreen();
  scrollTo(0, 0);
});
addEventListener("popstate", () => view && showScreen());
document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape" && !document.querySelector("dialog[open]")) part("title").focus();
});

document.addEventListener("visibilitychange", () => document.hidden || poll());
setInterval(() => document.hidden || poll(), POLL_MS);
if (hasToken()) {
  showStage("waiting");
  poll();
} else {
  showSignIn("");
}
