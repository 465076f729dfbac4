//! The admin API's answers, for people.

use std::io::{Result, Write, stdout};

use serde_json::Value;

use crate::cli::output::{self, harmless};

/// Each column's title, and a JSON pointer to its value in a row.
type Columns = &'static [(&'static str, &'static str)];

const ADDRESS: &str = "";
/// What a ban or rule stops.
const EXTENT: &str = "extent";
const SERVERS: Columns = &[
    ("ADDRESS", ADDRESS),
    ("GAME", "/game"),
    ("PLAYERS", "/players"),
    ("REGISTERED", "/registered_at"),
    ("NAME", "/name"),
];
const RULE_HITS: Columns =
    &[("ADDRESS", ADDRESS), ("GAME", "/game"), ("FOUND IN", "/field"), ("NAME", "/name")];
const HITS_SHOWN: usize = 20;

pub(super) fn line(text: &str) -> Result<()> {
    writeln!(stdout(), "{}", harmless(text))
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn extent(measure: &Value) -> Option<String> {
    let game = measure["game"].as_str().map(|game| format!("hosting {game}"));
    game.or((measure["hosting_only"] == true).then(|| "hosting".into()))
}

fn table<'a>(columns: Columns, rows: impl Iterator<Item = &'a Value>) -> Result<()> {
    let cell = |row: &Value, pointer: &str| match (pointer, text(&row["ip"])) {
        (ADDRESS, ip) if ip.contains(':') => format!("[{ip}]:{}", row["port"]),
        (ADDRESS, ip) => format!("{ip}:{}", row["port"]),
        (EXTENT, _) => extent(row).unwrap_or("all".into()),
        _ => text(row.pointer(pointer).unwrap_or(&Value::Null)),
    };
    let rows =
        rows.map(|row| columns.iter().map(|(_, pointer)| cell(row, pointer)).collect::<Vec<_>>());
    output::table(&columns.iter().map(|&(title, _)| title).collect::<Vec<_>>(), rows)
}

pub(super) fn collection(name: &str, page: &Value) -> Result<()> {
    let columns: Columns = match name {
        "servers" => SERVERS,
        "subnets" => &[
            ("SUBNET", "/subnet"),
            ("SERVERS", "/servers"),
            ("GAME", "/newest/game"),
            ("NEWEST", "/newest/name"),
        ],
        "bans" => &[
            ("ID", "/id"),
            ("TARGET", "/target"),
            ("FROM", EXTENT),
            ("ENDS", "/expires_at"),
            ("BY", "/author"),
            ("REASON", "/reason"),
        ],
        "rules" => &[
            ("ID", "/id"),
            ("WORD", "/word"),
            ("GAME", "/game"),
            ("BY", "/author"),
            ("REASON", "/reason"),
        ],
        "blocklists" => &[
            ("NAME", "/name"),
            ("NETWORKS", "/networks"),
            ("UPDATED", "/updated_at"),
            ("BY", "/author"),
        ],
        _ => &[
            ("WHEN", "/at"),
            ("WHO", "/author"),
            ("DID", "/action"),
            ("TO", "/target"),
            ("WHY", "/reason"),
        ],
    };
    table(columns, items(&page[name]))?;
    if !page["next"].is_null() {
        eprintln!(
            "These are {} of {}; --limit shows more.",
            items(&page[name]).count(),
            page["total"]
        );
    }
    Ok(())
}

pub(super) fn status(stats: &Value) -> Result<()> {
    let [servers, players, bans, rules, blocked, store] =
        ["servers", "players", "bans", "rules", "blocked_networks", "store"]
            .map(|name| &stats[name]);
    line(&format!(
        "Servers: {servers}. Players: {players}. Bans: {bans}. Rules: {rules}. Blocked networks: {blocked}."
    ))?;
    if let Some(private @ 1..) = stats["private_servers"].as_u64() {
        line(&format!("Private servers, besides those: {private}."))?;
    }
    let state = match (store["up"] == true, store["stale"] == true) {
        (false, _) => "DOWN, so lists are stale and writes are refused",
        (true, true) => "up, and waiting for lost servers to register again",
        (true, false) => "up",
    };
    line(&format!("The store ({}) is {state}.", text(&store["kind"])))?;
    if stats["paused"] == true {
        line("Registration is PAUSED.")?;
    }
    line("")?;
    table(
        &[("GAME", "/game"), ("SERVERS", "/servers"), ("PLAYERS", "/players")],
        items(&stats["games"]),
    )?;
    line("")?;
    table(
        &[("FRONT END", "/host"), ("VERSION", "/version"), ("STARTED", "/started_at")],
        items(&stats["frontends"]),
    )
}

pub(super) fn why(explanation: &Value) -> Result<()> {
    items(&explanation["summary"]).try_for_each(|sentence| line(&text(sentence)))?;
    if items(&explanation["listings"]).next().is_some() {
        line("")?;
        table(SERVERS, items(&explanation["listings"]))?;
    }
    Ok(())
}

pub(super) fn ban(ban: &Value) -> Result<()> {
    let from = extent(ban).map(|extent| format!(" from {extent}")).unwrap_or_default();
    let until =
        ban["expires_at"].as_str().map_or(" with no end".into(), |end| format!(" until {end}"));
    let what = format!("{}{from}{until}", text(&ban["target"]));
    sanction(ban, ["ban", "Banned"], &what, SERVERS)
}

pub(super) fn rule(rule: &Value) -> Result<()> {
    let place = rule["game"].as_str().map(|game| format!(" in {game}")).unwrap_or_default();
    sanction(rule, ["refuse", "Refusing"], &format!("the word {}{place}", rule["word"]), RULE_HITS)
}

pub(super) fn blocklist(list: &Value) -> Result<()> {
    line(&format!("Read {} networks, and skipped {} lines.", list["networks"], list["skipped"]))?;
    let what = format!("the block list {}", text(&list["name"]));
    sanction(list, ["replace", "Replaced"], &what, SERVERS)
}

fn sanction(answer: &Value, [verb, done]: [&str; 2], what: &str, columns: Columns) -> Result<()> {
    for warning in items(&answer["warnings"]) {
        eprintln!("warning: {}", harmless(&text(warning)));
    }
    let (hits, total) = (&answer["hits"]["servers"], &answer["hits"]["total"]);
    let id = answer["id"].as_str().map(|id| format!(" (id {id})")).unwrap_or_default();
    if answer["dry_run"] == true {
        line(&format!("This would {verb} {what}."))?;
        line(&format!("It would unlist {total} server(s). Nothing was changed."))?;
    } else {
        line(&format!("{done} {what}{id}. Unlisted {total} server(s)."))?;
    }
    if total != 0 {
        table(columns, items(hits).take(HITS_SHOWN))?;
    }
    Ok(())
}

pub(super) fn removed(answer: &Value) -> Result<()> {
    items(&answer["removed"]).try_for_each(|which| line(&format!("Removed {}.", text(which))))
}

pub(super) fn imported(counts: &Value) -> Result<()> {
    let [bans, rules, lists, audit] =
        ["bans", "rules", "blocklists", "audit"].map(|name| &counts[name]);
    line(&format!(
        "Imported {bans} bans, {rules} rules, {lists} block lists and {audit} audit entries."
    ))
}
