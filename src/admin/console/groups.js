// The Groups screen, which counts servers by their network operator, name, age, account or publisher. A flood of fake
// servers shows as one large group, and each group links to its servers.

import { hasRole } from "./api.js";
import { proposeBan } from "./bans.js";
import { collection } from "./collection.js";
import { menu } from "./forms.js";
import { bidiIsolated, button, link } from "./parts.js";
import { searched, urlParam } from "./search.js";
import { groupFields, serverFields, withoutPort } from "./servers.js";
import { grouped } from "./words.js";

/** @import { Column } from "./table.js" */
/** @import { Group, Screen, Values } from "./types.js" */

const WAYS = [["asn", "Operator"], ["name", "Name"], ["age", "Age"], ["account", "Account"], ["publisher", "Publisher"]];

/** @type {(group: Group) => string} */
const titleOf = ({ label, filter }) => (filter.asn ? `${filter.asn} ${label}` : label || "Unnamed server");

/**
 * Returns the search of the Servers screen that finds a group's servers: the search that the group was counted in,
 * narrowed by the group's own filter.
 * @type {(search: Values, group: Group) => Values}
 */
function searchFor(search, { filter }) {
  const both = { ...search, ...filter };
  delete both.by;
  return both;
}

/** @type {(search: () => Values) => (Column<Group> | false)[]} */
const columns = (search) => [
  ["Group", "main", (group) => link("servers", searchFor(search(), group), bidiIsolated(titleOf(group)))],
  ["Servers", "number", ({ servers }) => grouped(servers)],
  ["Players", "number", ({ players }) => grouped(players)],
  hasRole("moderator") && ["Actions", "actions one", ({ filter: { asn } }) => asn && button("Ban…", () => proposeBan(asn, urlParam("game"), true), asn)],
];

/** @type {Screen} */
export const groups = {
  path: "/admin/groups",
  title: "Groups",
  build({ has_asn_database }) {
    const ways = WAYS.filter(([by]) => by !== "asn" || has_asn_database);
    /** @type {ReturnType<typeof collection>} */
    const view = collection({
      name: "groups",
      noun: "group",
      fields: [...serverFields(), ...groupFields(), menu("Group by", "by", ways)],
      parametersOf: (values) => ({ by: ways[0][0], ...withoutPort(values) }),
      columns: columns(() => searched(view.form)),
      keyOf: ({ filter }) => new URLSearchParams(filter).toString(),
    });
    return view;
  },
};
