// The Audit screen, which lists the changes that admins have made.

import { collection } from "./collection.js";
import { input } from "./forms.js";
import { bidiIsolated, tag, time } from "./parts.js";

/** @import { Column } from "./table.js" */
/** @import { AuditEntry, Screen } from "./types.js" */

/** @type {Column<AuditEntry>[]} */
const columns = [
  ["Action", "subject main", (entry) => entry.action],
  ["On", "text", ({ target, game }) => [bidiIsolated(target), game && " ", game && tag(game)]],
  ["Reason", "text", ({ reason }) => reason && bidiIsolated(reason)],
  ["By", "name", (entry) => bidiIsolated(entry.author)],
  ["When", "time", (entry) => time(entry.at)],
];

/** @type {Screen} */
export const audit = {
  path: "/admin/audit",
  title: "Audit",
  build: () =>
    collection({
      name: "audit",
      noun: "change",
      fields: [input("Text in an action, target, reason, author or game", "q", { type: "search" })],
      columns,
      keyOf: (entry) => entry.id,
    }),
};
