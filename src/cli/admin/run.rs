//! Runs each admin command, by sending its requests to the admin API and printing the reply.

use std::io::{Write, stdout};
use std::net::SocketAddr;

use anyhow::{Result, ensure};
use http::Method;
use serde_json::{Value, json};

use super::admin_client::{AdminClient, QueryParameters};
use super::{
    AdminCommand, BanCommand, BlocklistCommand, ReasonArgs, RemoveArgs, RemoveInGameArgs,
    RestrictionArgs, RuleCommand, ServerSearchArgs, TextSearchArgs, WithCommonArgs, show,
};
use crate::client::{encode_path_segment, full_body};
use crate::config::SettingsFlags;
use crate::model::fold;
use crate::moderation::{self, BanTarget};

impl<T: clap::Args> WithCommonArgs<T> {
    fn open(self, flags: &SettingsFlags) -> Result<(AdminClient, T)> {
        Ok((AdminClient::open(&self.common, flags)?, self.own))
    }
}

impl ReasonArgs {
    fn parameter(&self) -> (&str, Option<&str>) {
        ("reason", self.reason.as_deref())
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
                let (path, port) =
                    (format!("addresses/{}", encode_path_segment(&ip)), ("port", port.as_deref()));
                client.print(&client.ask(Method::GET, &path, &[port], None).await?, show::why)
            }
            Self::Servers(args) => search("servers", args.open(flags)?).await,
            Self::Subnets(args) => search("subnets", args.open(flags)?).await,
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
            Self::Ban(command) => command.run(flags).await,
            Self::Blocklist(command) => command.run(flags).await,
            Self::Rule(command) => command.run(flags).await,
            Self::Pause(args) => pause(true, args.open(flags)?).await,
            Self::Resume(args) => pause(false, args.open(flags)?).await,
            Self::Audit(args) => find("audit", args.open(flags)?).await,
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
                let mut body =
                    json!({ "target": ban.target, "duration": ban.duration, "force": ban.force });
                if ban.hosting_only {
                    body["hosting_only"] = true.into();
                }
                client.print(&add("bans", &client, body, ban.restriction).await?, show::ban)
            }
            Self::List(args) => {
                let (client, bans) = args.open(flags)?;
                let parameters = [("ip", bans.ip.as_deref()), ("q", bans.find.text.as_deref())];
                list("bans", &client, &parameters, bans.find.limit.limit).await
            }
            Self::Lift(args) => {
                let target = args.own.removal.which.parse::<BanTarget>().ok();
                let wanted = target.map(|target| target.to_string()).unwrap_or_default();
                let lists = remove_matching("bans", ("target", &wanted), args.open(flags)?).await?;
                let [lifted, left] = lists.map(serde_json::from_value::<Vec<moderation::Ban>>);
                let lifted = lifted?;
                for other in left?.iter().filter(|it| lifted.iter().any(|ban| it.overlaps(ban))) {
                    eprintln!("warning: the ban of {other} still covers it");
                }
                Ok(())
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
            Self::Remove(args) => remove_matching(
                "rules",
                ("word", &fold(&args.own.removal.which)),
                args.open(flags)?,
            )
            .await
            .map(drop),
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
                    flag("dry_run", list.dry_run.dry_run),
                    flag("force", list.force),
                    list.import.reason.parameter(),
                ];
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

async fn list(
    name: &str,
    client: &AdminClient,
    parameters: QueryParameters<'_>,
    limit: u32,
) -> Result<()> {
    let page = client.collect(name, parameters, limit).await?;
    client.print(&page, |page| show::collection(name, page))
}

async fn find(
    name: &str,
    (client, TextSearchArgs { text, limit }): (AdminClient, TextSearchArgs),
) -> Result<()> {
    list(name, &client, &[("q", text.as_deref())], limit.limit).await
}

async fn search(name: &str, (client, search): (AdminClient, ServerSearchArgs)) -> Result<()> {
    let ServerSearchArgs { text, game, network, max_age, min_age, min_players, sort, limit } =
        &search;
    let parameters = [
        ("q", text),
        ("game", game),
        ("network", network),
        ("max_age", max_age),
        ("min_age", min_age),
        ("min_players", min_players),
        ("sort", sort),
    ];
    list(name, &client, &parameters.map(|(name, value)| (name, value.as_deref())), limit.limit)
        .await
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
    client.ask(Method::POST, name, &[flag("dry_run", why.dry_run.dry_run)], Some(body)).await
}

/// Removes from the collection `name` every item whose id is the command's argument or whose `field` equals
/// `wanted`, limited to one game if `--game` was given. Returns two JSON arrays: the removed items, and the
/// remaining ones.
async fn remove_matching(
    name: &str,
    (field, wanted): (&str, &str),
    (client, RemoveInGameArgs { removal, game }): (AdminClient, RemoveInGameArgs),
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
