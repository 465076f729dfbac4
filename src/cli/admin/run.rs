//! Runs each admin command, by sending its requests to the admin API and printing the reply.

use std::io::{Write, stdout};
use std::net::SocketAddr;

use anyhow::{Result, ensure};
use http::Method;
use serde_json::{Value, json};

use super::admin_client::{AdminClient, QueryParameters, collection_name};
use super::{
    AdminCommand, BanCommand, BanMatchingArgs, BlocklistCommand, DryRunArgs, ReasonArgs,
    RemoveArgs, RemoveInGameArgs, RestrictionArgs, RuleCommand, ServerFilterArgs, ServerSearchArgs,
    TextSearchArgs, WithCommonArgs, show,
};
use crate::client::{encode_path_segment, full_body};
use crate::config::SettingsFlags;
use crate::moderation::{Ban, BanTarget, RuleWord};

/// The most targets that the tracker bans as one change.
const MAX_TARGETS: u32 = 10_000;

impl<T: clap::Args> WithCommonArgs<T> {
    pub(super) fn open(self, flags: &SettingsFlags) -> Result<(AdminClient, T)> {
        Ok((AdminClient::open(&self.common, flags)?, self.own))
    }
}

impl ReasonArgs {
    pub(super) fn parameter(&self) -> (&str, Option<&str>) {
        ("reason", self.reason.as_deref())
    }
}

impl DryRunArgs {
    fn parameters(&self) -> [(&str, Option<&str>); 2] {
        [flag("dry_run", self.dry_run), ("expected_hits", self.expected_hits.as_deref())]
    }
}

impl ServerFilterArgs {
    /// Returns the query parameters for these filters and for `others`.
    fn parameters<'a>(
        &'a self,
        others: &[(&'a str, &'a Option<String>)],
    ) -> Vec<(&'a str, Option<&'a str>)> {
        let Self {
            text,
            network,
            asn,
            id,
            name,
            account,
            publisher,
            max_age,
            min_age,
            min_players,
        } = self;
        let own = [
            ("q", text),
            ("network", network),
            ("asn", asn),
            ("id", id),
            ("name", name),
            ("account", account),
            ("publisher", publisher),
            ("max_age", max_age),
            ("min_age", min_age),
            ("min_players", min_players),
        ];
        own.iter().chain(others).map(|&(name, value)| (name, value.as_deref())).collect()
    }
}

fn flag(name: &str, is_set: bool) -> (&str, Option<&str>) {
    (name, is_set.then_some("true"))
}

impl AdminCommand {
    pub(crate) async fn run(self, flags: &SettingsFlags) -> Result<()> {
        match self {
            Self::Status(args) => {
                let (client, _) = args.open(flags)?;
                client.print(&client.ask(Method::GET, "stats", &[], None).await?, show::status)
            }
            Self::Why(args) => {
                let (client, why) = args.open(flags)?;
                let server = why.ip.parse::<SocketAddr>().ok();
                let ip = server.map_or(why.ip, |server| server.ip().to_string());
                let port = server.map(|server| server.port().to_string());
                let path = format!("addresses/{}", encode_path_segment(&ip));
                let parameters = [("port", port.as_deref()), ("game", why.game.as_deref())];
                client.print(&client.ask(Method::GET, &path, &parameters, None).await?, show::why)
            }
            Self::Servers(args) => search("servers", args.open(flags)?).await,
            Self::Subnets(args) => search("subnets", args.open(flags)?).await,
            Self::Groups(args) => {
                let (client, groups) = args.open(flags)?;
                let by = Some(groups.by);
                let parameters = groups.filters.parameters(&[("by", &by), ("game", &groups.game)]);
                list("groups", &client, &parameters, groups.limit.limit).await
            }
            Self::Unlist(args) => {
                let (client, unlist) = args.open(flags)?;
                let path = format!(
                    "games/{}/servers/{}/{}",
                    encode_path_segment(&unlist.game),
                    unlist.address.ip(),
                    unlist.address.port()
                );
                client.ask(Method::DELETE, &path, &[unlist.reason.parameter()], None).await?;
                client.print(&json!({ "unlisted": unlist.address }), |_| {
                    show::line(&format!("Unlisted {}.", unlist.address))
                })
            }
            Self::EraseHistory(args) => {
                let (client, erase) = args.open(flags)?;
                let [game, server] = [&erase.game, &erase.server].map(|it| encode_path_segment(it));
                let path = format!("games/{game}/history/{server}");
                client.ask(Method::DELETE, &path, &[erase.reason.parameter()], None).await?;
                client.print(&json!({ "erased": erase.server }), |_| {
                    show::line(&format!("Erased the history of {}.", erase.server))
                })
            }
            Self::Watch(command) => command.run(flags).await,
            Self::Ban(command) => command.run(flags).await,
            Self::Blocklist(command) => command.run(flags).await,
            Self::Rule(command) => command.run(flags).await,
            Self::Pause(args) => pause(true, args.open(flags)?).await,
            Self::Resume(args) => pause(false, args.open(flags)?).await,
            Self::Audit(args) => find("audit", args.open(flags)?).await,
            Self::Undo(args) => {
                let (client, undo) = args.open(flags)?;
                let path = format!("audit/{}/undo", encode_path_segment(&undo.id));
                client.print(
                    &client.ask(Method::POST, &path, &[undo.reason.parameter()], None).await?,
                    show::undone,
                )
            }
            Self::Export(args) => {
                let export = args.open(flags)?.0.ask(Method::GET, "export", &[], None).await?;
                Ok(crate::cli::output::json(&export)?)
            }
            Self::Import(args) => {
                let (client, import) = args.open(flags)?;
                client.print(
                    &client
                        .upload(Method::POST, "import", &[import.reason.parameter()], &import.file)
                        .await?,
                    show::imported,
                )
            }
        }
    }
}

