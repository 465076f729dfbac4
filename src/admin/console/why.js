// The Why screen, which explains why a host or one of its servers is or is not listed, and shows everything
// that the tracker knows about it.

import { hasRole, segment } from "./api.js";
import { banColumns, proposeBan } from "./bans.js";
import { addressOf, element } from "./dom.js";
import { PolledView } from "./polled_view.js";
import { input } from "./forms.js";
import { box, button, facts, link, panel, bidiIsolated, time } from "./parts.js";
import { urlParam, searchForm } from "./search.js";
import { actionsOn, marksOf, nameOf, playersOf } from "./servers.js";
import { table } from "./table.js";
import { counted, grouped, splitAddress, withReadableTimes } from "./words.js";

/** @import { Content, Explanation, Quotas, Screen, Server } from "./types.js" */

/** The maximum number of servers to show in detail. A hosting company's address may have thousands. */
const MOST_SERVERS = 20;

/** @type {(texts?: string[]) => Content} */
const listed = (texts = []) => texts.length > 0 && element("ul", { className: "names" }, ...texts.map((text) => element("li", {}, bidiIsolated(text))));

/** @param {Server} server */
function card(server) {
  const { game, map, mode, version, bots, id, protocol, meta, description } = server;
  const address = addressOf(server);
  const parts = [
    box("bar", element("h2", { className: "grow" }, link("why", { address }, nameOf(server))), ...(hasRole("moderator") ? actionsOn(server) : [])),
    marksOf(server),
    facts({
      Address: address,
      Game: game,
      Players: playersOf(server) + (bots ? `, with ${counted(bots, "bot")}` : ""),
      Map: map && bidiIsolated(map),
      Mode: mode && bidiIsolated(mode),
      Version: version && bidiIsolated(version),
      Protocol: protocol,
      "First seen": time(server.first_seen),
      Registered: time(server.registered_at),
      Id: id,
      ...Object.fromEntries(Object.entries(meta).map(([key, value]) => [`meta.${key}`, bidiIsolated(value)])),
    }),
    box("wide", facts({ Description: description && bidiIsolated(description), "Playing now": listed(server.player_names), Mods: listed(server.mods) })),
  ];
  return element("section", { id: `card-${game}-${address}`, className: "panel padded stack" }, ...parts);
}

/** @param {Explanation} [explanation] */
function render(explanation) {
  if (!explanation) return [];
  const { ip, subnet, asn, asn_name, summary, listings, bans, quotas, used, rate_limited } = explanation;
  const port = splitAddress(urlParam("address"))?.port;
  const own = listings.filter((server) => !port || server.port === Number(port));
  /** @type {(quota: keyof Quotas) => string} */
  const share = (quota) => `${grouped(used[quota])} of ${grouped(quotas[quota])}`;
  const verdict = element(
    "section",
    { id: `host-${ip}`, className: "panel padded stack" },
    box("bar", element("h2", { className: "grow" }, ip), hasRole("moderator") && button("Ban…", () => proposeBan(ip), `the host ${ip}`)),
    element("ul", { id: "summary" }, ...summary.map((line) => element("li", {}, withReadableTimes(line)))),
    facts({
      "Servers in one game": share("servers_per_ip"),
      Games: share("games_per_ip"),
      "Servers in its subnet": link("servers", { network: subnet }, share("servers_per_subnet")),
      Operator: asn && link("servers", { asn }, bidiIsolated(`${asn} ${asn_name}`)),
      "Rate limits": rate_limited ? "Apply" : "Do not apply",
    }),
  );
  return [
    verdict,
    bans.length > 0 && panel("Bans", table("bans", banColumns(), bans, (ban) => ban.id)),
    ...own.slice(0, MOST_SERVERS).map(card),
    listings.length > Math.min(own.length, MOST_SERVERS) && element("p", {}, link("servers", { network: ip }, listings.length === 1 ? "The other server of this host" : `All ${counted(listings.length, "server")} of this host`)),
  ];
}

function request() {
  const address = urlParam("address");
  const { ip, port = "" } = splitAddress(address) ?? { ip: address };
  return address ? { path: `addresses/${segment(ip)}`, parameters: { port } } : undefined;
}

/** @type {Screen} */
export const why = {
  path: "/admin/why",
  title: "Why",
  build() {
    const form = searchForm([input("An IP or IP:PORT, to learn why it is or is not listed", "address", { type: "search" })], () => polledView.load(true), "Explain");
    const polledView = new PolledView({ form, request, render });
    return { parts: [box("panel", form), box("why", polledView.controls, polledView.body)], polledView };
  },
};
