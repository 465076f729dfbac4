// The admin console: a view of the admin API. The token lives only in this tab.

import { addressOf, byId, element } from "./dom.js";

/** @typedef {{ip: string, port: number, game: string, name: string, registered_at: string}} Server */
/** @typedef {"bans" | "rules"} Kind */

const ROWS = 100;
const POLL_MS = 2000;

const search = byId("search", HTMLFormElement);
const dialog = byId("dialog", HTMLDialogElement);
const sanction = byId("sanction", HTMLFormElement);
const apply = byId("apply", HTMLButtonElement);
/** @type {(id: string) => HTMLElement} */
const part = (id) => byId(id, HTMLElement);

/** @type {Kind} */
let kind = "bans";
let isPaused = false;
let lastCounts = "";

/**
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<any>}
 */
async function ask(method, path, body) {
  const headers = { Authorization: `Bearer ${sessionStorage.token}` };
  const reply = await fetch(`/admin/v1/${path}`, { method, headers, body: JSON.stringify(body) });
  const answer = reply.status === 204 ? null : await reply.json();
  if (reply.ok) return answer;
  if (answer.code === "wrong_key" || answer.code === "rate_limited") signOut();
  throw new Error(answer.detail);
}

/**
 * Does `work`, and shows its failure if it fails.
 * @param {() => Promise<unknown>} work
 * @returns {Promise<void>}
 */
async function attempt(work) {
  try {
    await work();
    part("problem").hidden = true;
  } catch (error) {
    Object.assign(part("problem"), { hidden: false, textContent: messageOf(error) });
    part("problem").scrollIntoView({ block: "nearest" });
  }
}

/** @type {(error: unknown) => string} */
const messageOf = (error) => (error instanceof Error ? error.message : String(error));
/** @type {(text: string) => HTMLElement} */
const cell = (text) => element("td", {}, text);
/** @type {(text: string) => HTMLElement} */
const address = (text) => element("td", { className: "address tight" }, text);
/** @type {(time: string | null) => HTMLElement} */
const when = (time) => element("td", { className: "tight quiet" }, time ? new Date(time).toLocaleString() : "never");
/** @type {(buttons: Record<string, () => unknown>) => HTMLElement} */
const actions = (buttons) =>
  element("td", { className: "actions" }, ...Object.entries(buttons).map(([text, onclick]) => element("button", { onclick }, text)));
/** @type {(method: string, path: string, body?: object) => Promise<void>} */
const change = (method, path, body) => attempt(() => ask(method, path, body).then(refresh));
/** @type {(server: Server) => HTMLElement[]} */
const serverCells = (server) => [address(addressOf(server)), cell(server.game), cell(server.name)];

/** @type {(measure: {reason: string, game?: string, hosting_only?: boolean}) => string} */
const withExtent = ({ reason, game, hosting_only }) => {
  if (game) return `Only in ${game}: ${reason}`;
  return hosting_only ? `Hosting only: ${reason}` : reason;
};

/** @type {Record<string, (item: any) => HTMLElement[]>} */
const collections = {
  subnets: ({ subnet, servers, newest }) => [
    address(subnet),
    cell(servers.toLocaleString()),
    cell(newest.name),
    cell(newest.game),
    actions({ Show: () => narrowTo(subnet), "Ban…": () => propose("bans", subnet) }),
  ],
  servers: (server) => [
    ...serverCells(server),
    when(server.registered_at),
    actions({
      Unlist: () => change("DELETE", `games/${server.game}/servers/${server.ip}/${server.port}`),
      "Ban…": () => propose("bans", server.ip),
    }),
  ],
  bans: (ban) => [
    address(ban.target),
    cell(withExtent(ban)),
    cell(ban.author),
    when(ban.expires_at),
    actions({ Lift: () => change("DELETE", `bans/${ban.id}`) }),
  ],
  rules: (rule) => [
    cell(rule.word),
    cell(withExtent(rule)),
    cell(rule.author),
    actions({ Remove: () => change("DELETE", `rules/${rule.id}`) }),
  ],
  audit: (entry) => [when(entry.at), ...[entry.author, entry.action, entry.target, entry.reason].map(cell)],
};

/**
 * @param {string} id
 * @param {HTMLElement[][]} rows
 */
function fill(id, rows) {
  const shown = rows.length ? rows : [[element("td", { className: "empty", colSpan: 5 }, "None")]];
  byId(id, HTMLTableElement).tBodies[0].replaceChildren(...shown.map((cells) => element("tr", {}, ...cells)));
}

/** @param {string} name */
async function load(name) {
  const query = new URLSearchParams({ limit: String(name === "subnets" ? 10 : ROWS) });
  if (name === "subnets" || name === "servers") {
    new FormData(search).forEach((value, key) => value && query.set(key, String(value).trim()));
  }
  const { total, [name]: items } = await ask("GET", `${name}?${query}`);
  part(`${name}-total`).textContent = items.length < total ? `${items.length} of ${total.toLocaleString()}` : String(total);
  fill(name, items.map(collections[name]));
}

