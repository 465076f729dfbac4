// The Watched screen, and the dialogs that add, import and remove watched servers.

import { ask, hasRole, segment } from "./api.js";
import { collection } from "./collection.js";
import { confirm } from "./dialog.js";
import { gameField, input, menu, reasonField } from "./forms.js";
import { showFailure, showNotice } from "./notices.js";
import { box, button, facts, bidiIsolated, tag, time } from "./parts.js";
import { fileOf } from "./preview.js";
import { counted, sentence } from "./words.js";

/** @import { Column } from "./table.js" */
/** @import { Screen, WatchedServer } from "./types.js" */

const STATES = { up: ["Up", "good"], down: ["Down", "bad"], waiting: ["Not asked yet", ""] };

/** @type {(game?: string) => string} */
const pathOf = (game = "") => `games/${segment(game)}/watched`;

function oneGameField() {
  const field = gameField();
  Object.assign(field.querySelector("input") ?? {}, { placeholder: "", required: true });
  return field;
}

function confirmAddition() {
  const fields = [
    oneGameField(),
    input("Address, as players type it", "address", { required: true, placeholder: "play.example.org or 192.0.2.7:27015" }),
    input("Query port, if it is another", "query_port", { type: "number", min: "1", max: "65535" }),
  ];
  confirm("Watch a server", fields, "Watch", async ({ game, address, query_port }) => {
    const { answer } = await ask("POST", pathOf(game), { body: { address, query_port: query_port ? Number(query_port) : undefined } });
    showNotice(`Watching ${answer.address}.`);
  });
}

function confirmImport() {
  const fields = [oneGameField(), input("File, with a line for each server or a table with titles", "file", { type: "file", required: true })];
  confirm("Import servers", fields, "Import", async ({ game }, form) => {
    /** @type {{added: number, known: number, skipped: number, warnings: string[]}} */
    const { added, known, skipped, warnings } = (await ask("POST", `${pathOf(game)}/import`, { body: await fileOf(form) })).answer;
    const news = `Added ${counted(added, "server")}${known ? `, and already had ${known}` : ""}.`;
    if (skipped) showFailure(`${news} Skipped ${counted(skipped, "line")}. ${warnings.slice(0, 3).map(sentence).join(" ")}`);
    else showNotice(news);
  });
}

/** @param {WatchedServer} server */
function confirmRemoval({ id, game, address, name }) {
  confirm(`Stop watching ${address}`, [facts({ Game: game, Name: name && bidiIsolated(name) }), reasonField(undefined, false)], "Remove", async ({ reason }) => {
    await ask("DELETE", `${pathOf(game)}/${id}`, { parameters: { reason } });
    showNotice(`Removed ${address}.`);
  });
}

/** @type {(server: WatchedServer) => HTMLElement} */
const marksOf = ({ state, submitted, query_port }) =>
  box("marks", tag(STATES[state][0] ?? state, STATES[state][1]), submitted && tag("Submitted"), query_port !== undefined && tag(`Query port ${query_port}`));

/** @type {() => (Column<WatchedServer> | false)[]} */
const columns = () => [
  ["Address", "subject main", (server) => [server.address, marksOf(server)]],
  ["Name, or why it is down", "text", ({ name, problem }) => bidiIsolated(problem ? sentence(problem) : (name ?? ""))],
  ["Game", "name", (server) => server.game],
  ["Since", "time", (server) => time(server.since)],
  hasRole("moderator") && ["Actions", "actions one", (server) => button("Remove…", () => confirmRemoval(server), server.address)],
];

/** @type {Screen} */
export const watched = {
  path: "/admin/watched",
  title: "Watched",
  build: () => ({
    actions: hasRole("moderator") ? [button("Watch a server…", confirmAddition), button("Import…", confirmImport)] : [],
    ...collection({
      name: "watched",
      noun: "watched server",
      fields: [
        input("Address, name or problem", "q", { type: "search" }),
        menu("State", "state", [["", "Any"], ...Object.entries(STATES).map(([state, [text = ""]]) => [state, text])]),
      ],
      columns: columns(),
      keyOf: (server) => server.id,
    }),
  }),
};
