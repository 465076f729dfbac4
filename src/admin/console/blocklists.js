// The Block lists screen, and the actions that import, download and remove a block list.

import { ask, isAdminOfAll, segment } from "./api.js";
import { collection } from "./collection.js";
import { confirm } from "./dialog.js";
import { check, input, reasonField } from "./forms.js";
import { attempt, showNotice } from "./notices.js";
import { box, button, download, facts, bidiIsolated, tag, time } from "./parts.js";
import { fileOf, propose } from "./preview.js";
import { FORCE, counted, grouped } from "./words.js";

/** @import { Column } from "./table.js" */
/** @import { Preview } from "./preview.js" */
/** @import { Blocklist, Outcome, Screen } from "./types.js" */

/** @type {(name: string) => string} */
const pathOf = (name) => `blocklists/${segment(name)}`;

/** @type {(name: string) => Promise<string>} */
const networksOf = async (name) => (await ask("GET", pathOf(name))).answer;

function proposeImport(name = "", isHostingOnly = false) {
  const fields = [
    input("Name", "name", { value: name, required: true }),
    input("File", "file", { type: "file", required: true }),
    reasonField(undefined, false),
    box("bar", check("Let its players read lists", "hosting_only", isHostingOnly), check(FORCE, "force")),
  ];
  propose("Import a block list", fields, async ({ name, force, hosting_only }, signal, form) => {
    const body = await fileOf(form);
    /** @type {Blocklist & Outcome & {skipped: number}} */
    const outcome = (await ask("PUT", pathOf(name), { parameters: { dry_run: true, force, hosting_only }, body, signal })).answer;
    /** @type {Blocklist[]} */
    const lists = (await ask("GET", "blocklists", { signal })).answer.blocklists;
    const old = lists.find((list) => list.name === name);
    /** @type {Preview["apply"]} */
    async function apply(reason, expected_hits) {
      const { answer, change } = await ask("PUT", pathOf(name), { parameters: { force, hosting_only, reason, expected_hits }, body });
      showNotice(`Imported ${counted(answer.networks, "network")} as ${name}, and unlisted ${counted(answer.hits.total, "server")}.`, change);
    }
    const replaces = old && `A list of ${counted(old.networks, "network")}`;
    return { outcome, facts: { Networks: grouped(outcome.networks), "Skipped lines": grouped(outcome.skipped), Replaces: replaces }, apply };
  });
}

/** @param {Blocklist} list */
function confirmRemoval({ name, networks }) {
  confirm(`Remove the block list ${name}`, [facts({ Networks: grouped(networks) }), reasonField()], "Remove", async ({ reason }) => {
    const { change } = await ask("DELETE", pathOf(name), { parameters: { reason } });
    showNotice(`Removed the block list ${name}.`, change);
  });
}

/** @type {(name: string) => Promise<void>} */
const save = (name) => attempt("Fetching…", async () => download(`${name}.txt`, await networksOf(name)), `Saved ${name}.txt.`);

/** @type {() => Column<Blocklist>[]} */
const columns = () => [
  ["Name", "main", (list) => [list.name, list.hosting_only && " ", list.hosting_only && tag("Hosting only")]],
  ["Networks", "number", (list) => grouped(list.networks)],
  ["By", "name", (list) => bidiIsolated(list.author)],
  ["Imported", "time", (list) => time(list.updated_at)],
  ["Actions", "actions three", (list) => [
    button("Download", () => save(list.name), list.name),
    isAdminOfAll() && button("Replace…", () => proposeImport(list.name, list.hosting_only), list.name),
    isAdminOfAll() && button("Remove…", () => confirmRemoval(list), list.name),
  ]],
];

/** @type {Screen} */
export const blocklists = {
  path: "/admin/blocklists",
  title: "Block lists",
  needsAllGames: true,
  build: () => ({
    actions: [isAdminOfAll() && button("Import…", () => proposeImport())],
    ...collection({
      name: "blocklists",
      noun: "block list",
      fields: [input("Text in a name or author", "q", { type: "search" })],
      columns: columns(),
      keyOf: (list) => `${list.name} ${list.updated_at}`,
    }),
  }),
};
