// The Overview screen, which shows the tracker's counts, busiest subnets, largest games and front ends. It
// also has the pause, export and import actions.

import { ask, hasRole, isAdminOfAll, seesAllGames, you } from "./api.js";
import { proposeBan } from "./bans.js";
import { collection } from "./collection.js";
import { confirm } from "./dialog.js";
import { element } from "./dom.js";
import { input, reasonField } from "./forms.js";
import { attempt, showNotice } from "./notices.js";
import { box, button, download, link, panel, bidiIsolated, time } from "./parts.js";
import { fileOf } from "./preview.js";
import { urlParam } from "./search.js";
import { nameOf, serverFields, withoutPort } from "./servers.js";
import { table, update } from "./table.js";
import { counted, grouped } from "./words.js";

/** @import { Column } from "./table.js" */
/** @import { FrontEnd, Screen, Stats, Subnet } from "./types.js" */

/** @param {boolean} paused true to pause registration, and false to resume it */
function confirmPause(paused) {
  const [verb, effect] = paused ? ["Pause", "New servers will be refused, and known ones kept."] : ["Resume", "New servers will be taken again."];
  confirm(`${verb} registration`, [element("p", {}, effect), reasonField()], verb, async ({ reason }) => {
    const { change } = await ask("PUT", "pause", { body: { paused, reason } });
    showNotice(`Registration is ${paused ? "paused" : "open"}.`, change);
  });
}

function exportAll() {
  const save = async () => download("muster-backup.json", JSON.stringify((await ask("GET", "export")).answer));
  attempt("Exporting…", save, "Saved muster-backup.json.");
}

function confirmImport() {
  const effect = "It adds the bans, block lists and rules of an export to what is here, even those lifted since. This cannot be undone in one step.";
  const contents = [element("p", {}, effect), input("File", "file", { type: "file", required: true }), reasonField()];
  confirm("Import a backup", contents, "Import", async ({ reason }, form) => {
    const { bans, rules, blocklists } = (await ask("POST", "import", { parameters: { reason }, body: await fileOf(form) })).answer.added;
    const added = `Added ${counted(bans, "ban")}, ${counted(rules, "rule")} and ${counted(blocklists, "block list")}.`;
    showNotice(bans + rules + blocklists > 0 ? added : "The file has no ban, rule or block list that is not here already.");
  });
}

/** @type {(stats: Stats, isCurrent: boolean) => HTMLElement} */
function tiles({ servers, private_servers, players, bans, rules, blocked_networks, store }, isCurrent) {
  const health = !isCurrent ? "Unknown" : !store.up ? "Down" : store.stale ? "Recovering" : "Up";
  /** @type {(title: string, value: string, className?: string) => HTMLElement} */
  const tile = (title, value, className = "") => box("panel", element("dt", {}, title), element("dd", { className }, value));
  const counts = { Servers: servers, "Private servers": private_servers, Players: players, Bans: bans, Rules: rules, ...(seesAllGames() && { "Blocked networks": blocked_networks }) };
  const shown = Object.entries(counts).map(([title, count]) => tile(title, grouped(count), isCurrent ? "" : "quiet"));
  return element("dl", { id: "tiles", className: "tiles" }, ...shown, tile(`Store: ${store.kind}`, health, health === "Up" ? "" : "bad"));
}

/** @type {Column<Stats["games"][0]>[]} */
const gameColumns = [
  ["Game", "main", ({ game }) => link("servers", { game }, game)],
  ["Servers", "number", ({ servers }) => grouped(servers)],
  ["Players", "number", ({ players }) => grouped(players)],
];

/** @type {Column<FrontEnd>[]} */
const frontEndColumns = [
  ["Host", "main", ({ host, addresses, last_seen }) => [
    bidiIsolated(host),
    ...addresses.filter((address) => /^(http|admin) /.test(address)).map((address) => box("quiet small", address)),
    last_seen && box("bad small", "Not answering since ", time(last_seen)),
  ]],
  ["Release", "name", ({ version }) => version],
  ["Started", "time", ({ started_at }) => time(started_at)],
];

/**
 * Builds a panel whose table scrolls. Its title has the number of rows, because not all of them may be in view.
 * @type {(title: string, count: number, rows: HTMLElement) => HTMLElement}
 */
const scrolling = (title, count, rows) => panel(`${title} (${grouped(count)})`, Object.assign(box("scroll", rows), { tabIndex: 0, role: "group", ariaLabel: title }));

/** @type {(stats: Stats) => HTMLElement} */
const fleet = ({ games, frontends, silent_frontends }) =>
  box(
    "halves",
    scrolling("Largest games", games.length, table("largest", gameColumns, games, ({ game }) => game)),
    seesAllGames() && scrolling("Front ends", frontends.length, table("front-ends", frontEndColumns, [...silent_frontends, ...frontends], ({ id }) => id)),
  );

/** @type {() => (Column<Subnet> | false)[]} */
const subnetColumns = () => [
  ["Subnet", "address main", ({ subnet }) => link("servers", { network: subnet }, subnet)],
  ["Servers", "number", ({ servers }) => grouped(servers)],
  ["Newest", "text", ({ newest }) => nameOf(newest)],
  ["Game", "name", ({ newest }) => newest.game],
  ["Registered", "time", ({ newest }) => time(newest.registered_at)],
  hasRole("moderator") && ["Actions", "actions one", ({ subnet }) => button("Ban…", () => proposeBan(subnet, urlParam("game")), subnet)],
];

/** @type {Screen} */
export const overview = {
  path: "/admin/",
  title: "Overview",
  build() {
    let isPaused = false;
    const pause = button("", () => confirmPause(!isPaused));
    const [counts, halves] = [element("dl", {}), box("")];
    const subnets = collection({
      name: "subnets",
      noun: "subnet",
      fields: serverFields(),
      parametersOf: withoutPort,
      columns: subnetColumns(),
      keyOf: ({ subnet }) => subnet,
    });
    const mayImport = isAdminOfAll() && you.identity?.max_hits === undefined;
    return {
      actions: [isAdminOfAll() && pause, seesAllGames() && button("Export", exportAll), mayImport && button("Import…", confirmImport)],
      parts: [counts, halves, element("h2", {}, "Subnets, by their servers"), ...subnets.parts],
      polledView: subnets.polledView,
      showStats(stats, isCurrent) {
        isPaused = stats.paused;
        pause.textContent = isPaused ? "Resume registration…" : "Pause registration…";
        update(counts, tiles(stats, isCurrent), true);
        update(halves, fleet(stats), true);
      },
    };
  },
};
