//! What each admin command asks.

use std::io::{Write, stdout};
use std::net::SocketAddr;

use anyhow::{Result, ensure};
use http::Method;
use serde_json::{Value, json};

use super::session::{Parameters, Session};
use super::{
    Ban, Blocklist, Command, Find, Justification, Reason, Removal, RemovalInGame, Rule, Search,
    With, show,
};
use crate::client::{segment, whole};
use crate::config::Flags;
use crate::model::fold;
use crate::moderation::{self, BanTarget};

impl<T: clap::Args> With<T> {
    fn open(self, flags: &Flags) -> Result<(Session, T)> {
        Ok((Session::open(&self.common, flags)?, self.own))
    }
}

impl Reason {
    fn parameter(&self) -> (&str, Option<&str>) {
        ("reason", self.reason.as_deref())
    }
}

fn flag(name: &str, is_set: bool) -> (&str, Option<&str>) {
    (name, is_set.then_some("true"))
}

impl Command {
    pub(crate) async fn run(self, flags: &Flags) -> Result<()> {
        match self {
            Self::Status(with) => {
                let (session, _) = with.open(flags)?;
                session.print(&session.ask(Method::GET, "stats", &[], None).await?, show::status)
            }
            Self::Why(with) => {
                let (session, why) = with.open(flags)?;
                let server = why.ip.parse::<SocketAddr>().ok();
                let ip = server.map_or(why.ip, |server| server.ip().to_string());
                let port = server.map(|server| server.port().to_string());
                let (path, port) =
                    (format!("addresses/{}", segment(&ip)), ("port", port.as_deref()));
                session.print(&session.ask(Method::GET, &path, &[port], None).await?, show::why)
            }
            Self::Servers(with) => search("servers", with.open(flags)?).await,
            Self::Subnets(with) => search("subnets", with.open(flags)?).await,
            Self::Unlist(with) => {
                let (session, unlist) = with.open(flags)?;
                let path = format!(
                    "games/{}/servers/{}/{}",
                    segment(&unlist.game),
                    unlist.address.ip(),
                    unlist.address.port()
                );
                session.ask(Method::DELETE, &path, &[unlist.reason.parameter()], None).await?;
                session.print(&json!({ "unlisted": unlist.address }), |_| {
                    show::line(&format!("Unlisted {}.", unlist.address))
                })
            }
            Self::Ban(command) => command.run(flags).await,
            Self::Blocklist(command) => command.run(flags).await,
            Self::Rule(command) => command.run(flags).await,
            Self::Pause(with) => pause(true, with.open(flags)?).await,
            Self::Resume(with) => pause(false, with.open(flags)?).await,
            Self::Audit(with) => find("audit", with.open(flags)?).await,
            Self::Export(with) => {
                let export = with.open(flags)?.0.ask(Method::GET, "export", &[], None).await?;
                Ok(crate::cli::output::json(&export)?)
            }
            Self::Import(with) => {
                let (session, import) = with.open(flags)?;
                session.print(
                    &session
                        .upload(Method::POST, "import", &[import.reason.parameter()], &import.file)
                        .await?,
                    show::imported,
                )
            }
        }
    }
}

