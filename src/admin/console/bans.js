// The Bans screen, and the dialogs that add and lift a ban.

import { ask, hasRole, seesAllGames } from "./api.js";
import { collection } from "./collection.js";
import { confirm } from "./dialog.js";
import { check, gameField, input, reasonField } from "./forms.js";
import { showNotice } from "./notices.js";
import { box, button, facts, link, bidiIsolated, time } from "./parts.js";
import { propose } from "./preview.js";
import { FORCE, counted, extentOf, splitAddress } from "./words.js";

/** @import { Column } from "./table.js" */
/** @import { Ban, Outcome, Screen } from "./types.js" */

/** @type {(ban: Ban) => HTMLElement | string} */
const endOf = ({ expires_at }) => (expires_at ? time(expires_at) : "Never");

/** @type {(ban: Ban) => Record<string, HTMLElement | string>} */
const factsOf = (ban) => ({ Target: ban.target, Stops: extentOf(ban), Ends: endOf(ban) });

/** @type {(ban: Ban, reason: string) => ReturnType<typeof ask>} */
const lift = ({ id }, reason) => ask("DELETE", `bans/${id}`, { parameters: { reason } });

/**
 * Undoes the lifting of a ban, by adding it again under a new id with its original expiry time.
 * @param {Ban} ban
 */
async function restore({ target, reason, expires_at, game, hosting_only }) {
  const seconds = expires_at && Math.ceil((Date.parse(expires_at) - Date.now()) / 1000);
  const duration = expires_at ? `${Math.max(Number(seconds), 1)}s` : undefined;
  await ask("POST", "bans", { body: { target, reason, duration, game, hosting_only, force: true } });
}

/** @param {string} game the game to preselect, if the token is restricted to some games */
export function proposeBan(target = "", game = "") {
  const fields = [
    input("Target: an IP, a network or IP:PORT", "target", { value: target, required: true }),
    reasonField("Reason, which the client is shown"),
    box("pair", input("Duration", "duration", { placeholder: "7d, or empty for no end" }), gameField("In the game", game)),
    box("bar", seesAllGames() && check("Let its players read lists", "hosting_only"), check(FORCE, "force")),
  ];
  /** @type {Parameters<typeof propose>[2]} */
  const dryRun = async (values, signal) => {
    const body = { ...values, reason: "", hosting_only: Boolean(values.hosting_only), force: Boolean(values.force) };
    /** @type {Ban & Outcome} */
    const outcome = (await ask("POST", "bans", { parameters: { dry_run: true }, body, signal })).answer;
    /** @param {string} reason */
    async function apply(reason) {
      /** @type {Ban & Outcome} */
      const ban = (await ask("POST", "bans", { body: { ...body, reason } })).answer;
      showNotice(`Banned ${ban.target}, and unlisted ${counted(ban.hits.total, "server")}.`, () => lift(ban, "undone"));
    }
    return { outcome, facts: factsOf(outcome), apply };
  };
  propose("New ban", fields, dryRun, Boolean(target));
}

/** @param {Ban} ban */
function confirmLift(ban) {
  const contents = [facts({ ...factsOf(ban), By: bidiIsolated(ban.author) }), facts({ "Banned for": bidiIsolated(ban.reason) }), reasonField()];
  confirm(`Lift the ban of ${ban.target}`, contents, "Lift", async ({ reason }) => {
    const remaining = (await lift(ban, reason)).headers.get("Muster-Remaining-Bans")?.split(",").length;
    const others = remaining ? [" It is still held by ", link("bans", { q: ban.target.replace(/\/.*/, "") }, counted(remaining, "other ban")), "."] : [];
    showNotice([`Lifted the ban of ${ban.target}.`, ...others], () => restore(ban));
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
      fields: [input("An IP that is covered, or text in a target, reason, author or game", "q", { type: "search" })],
      parametersOf: ({ q = "" }) => {
        const ip = splitAddress(q)?.ip ?? "";
        return { ip, q: ip ? "" : q };
      },
      columns: banColumns(),
      keyOf: (ban) => ban.id,
    }),
  }),
};