/** @returns {Promise<boolean>} whether another admin has changed the bans or the rules */
async function loadCounts() {
  const stats = await ask("GET", "stats");
  const tiles = {
    Servers: stats.servers,
    Players: stats.players,
    Bans: stats.bans,
    "Blocked networks": stats.blocked_networks,
    "Front ends": stats.frontends.length,
    Store: stats.store.up ? (stats.store.stale ? "recovering" : "up") : "down",
  };
  part("counts").replaceChildren(
    ...Object.entries(tiles).map(([name, value]) =>
      element("div", { className: "panel" }, element("dt", {}, name), element("dd", {}, value.toLocaleString())),
    ),
  );
  isPaused = stats.paused;
  part("paused").hidden = !isPaused;
  part("pause").textContent = isPaused ? "Resume registration" : "Pause registration";
  part("who").textContent = `${stats.you.name} (${stats.you.role})`;
  const before = lastCounts;
  lastCounts = String([stats.bans, stats.rules, stats.blocked_networks, isPaused]);
  return before !== lastCounts;
}

async function refresh() {
  await loadCounts();
  await Promise.all(Object.keys(collections).map(load));
  showConsole(true);
}

/** @param {string} network */
function narrowTo(network) {
  search.network.value = network;
  search.requestSubmit();
}

/**
 * @param {Kind} wanted
 * @param {string} subject
 */
function propose(wanted, subject) {
  kind = wanted;
  sanction.reset();
  byId("subject", HTMLInputElement).value = subject;
  part("dialog-title").textContent = kind === "bans" ? "New ban" : "New word rule";
  part("subject-label").textContent = kind === "bans" ? "IP, network or IP:port" : "Word";
  part("ban-options").hidden = kind !== "bans";
  forgetPreview();
  dialog.showModal();
  if (subject) sanction.reason.focus();
}

/** What is applied is always what was previewed. */
function forgetPreview() {
  apply.disabled = part("preview").hidden = true;
  part("verdict").textContent = "";
}

/** @param {boolean} isDryRun */
async function submitSanction(isDryRun) {
  const { subject, reason, duration, force } = Object.fromEntries(new FormData(sanction));
  const body = kind === "bans" ? { target: subject, reason, duration: duration || undefined, force: Boolean(force) } : { word: subject, reason };
  try {
    apply.disabled = true;
    const { hits } = await ask("POST", `${kind}?dry_run=${isDryRun}`, body);
    if (!isDryRun) {
      dialog.close();
      return attempt(refresh);
    }
    const textContent = `This would unlist ${hits.total.toLocaleString()} server${hits.total === 1 ? "" : "s"}.`;
    Object.assign(part("verdict"), { className: "", textContent });
    fill("hits", hits.servers.map(serverCells));
    apply.disabled = part("preview").hidden = false;
  } catch (error) {
    Object.assign(part("verdict"), { className: "bad", textContent: messageOf(error) });
  }
}

/** @param {boolean} isSignedIn */
function showConsole(isSignedIn) {
  part("console").hidden = part("who").hidden = part("sign-out").hidden = !isSignedIn;
  part("sign-in").hidden = isSignedIn;
}

function signOut() {
  sessionStorage.removeItem("token");
  showConsole(false);
}

/**
 * @param {HTMLFormElement} form
 * @param {(event: SubmitEvent) => unknown} handle
 */
function onSubmit(form, handle) {
  form.onsubmit = (event) => {
    event.preventDefault();
    handle(event);
  };
}

const signIn = byId("sign-in", HTMLFormElement);
onSubmit(signIn, () => {
  sessionStorage.token = signIn.token.value.trim();
  signIn.reset();
  attempt(refresh);
});
onSubmit(search, () => attempt(refresh));
onSubmit(sanction, (event) => submitSanction(event.submitter !== apply));
byId("subject", HTMLInputElement).oninput = forgetPreview;
part("sign-out").onclick = signOut;
part("cancel").onclick = () => dialog.close();
part("new-ban").onclick = () => propose("bans", "");
part("new-rule").onclick = () => propose("rules", "");
part("pause").onclick = () => change("PUT", "pause", { paused: !isPaused });

// Only the counts are polled: a search reads every server, and rows must not move under the pointer.
setInterval(async () => {
  if (!sessionStorage.token || document.hidden) return;
  try {
    if (await loadCounts()) await Promise.all(["bans", "rules", "audit"].map(load));
  } catch (error) {
    await attempt(() => Promise.reject(error));
  }
}, POLL_MS);

if (sessionStorage.token) attempt(refresh);
else showConsole(false);