impl Ban {
    async fn run(self, flags: &Flags) -> Result<()> {
        match self {
            Self::Add(with) => {
                let (session, ban) = with.open(flags)?;
                let mut body =
                    json!({ "target": ban.target, "duration": ban.duration, "force": ban.force });
                if ban.hosting_only {
                    body["hosting_only"] = true.into();
                }
                session.print(&add("bans", &session, body, ban.justification).await?, show::ban)
            }
            Self::List(with) => {
                let (session, bans) = with.open(flags)?;
                let parameters = [("ip", bans.ip.as_deref()), ("q", bans.find.text.as_deref())];
                list("bans", &session, &parameters, bans.find.limit.limit).await
            }
            Self::Lift(with) => {
                let target = with.own.removal.which.parse::<BanTarget>().ok();
                let wanted = target.map(|target| target.to_string()).unwrap_or_default();
                let lists = remove_matching("bans", ("target", &wanted), with.open(flags)?).await?;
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

impl Rule {
    async fn run(self, flags: &Flags) -> Result<()> {
        match self {
            Self::Add(with) => {
                let (session, rule) = with.open(flags)?;
                session.print(
                    &add("rules", &session, json!({ "word": rule.word }), rule.justification)
                        .await?,
                    show::rule,
                )
            }
            Self::List(with) => find("rules", with.open(flags)?).await,
            Self::Remove(with) => remove_matching(
                "rules",
                ("word", &fold(&with.own.removal.which)),
                with.open(flags)?,
            )
            .await
            .map(drop),
        }
    }
}

impl Blocklist {
    async fn run(self, flags: &Flags) -> Result<()> {
        let path = |name: &str| format!("blocklists/{}", segment(name));
        match self {
            Self::Import(with) => {
                let (session, list) = with.open(flags)?;
                let parameters = [
                    flag("dry_run", list.trial.dry_run),
                    flag("force", list.force),
                    list.import.reason.parameter(),
                ];
                session.print(
                    &session
                        .upload(Method::PUT, &path(&list.name), &parameters, &list.import.file)
                        .await?,
                    show::blocklist,
                )
            }
            Self::List(with) => {
                let (session, rows) = with.open(flags)?;
                list("blocklists", &session, &[], rows.limit).await
            }
            Self::Show(with) => {
                let (session, list) = with.open(flags)?;
                let text = session.send(Method::GET, &path(&list.name), &[], whole("")).await?;
                if session.wants_json {
                    return Ok(crate::cli::output::json(
                        &json!({ "networks": str::from_utf8(&text)?.lines().collect::<Vec<_>>() }),
                    )?);
                }
                Ok(stdout().write_all(&text)?)
            }
            Self::Remove(with) => {
                let (session, Removal { which, reason }) = with.open(flags)?;
                session.ask(Method::DELETE, &path(&which), &[reason.parameter()], None).await?;
                session.print(&json!({ "removed": [which] }), show::removed)
            }
        }
    }
}

async fn list(name: &str, session: &Session, parameters: Parameters<'_>, limit: u32) -> Result<()> {
    let page = session.collect(name, parameters, limit).await?;
    session.print(&page, |page| show::collection(name, page))
}

async fn find(name: &str, (session, Find { text, limit }): (Session, Find)) -> Result<()> {
    list(name, &session, &[("q", text.as_deref())], limit.limit).await
}

async fn search(name: &str, (session, search): (Session, Search)) -> Result<()> {
    let Search { text, game, network, max_age, min_age, min_players, sort, limit } = &search;
    let parameters = [
        ("q", text),
        ("game", game),
        ("network", network),
        ("max_age", max_age),
        ("min_age", min_age),
        ("min_players", min_players),
        ("sort", sort),
    ];
    list(name, &session, &parameters.map(|(name, value)| (name, value.as_deref())), limit.limit)
        .await
}

async fn add(name: &str, session: &Session, mut body: Value, why: Justification) -> Result<Value> {
    body["reason"] = why.reason.unwrap_or_default().into();
    if let Some(game) = why.game {
        body["game"] = game.into();
    }
    session.ask(Method::POST, name, &[flag("dry_run", why.trial.dry_run)], Some(body)).await
}

/// Removes the item with the id that was given, or every item whose `field` is `wanted`. Returns
/// the list of those, and the list of the others.
async fn remove_matching(
    name: &str,
    (field, wanted): (&str, &str),
    (session, RemovalInGame { removal, game }): (Session, RemovalInGame),
) -> Result<[Value; 2]> {
    let all = session.collect(name, &[], u32::MAX).await?;
    let (matching, others): (Vec<_>, _) = show::items(&all[name]).cloned().partition(|item| {
        (item["id"] == removal.which || item[field] == wanted)
            && game.as_ref().is_none_or(|game| item["game"] == **game)
    });
    let ids: Vec<_> = matching.iter().filter_map(|item| item["id"].as_str()).collect();
    ensure!(!ids.is_empty(), "none of the {name} has {:?} as its id or its {field}", removal.which);
    for id in &ids {
        session
            .ask(Method::DELETE, &format!("{name}/{id}"), &[removal.reason.parameter()], None)
            .await?;
    }
    session.print(&json!({ "removed": ids }), show::removed)?;
    Ok([matching.into(), others.into()])
}

async fn pause(paused: bool, (session, reason): (Session, Reason)) -> Result<()> {
    let answer = session
        .ask(Method::PUT, "pause", &[reason.parameter()], Some(json!({ "paused": paused })))
        .await?;
    session.print(&answer, |_| {
        show::line(if paused { "New servers are refused." } else { "New servers are taken." })
    })
}
