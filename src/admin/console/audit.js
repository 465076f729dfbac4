// The Audit screen, which lists the changes that admins have made, and the dialog that undoes one.

import { hasRole } from "./api.js";
import { collection } from "./collection.js";
import { confirm } from "./dialog.js";
import { input, reasonField } from "./forms.js";
import { undo } from "./notices.js";
import { bidiIsolated, button, facts, tag, time } from "./parts.js";
import { withReadableTimes } from "./words.js";

/** @import { Column } from "./table.js" */
/** @import { AuditEntry, Screen } from "./types.js" */

/** @type {(entry: AuditEntry) => boolean} */
const mayUndo = ({ action, undoable = false }) => undoable && hasRole(/^(ban|rule)\./.test(action) ? "moderator" : "admin");

/** @param {AuditEntry} entry */
function confirmUndo({ id, action, target, author, at }) {
  const contents = [facts({ On: target && bidiIsolated(withReadableTimes(target)), By: bidiIsolated(author), When: time(at) }), reasonField()];
  confirm(`Undo ${action}`, contents, "Undo", ({ reason }) => undo(id, reason));
}

/** @type {() => (Column<AuditEntry> | false)[]} */
const columns = () => [
  ["Action", "subject main", (entry) => entry.action],
  ["On", "text", ({ target, game }) => [bidiIsolated(withReadableTimes(target)), game && " ", game && tag(game)]],
  ["Reason", "text", ({ reason }) => reason && bidiIsolated(reason)],
  ["By", "name", (entry) => bidiIsolated(entry.author)],
  ["When", "time", (entry) => time(entry.at)],
  hasRole("moderator") && ["Actions", "actions one", (entry) => mayUndo(entry) && button("Undo…", () => confirmUndo(entry), `${entry.action} ${withReadableTimes(entry.target)}`)],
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
      columns: columns(),
      keyOf: (entry) => entry.id,
    }),
};