impl BanCommand {
    async fn run(self, flags: &SettingsFlags) -> Result<()> {
        match self {
            Self::Add(args) => {
                let (client, ban) = args.open(flags)?;
                let mut body = json!({
                    "duration": ban.duration, "force": ban.force,
                    "hosting_only": ban.hosting_only, "new_servers_only": ban.new_servers_only,
                });
                match &ban.target[..] {
                    [only] => body["target"] = json!(only),
                    several => body["targets"] = json!(several),
                }
                client.print(&add("bans", &client, body, ban.restriction).await?, show::ban)
            }
            Self::Matching(args) => ban_matching(args.open(flags)?).await,
            Self::List(args) => {
                let (client, bans) = args.open(flags)?;
                let parameters = [("ip", bans.ip.as_deref()), ("q", bans.find.text.as_deref())];
                list("bans", &client, &parameters, bans.find.limit.limit).await
            }
            Self::Lift(args) => {
                let target = args.own.removal.which.parse::<BanTarget>().ok();
                let wanted = target.map(|target| target.to_string()).unwrap_or_default();
                let (client, removal) = args.open(flags)?;
                let lists = remove_matching("bans", ("target", &wanted), &client, removal).await?;
                let [lifted, left] = lists.map(serde_json::from_value::<Vec<Ban>>);
                warn_of_what_remains(&client, &lifted?, &left?).await
            }
        }
    }
}

impl RuleCommand {
    async fn run(self, flags: &SettingsFlags) -> Result<()> {
        match self {
            Self::Add(args) => {
                let (client, rule) = args.open(flags)?;
                client.print(
                    &add("rules", &client, json!({ "word": rule.word }), rule.restriction).await?,
                    show::rule,
                )
            }
            Self::List(args) => find("rules", args.open(flags)?).await,
            Self::Remove(args) => {
                let (client, removal) = args.open(flags)?;
                let word = RuleWord::try_from(removal.removal.which.clone());
                let word = word.as_ref().map_or("", RuleWord::as_str);
                let [removed, _] =
                    remove_matching("rules", ("word", word), &client, removal).await?;
                for rule in show::items(&removed) {
                    // A dry run of the same rule says whether another rule still refuses its word.
                    let body = json!({ "word": rule["word"], "game": rule["game"], "reason": "" });
                    let preview = client
                        .ask(Method::POST, "rules", &[flag("dry_run", true)], Some(body))
                        .await?;
                    let warnings = show::items(&preview["warnings"]).filter_map(Value::as_str);
                    for other in
                        warnings.filter_map(|warning| warning.strip_prefix("there is already "))
                    {
                        show::warning(&format!("there is still {other}"));
                    }
                }
                Ok(())
            }
        }
    }
}

impl BlocklistCommand {
    async fn run(self, flags: &SettingsFlags) -> Result<()> {
        let path = |name: &str| format!("blocklists/{}", encode_path_segment(name));
        match self {
            Self::Import(args) => {
                let (client, list) = args.open(flags)?;
                let parameters = [
                    flag("force", list.force),
                    flag("hosting_only", list.hosting_only),
                    list.import.reason.parameter(),
                ];
                let parameters = [&parameters[..], &list.dry_run.parameters()].concat();
                client.print(
                    &client
                        .upload(Method::PUT, &path(&list.name), &parameters, &list.import.file)
                        .await?,
                    show::blocklist,
                )
            }
            Self::List(args) => {
                let (client, rows) = args.open(flags)?;
                list("blocklists", &client, &[], rows.limit).await
            }
            Self::Show(args) => {
                let (client, list) = args.open(flags)?;
                let text = client.send(Method::GET, &path(&list.name), &[], full_body("")).await?;
                if client.wants_json {
                    return Ok(crate::cli::output::json(
                        &json!({ "networks": str::from_utf8(&text)?.lines().collect::<Vec<_>>() }),
                    )?);
                }
                Ok(stdout().write_all(&text)?)
            }
            Self::Remove(args) => {
                let (client, RemoveArgs { which, reason }) = args.open(flags)?;
                client.ask(Method::DELETE, &path(&which), &[reason.parameter()], None).await?;
                client.print(&json!({ "removed": [which] }), show::removed)
            }
        }
    }
}

