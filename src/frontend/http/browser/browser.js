// Keeps the server browser live. The tracker sorts, filters and pages, so an event is only the cue
// to fetch the page's list again, which every visitor shares from the tracker's cache.

import { addressOf, byId, element } from "./dom.js";

/**
 * @typedef {{ip: string, port: number, name: string, map: string, mode: string, players: number,
 *   max_players: number, password: boolean}} Server
 */

const PAUSE_MS = 700;
const POLL_MS = 3000;
/** A game with more events between two fetches always has news, and is cheaper to poll. */
const BUSY_EVENTS = 100;

/** @type {(id: string) => HTMLElement} */
const part = (id) => byId(id, HTMLElement);
/** @type {(ms: number) => Promise<void>} */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
/** @type {(count: number, noun: string) => string} */
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
/** @type {(text: string) => string} */
const plain = (text) => text.replace(/\^(\d|x[\da-fA-F]{3})/g, "");

/**
 * @param {string} url
 * @param {(answer: any) => void} show
 * @returns {Promise<boolean>} whether it worked
 */
async function load(url, show) {
  const answer = await fetch(url).then((reply) => (reply.ok ? reply.json() : null)).catch(() => null);
  part("live").hidden = !answer;
  if (answer) show(answer);
  return Boolean(answer);
}

/**
 * Puts `children` in `parent`, moving as few as it can, and keeps the focus.
 * @param {Element} parent
 * @param {Element[]} children
 */
function arrange(parent, children) {
  const focused = document.activeElement;
  [...parent.children].filter((child) => !children.includes(child)).forEach((child) => child.remove());
  children.forEach((child, n) => parent.children[n] === child || parent.insertBefore(child, parent.children[n] ?? null));
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** @param {HTMLElement} list */
async function followGames(list) {
  /** @param {{game: string, servers: number, players: number}} counts */
  const card = ({ game, servers, players }) => {
    const link = element("a", { className: "panel", href: `/games/${game}` }, element("strong", {}, game), element("span", { className: "quiet" }));
    const item = [...list.children].find((old) => old.querySelector("strong")?.textContent === game) ?? element("li", {}, link);
    item.querySelectorAll("span").forEach((span) => (span.textContent = `${counted(servers, "server")} · ${counted(players, "player")}`));
    return item;
  };
  for (;; await sleep(POLL_MS)) {
    if (document.hidden) continue;
    await load("/v1/games", ({ games }) => {
      arrange(list, games.map(card));
      part("nothing").hidden = games.length > 0;
    });
  }
}

/**
 * @param {HTMLTableElement} table
 * @param {Server} server
 * @returns {Element}
 */
function rowOf(table, server) {
  const address = addressOf(server);
  const known = [...table.tBodies[0].rows].find((row) => row.dataset.address === address);
  const row = known ?? /** @type {HTMLElement} */ (byId("row", HTMLTemplateElement).content.children[0].cloneNode(true));
  /** @type {Record<string, string>} */
  const texts = {
    address,
    name: plain(server.name).trim() ? plain(server.name) : "Unnamed server",
    map: plain(server.map),
    mode: plain(server.mode),
    players: server.max_players ? `${server.players} / ${server.max_players}` : String(server.players),
    password: "Password",
  };
  row.dataset.address = address;
  for (const field of /** @type {NodeListOf<HTMLElement>} */ (row.querySelectorAll("[data-field]"))) {
    const name = field.dataset.field ?? "";
    // Only if it differs, so that a selection survives.
    if (field.textContent !== texts[name]) field.textContent = texts[name];
    field.hidden = name === "password" && !server.password;
  }
  Object.assign(row.querySelector("progress") ?? {}, { max: server.max_players || 1, value: server.players, hidden: !server.max_players });
  Object.assign(row.querySelector("button") ?? {}, { hidden: false, ariaLabel: `Copy ${address}` });
  return row;
}

/** @param {HTMLButtonElement} button */
async function copyAddress(button) {
  const address = /** @type {HTMLElement} */ (button.previousElementSibling);
  // Browsers give `navigator.clipboard` only to HTTPS pages.
  getSelection()?.selectAllChildren(address);
  const copied = await navigator.clipboard?.writeText(address.innerText).then(() => true, () => false);
  if (!copied && !document.execCommand("copy")) return;
  button.textContent = part("announcement").textContent = "Copied";
  await sleep(1500);
  button.textContent = "Copy";
  part("announcement").textContent = "";
}

/** @param {HTMLTableElement} table */
async function followServers(table) {
  const game = `/v1/games/${table.dataset.game}`;
  /** @type {(changes: Record<string, string>) => URLSearchParams} */
  const query = (changes) => new URLSearchParams({ ...Object.fromEntries(new URLSearchParams(location.search)), ...changes });
  table.onclick = ({ target }) => target instanceof HTMLButtonElement && copyAddress(target);

  let news = 1;
  const events = new EventSource(`${game}/events?${query({ limit: "1", cursor: "" })}`);
  for (const name of ["snapshot", "upsert", "remove", "error"]) events.addEventListener(name, () => news++);

  for (;; await sleep(events.readyState === EventSource.CLOSED ? POLL_MS : PAUSE_MS)) {
    if (news > BUSY_EVENTS) events.close();
    if (document.hidden || (!news && events.readyState !== EventSource.CLOSED)) continue;
    news = 0;
    let isSettled = false;
    await load(`${game}/servers?${query({ limit: table.dataset.limit ?? "" })}`, ({ servers, total, next, stale }) => {
      arrange(table.tBodies[0], servers.map((/** @type {Server} */ server) => rowOf(table, server)));
      part("total").textContent = counted(total, "server");
      part("nothing").hidden = servers.length > 0;
      part("stale").hidden = !stale;
      Object.assign(part("next"), { hidden: !next, href: `?${query({ cursor: next ?? "" })}` });
      // A list of more than 1,000 may be a moment older than the event that called for it.
      isSettled = !stale && total <= 1000;
    });
    if (!isSettled) news++;
  }
}

if (document.getElementById("servers")) followServers(byId("servers", HTMLTableElement));
else followGames(part("games"));
