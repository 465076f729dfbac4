// The Servers screen, which searches the servers of all games, and the dialogs that unlist a server and erase its
// history.

import { ask, hasRole, segment } from "./api.js";
import { proposeBan, proposeBanOfAll } from "./bans.js";
import { collection } from "./collection.js";
import { confirm } from "./dialog.js";
import { addressOf, element } from "./dom.js";
import { gameField, input, menu, reasonField, suggestingGames } from "./forms.js";
import { showFailure, showNotice } from "./notices.js";
import { box, button, facts, link, present, bidiIsolated, tag, time } from "./parts.js";
import { searched } from "./search.js";
import { counted, splitAddress } from "./words.js";

/** @import { Column } from "./table.js" */
/** @import { Content, Screen, Server, Values } from "./types.js" */

const WAY_BACK = "It comes back if it registers again, as a running server does at its next heartbeat.";

/** @type {(server: Server) => HTMLElement} */
export const nameOf = ({ name }) => bidiIsolated(/[^\s\p{Default_Ignorable_Code_Point}]/u.test(name) ? name : "Unnamed server");

/** @type {(server: Server) => string} */
export const playersOf = ({ players, max_players }) => (max_players ? `${players} / ${max_players}` : String(players));

/** @type {(server: Server) => HTMLElement} */
export const marksOf = ({ country, asn, publisher, account, reachable, queried, hostname, password, private: isPrivate, joinable, draining, tags = [] }) =>
  box(
    "marks",
    country && tag(country),
    asn && tag(asn),
    publisher && tag(`Official: ${publisher}`, "official"),
    account && tag(`Account: ${account}`),
    reachable !== undefined && (reachable ? tag("Reachable", "good") : tag("Unreachable", "bad")),
    queried && tag("Queried"),
    hostname && tag(hostname),
    password && tag("Password"),
    isPrivate && tag("Private"),
    joinable && tag("Joinable"),
    draining && tag("Draining"),
    ...tags.map((text) => tag(`#${text}`)),
  );

/** @param {Server} server */
function confirmUnlisting(server) {
  const { game, ip, port } = server;
  const contents = [facts({ Name: nameOf(server), Game: game }), element("p", {}, WAY_BACK, " A ban keeps it out."), reasonField()];
  confirm(`Unlist ${addressOf(server)}`, contents, "Unlist", async ({ reason }) => {
    await ask("DELETE", `games/${segment(game)}/servers/${ip}/${port}`, { parameters: { reason } });
    showNotice(`Unlisted ${addressOf(server)}. ${WAY_BACK}`);
  });
}

function confirmErasing() {
  const game = gameField();
  Object.assign(game.querySelector("input") ?? {}, { required: true, placeholder: "" });
  const warning = element("p", {}, "This cannot be undone. If the server is listed, a new history begins.");
  const contents = [game, input("Id or IP:PORT", "server", { required: true }), warning, reasonField()];
  confirm("Erase a server's history", contents, "Erase", async ({ game, server, reason }) => {
    await ask("DELETE", `games/${segment(game)}/history/${segment(server)}`, { parameters: { reason } });
    showNotice(`Erased the history of ${server}.`);
  });
}

/** @type {(server: Server) => Content[]} */
export const actionsOn = (server) => [
  button("Unlist…", () => confirmUnlisting(server), addressOf(server)),
  button("Ban…", () => proposeBan(server.ip, server.game), server.ip),
];

/** Builds the search fields that the Servers and Groups screens and the Overview's subnet table share. */
export const serverFields = () => [
  input("Text in any field", "q", { type: "search" }),
  suggestingGames(input("Game", "game")),
  input("IP or network", "network"),
  input("Least players", "min_players", { inputMode: "numeric" }),
  input("Newer than", "max_age", { placeholder: "15m" }),
  input("Older than", "min_age", { placeholder: "1d" }),
];

/** Builds the search fields for the values that servers are grouped by. */
export const groupFields = () => [input("Operator", "asn", { placeholder: "AS64500" }), input("Exact name", "name"), input("Account", "account"), input("Publisher", "publisher")];

/** @type {(values: Values) => Values} */
export const withoutPort = ({ network = "", ...others }) => ({ ...others, network: splitAddress(network)?.ip ?? network });

/** @type {() => (Column<Server> | false)[]} */
const columns = () => [
  ["Server", "main", (server) => {
    const playing = present([server.map, server.mode, server.version]).flatMap((text) => [" · ", bidiIsolated(String(text))]).slice(1);
    return [link("why", { address: addressOf(server) }, nameOf(server)), box("quiet small", ...playing), marksOf(server)];
  }],
  ["Address", "address", addressOf],
  ["Game", "name", (server) => server.game],
  ["Players", "number", (server) => [playersOf(server), server.bots ? box("quiet small", counted(server.bots, "bot")) : ""]],
  ["First seen", "time", (server) => time(server.first_seen)],
  hasRole("moderator") && ["Actions", "actions two", actionsOn],
];

/** @type {Screen} */
export const servers = {
  path: "/admin/servers",
  title: "Servers",
  build() {
    const { form, ...view } = collection({
      name: "servers",
      noun: "server",
      fields: [...serverFields(), ...groupFields(), menu("Order", "sort", [["", "Address"], ["players", "Most players"]])],
      parametersOf: withoutPort,
      columns: columns(),
      keyOf: (server) => `${server.game} ${addressOf(server)}`,
    });
    function banAll() {
      const search = searched(form);
      if (Object.keys(search).some((name) => name !== "sort" && name !== "game")) proposeBanOfAll(withoutPort(search));
      else showFailure("First search for the servers to ban. Without a search, every server would be banned.");
    }
    return { ...view, actions: hasRole("moderator") ? [button("Erase a history…", confirmErasing), button("Ban all found…", banAll)] : [] };
  },
};
