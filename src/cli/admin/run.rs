//! What each admin command asks.

use std::io::{Write, stdout};
use std::net::SocketAddr;

use anyhow::{Result, ensure};
use http::Method;
use serde_json::{Value, json};

use super::session::Session;
use super::{
    Ban, Blocklist, Command, Justification, Limit, Reason, Removal, Rule, Search, With, show,
};
use crate::client::{segment, whole};
use crate::config::Flags;
use crate::model::fold;
use crate::moderation::BanTarget;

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
                let ip =
                    why.ip.parse::<SocketAddr>().map_or(why.ip, |address| address.ip().to_string());
                session.print(
                    &session
                        .ask(Method::GET, &format!("addresses/{}", segment(&ip)), &[], None)
                        .await?,
                    show::why,
                )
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
            Self::Audit(with) => list("audit", with.open(flags)?).await,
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
                let body =
                    json!({ "target": ban.target, "duration": ban.duration, "force": ban.force });
                session.print(&add("bans", &session, body, ban.justification).await?, show::ban)
            }
            Self::List(with) => list("bans", with.open(flags)?).await,
            Self::Lift(with) => {
                let target = with.own.which.parse::<BanTarget>().ok();
                let wanted = target.map(|target| target.to_string()).unwrap_or_default();
                let left = remove_matching("bans", ("target", &wanted), with.open(flags)?).await?;
                let others =
                    left.iter().filter_map(|ban| ban["target"].as_str()?.parse::<BanTarget>().ok());
                for other in
                    others.filter(|&other| target.is_some_and(|target| target.is_within(other)))
                {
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
            Self::List(with) => list("rules", with.open(flags)?).await,
            Self::Remove(with) => {
                remove_matching("rules", ("word", &fold(&with.own.which)), with.open(flags)?)
                    .await
                    .map(drop)
            }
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
            Self::List(with) => list("blocklists", with.open(flags)?).await,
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

async fn list(name: &str, (session, Limit { limit }): (Session, Limit)) -> Result<()> {
    session.print(&session.collect(name, &[], limit).await?, |page| show::collection(name, page))
}

async fn search(name: &str, (session, search): (Session, Search)) -> Result<()> {
    let Search { text, game, network, max_age, min_age, limit } = &search;
    let parameters = [
        ("q", text),
        ("game", game),
        ("network", network),
        ("max_age", max_age),
        ("min_age", min_age),
    ];
    let page = session
        .collect(name, &parameters.map(|(name, value)| (name, value.as_deref())), limit.limit)
        .await?;
    session.print(&page, |page| show::collection(name, page))
}

async fn add(name: &str, session: &Session, mut body: Value, why: Justification) -> Result<Value> {
    body["reason"] = why.reason.unwrap_or_default().into();
    session.ask(Method::POST, name, &[flag("dry_run", why.trial.dry_run)], Some(body)).await
}

/// Removes the item with the id that was given, or every item whose `field` is `wanted`, and
/// returns the others.
async fn remove_matching(
    name: &str,
    (field, wanted): (&str, &str),
    (session, removal): (Session, Removal),
) -> Result<Vec<Value>> {
    let all = session.collect(name, &[], u32::MAX).await?;
    let (matching, others): (Vec<_>, _) = show::items(&all[name])
        .cloned()
        .partition(|item| item["id"] == removal.which || item[field] == wanted);
    let ids: Vec<_> = matching.iter().filter_map(|item| item["id"].as_str()).collect();
    ensure!(!ids.is_empty(), "none of the {name} has {:?} as its id or its {field}", removal.which);
    for id in &ids {
        session
            .ask(Method::DELETE, &format!("{name}/{id}"), &[removal.reason.parameter()], None)
            .await?;
    }
    session.print(&json!({ "removed": ids }), show::removed)?;
    Ok(others)
}

async fn pause(paused: bool, (session, reason): (Session, Reason)) -> Result<()> {
    let answer = session
        .ask(Method::PUT, "pause", &[reason.parameter()], Some(json!({ "paused": paused })))
        .await?;
    session.print(&answer, |_| {
        show::line(if paused { "New servers are refused." } else { "New servers are taken." })
    })
}