pub(super) async fn list(
    path: &str,
    client: &AdminClient,
    parameters: QueryParameters<'_>,
    limit: u32,
) -> Result<()> {
    let page = client.collect(path, parameters, limit).await?;
    client.print(&page, |page| show::collection(collection_name(path), page))
}

async fn find(
    name: &str,
    (client, TextSearchArgs { text, limit }): (AdminClient, TextSearchArgs),
) -> Result<()> {
    list(name, &client, &[("q", text.as_deref())], limit.limit).await
}

async fn search(name: &str, (client, search): (AdminClient, ServerSearchArgs)) -> Result<()> {
    let parameters = search.filters.parameters(&[("game", &search.game), ("sort", &search.sort)]);
    list(name, &client, &parameters, search.limit.limit).await
}

async fn ban_matching((client, ban): (AdminClient, BanMatchingArgs)) -> Result<()> {
    let has_filter = ban
        .filters
        .parameters(&[])
        .iter()
        .any(|(_, value)| value.is_some_and(|it| !it.trim().is_empty()));
    ensure!(has_filter, "give some text or a filter; without one, every server would be banned");
    let parameters = ban.filters.parameters(&[("game", &ban.restriction.game)]);
    let found = client.collect("servers", &parameters, MAX_TARGETS).await?;
    ensure!(found["total"] != 0, "the search finds no server");
    ensure!(
        found["next"].is_null(),
        "the search finds {} servers, and one change can ban at most {MAX_TARGETS}; narrow it",
        found["total"]
    );
    let target = |server: &Value| {
        server["id"].as_str().map_or_else(|| show::address(server), |id| format!("id:{id}"))
    };
    let targets: Vec<_> = show::items(&found["servers"]).map(target).collect();
    let body = json!({ "targets": targets, "duration": ban.duration });
    client.print(&add("bans", &client, body, ban.restriction).await?, show::ban)
}

/// Warns of the bans and the block lists that still cover the targets of the `lifted` bans.
async fn warn_of_what_remains(client: &AdminClient, lifted: &[Ban], left: &[Ban]) -> Result<()> {
    let covers = |other: &Ban, ban: &Ban| {
        ban.target.is_within(&other.target) && ban.shares_a_game_with(other)
    };
    for other in left.iter().filter(|other| lifted.iter().any(|ban| covers(other, ban))) {
        show::warning(&format!("the ban of {other} still covers it"));
    }
    // All the lifted bans have the same target, so one look-up is enough.
    let Some(network) = lifted.first().and_then(|ban| ban.target.network()) else { return Ok(()) };
    let report =
        client.ask(Method::GET, &format!("addresses/{}", network.first()), &[], None).await?;
    for list in show::items(&report["blocklists"]).filter_map(|list| list["name"].as_str()) {
        show::warning(&format!("the block list {list} still covers it"));
    }
    for ban in show::items(&report["bans"]).filter(|ban| ban["target"] == report["asn"]) {
        show::warning(&format!(
            "the ban of {} still covers it",
            serde_json::from_value::<Ban>(ban.clone())?
        ));
    }
    Ok(())
}

async fn add(
    name: &str,
    client: &AdminClient,
    mut body: Value,
    why: RestrictionArgs,
) -> Result<Value> {
    body["reason"] = why.reason.unwrap_or_default().into();
    if let Some(game) = why.game {
        body["game"] = game.into();
    }
    client.ask(Method::POST, name, &why.dry_run.parameters(), Some(body)).await
}

/// Removes from the collection `name` every item whose id is the command's argument or whose `field` equals
/// `wanted`, limited to one game if `--game` was given. Returns two JSON arrays: the removed items, and the
/// remaining ones.
async fn remove_matching(
    name: &str,
    (field, wanted): (&str, &str),
    client: &AdminClient,
    RemoveInGameArgs { removal, game }: RemoveInGameArgs,
) -> Result<[Value; 2]> {
    let all = client.collect(name, &[], u32::MAX).await?;
    let (matching, others): (Vec<_>, _) = show::items(&all[name]).cloned().partition(|item| {
        (item["id"] == removal.which || item[field] == wanted)
            && game.as_ref().is_none_or(|game| item["game"] == **game)
    });
    let ids: Vec<_> = matching.iter().filter_map(|item| item["id"].as_str()).collect();
    ensure!(!ids.is_empty(), "none of the {name} has {:?} as its id or its {field}", removal.which);
    for id in &ids {
        client
            .ask(Method::DELETE, &format!("{name}/{id}"), &[removal.reason.parameter()], None)
            .await?;
    }
    client.print(&json!({ "removed": ids }), show::removed)?;
    Ok([matching.into(), others.into()])
}

async fn pause(paused: bool, (client, reason): (AdminClient, ReasonArgs)) -> Result<()> {
    let answer = client
        .ask(Method::PUT, "pause", &[reason.parameter()], Some(json!({ "paused": paused })))
        .await?;
    client.print(&answer, |_| {
        show::line(if paused { "New servers are refused." } else { "New servers are taken." })
    })
}
