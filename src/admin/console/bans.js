// The Bans screen, and the dialogs that add and lift bans.

import { ask, hasRole, seesAllGames } from "./api.js";
import { collection } from "./collection.js";
import { confirm } from "./dialog.js";
import { addressOf } from "./dom.js";
import { check, gameField, input, reasonField } from "./forms.js";
import { showNotice } from "./notices.js";
import { box, button, facts, link, bidiIsolated, time } from "./parts.js";
import { propose } from "./preview.js";
import { FORCE, counted, extentOf, grouped } from "./words.js";

/** @import { Column } from "./table.js" */
/** @import { Preview } from "./preview.js" */
/** @import { Ban, Outcome, Screen, Server, Values } from "./types.js" */

/** The most targets that the tracker bans as one change. */
const MOST_TARGETS = 10_000;

/** @type {(ban: Ban) => HTMLElement | string} */
const endOf = ({ expires_at }) => (expires_at ? time(expires_at) : "Never");

/** @type {(ban: Ban) => Record<string, HTMLElement | string>} */
const factsOf = (ban) => ({ Target: ban.target, Stops: extentOf(ban), Ends: endOf(ban) });

const durationField = () => input("Duration", "duration", { placeholder: "7d, or empty for no end" });

/**
 * @param {string} game the game to preselect, if the token is restricted to some games
 * @param {boolean} isForNewServers whether to start with the ban limited to new servers
 */
export function proposeBan(target = "", game = "", isForNewServers = false) {
  const fields = [
    input("Target: an IP, a network, IP:PORT, id:HEX, account:NAME or an operator such as AS64500", "target", { value: target, required: true }),
    reasonField("Reason, which the client is shown"),
    box("pair", durationField(), gameField("In the game", game)),
    box("bar", check("Refuse only new servers", "new_servers_only", isForNewServers), seesAllGames() && check("Let its players read lists", "hosting_only"), check(FORCE, "force")),
  ];
  /** @type {Parameters<typeof propose>[2]} */
  const dryRun = async (values, signal) => {
    const flags = { hosting_only: Boolean(values.hosting_only), new_servers_only: Boolean(values.new_servers_only), force: Boolean(values.force) };
    const body = { ...values, ...flags, reason: "" };
    /** @type {Ban & Outcome & {asn_name?: string}} */
    const outcome = (await ask("POST", "bans", { parameters: { dry_run: true }, body, signal })).answer;
    /** @type {Preview["apply"]} */
    async function apply(reason, expected_hits) {
      const { answer: ban, change } = await ask("POST", "bans", { parameters: { expected_hits }, body: { ...body, reason } });
      const effect = ban.new_servers_only ? " from hosting new servers" : `, and unlisted ${counted(ban.hits.total, "server")}`;
      showNotice(`Banned ${ban.target}${effect}.`, change);
    }
    return { outcome, facts: { ...factsOf(outcome), Operator: outcome.asn_name && bidiIsolated(outcome.asn_name) }, apply };
  };
  propose("New ban", fields, dryRun, Boolean(target));
}

/**
 * Opens the dialog that bans every server that a search finds, each by its id or else by its address. Apply bans
 * the servers that the preview found, and none that have registered since.
 * @param {Values} search the parameters of `/servers`
 */
export function proposeBanOfAll(search) {
  const fields = [reasonField("Reason, which the servers are shown"), box("pair", durationField(), !seesAllGames() && gameField("In the game", search.game))];
  /** @type {Parameters<typeof propose>[2]} */
  const dryRun = async ({ duration, game = search.game }, signal) => {
    /** @type {{servers: Server[], total: number}} */
    const { servers, total } = (await ask("GET", "servers", { parameters: { ...search, game, limit: MOST_TARGETS }, signal })).answer;
    if (total === 0) throw new Error("The search finds no server.");
    if (total > MOST_TARGETS) throw new Error(`The search finds ${grouped(total)} servers, and one change can ban at most ${grouped(MOST_TARGETS)}. Narrow it.`);
    const body = { targets: servers.map((server) => (server.id ? `id:${server.id}` : addressOf(server))), duration, game };
    /** @type {{bans: Ban[]} & Outcome} */
    const outcome = (await ask("POST", "bans", { parameters: { dry_run: true }, body: { ...body, reason: "" }, signal })).answer;
    /** @type {Preview["apply"]} */
    async function apply(reason, expected_hits) {
      const { answer, change } = await ask("POST", "bans", { parameters: { expected_hits }, body: { ...body, reason } });
      showNotice(`Made ${counted(answer.bans.length, "ban")}, and unlisted ${counted(answer.hits.total, "server")}.`, change);
    }
    const byId = outcome.bans.filter(({ target }) => target.startsWith("id:")).length;
    return { outcome, facts: { "Banned by id": grouped(byId), "Banned by IP and port": grouped(outcome.bans.length - byId), Ends: endOf(outcome.bans[0]) }, apply };
  };
  propose("Ban all that the search finds", fields, dryRun, true);
}

/** @param {Ban} ban */
function confirmLift(ban) {
  const contents = [facts({ ...factsOf(ban), By: bidiIsolated(ban.author) }), facts({ "Banned for": bidiIsolated(ban.reason) }), reasonField()];
  confirm(`Lift the ban of ${ban.target}`, contents, "Lift", async ({ reason }) => {
    const { headers, change } = await ask("DELETE", `bans/${ban.id}`, { parameters: { reason } });
    const remaining = headers.get("Muster-Remaining-Bans")?.split(",").length;
    const others = remaining ? [" It is still held by ", link("bans", { q: ban.target }, counted(remaining, "other ban")), "."] : [];
    const lists = headers.get("Muster-Remaining-Blocklists")?.split(", ").map((name) => ` The block list ${name} still holds it.`) ?? [];
    showNotice([`Lifted the ban of ${ban.target}.`, ...others, ...lists], change);
  });
}

/** @type {() => (Column<Ban> | false)[]} */
export const banColumns = () => [
  ["Target", "address main", (ban) => ban.target],
  ["Reason", "text", (ban) => bidiIsolated(ban.reason)],
  ["Stops", "name", extentOf],
  ["By", "name", (ban) => bidiIsolated(ban.author)],
  ["Made", "time", (ban) => time(ban.created_at)],
  ["Ends", "time", endOf],
  hasRole("moderator") && ["Actions", "actions one", (ban) => button("Lift…", () => confirmLift(ban), ban.target)],
];

/** @type {Screen} */
export const bans = {
  path: "/admin/bans",
  title: "Bans",
  build: () => ({
    actions: [hasRole("moderator") && button("New ban…", () => proposeBan())],
    ...collection({
      name: "bans",
      noun: "ban",
      fields: [input("An address, a network or another target, or text in a reason, author or game", "q", { type: "search" })],
      columns: banColumns(),
      keyOf: (ban) => ban.id,
    }),
  }),
};
