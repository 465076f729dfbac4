//! Prints the admin API's JSON replies as human-readable text and tables.

use std::io::{Result, Write, stdout};

use serde_json::Value;

use crate::cli::output::{self, terminal_safe};

/// Each column's title, and a JSON pointer to its value in a row.
type TableColumns = &'static [(&'static str, &'static str)];

/// A marker used in place of a JSON pointer, for a column that shows the row's `ip` and `port` together.
const ADDRESS: &str = "";
/// A marker used in place of a JSON pointer, for a column that shows what a ban forbids: hosting one game,
/// hosting any game, or all access.
const EXTENT: &str = "extent";
const SERVERS: TableColumns = &[
    ("ADDRESS", ADDRESS),
    ("GAME", "/game"),
    ("PLAYERS", "/players"),
    ("REGISTERED", "/registered_at"),
    ("NAME", "/name"),
];
const RULE_HITS: TableColumns =
    &[("ADDRESS", ADDRESS), ("GAME", "/game"), ("FOUND IN", "/field"), ("NAME", "/name")];
const HITS_SHOWN: usize = 20;

pub(super) fn line(text: &str) -> Result<()> {
    writeln!(stdout(), "{}", terminal_safe(text))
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

fn scope_text(restriction: &Value) -> Option<String> {
    let game = restriction["game"].as_str().map(|game| format!("hosting {game}"));
    game.or((restriction["hosting_only"] == true).then(|| "hosting".into()))
}

fn table<'a>(columns: TableColumns, rows: impl Iterator<Item = &'a Value>) -> Result<()> {
    let cell = |row: &Value, pointer: &str| match (pointer, text(&row["ip"])) {
        (ADDRESS, ip) if ip.contains(':') => format!("[{ip}]:{}", row["port"]),
        (ADDRESS, ip) => format!("{ip}:{}", row["port"]),
        (EXTENT, _) => scope_text(row).unwrap_or("all".into()),
        _ => text(row.pointer(pointer).unwrap_or(&Value::Null)),
    };
    let rows =
        rows.map(|row| columns.iter().map(|(_, pointer)| cell(row, pointer)).collect::<Vec<_>>());
    output::table(&columns.iter().map(|&(title, _)| title).collect::<Vec<_>>(), rows)
}

pub(super) fn collection(name: &str, page: &Value) -> Result<()> {
    let columns: TableColumns = match name {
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
        (true, true) => "up, and putting back the servers that it lost",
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
    let from = scope_text(ban).map(|scope_text| format!(" from {scope_text}")).unwrap_or_default();
    let until =
        ban["expires_at"].as_str().map_or(" with no end".into(), |end| format!(" until {end}"));
    let what = format!("{}{from}{until}", text(&ban["target"]));
    restriction_outcome(ban, ["ban", "Banned"], &what, SERVERS)
}

pub(super) fn rule(rule: &Value) -> Result<()> {
    let scope = rule["game"].as_str().map(|game| format!(" in {game}")).unwrap_or_default();
    restriction_outcome(
        rule,
        ["refuse", "Refusing"],
        &format!("the word {}{scope}", rule["word"]),
        RULE_HITS,
    )
}

pub(super) fn blocklist(list: &Value) -> Result<()> {
    line(&format!("Read {} networks, and skipped {} lines.", list["networks"], list["skipped"]))?;
    let what = format!("the block list {}", text(&list["name"]));
    restriction_outcome(list, ["replace", "Replaced"], &what, SERVERS)
}

fn restriction_outcome(
    answer: &Value,
    [verb, done]: [&str; 2],
    what: &str,
    columns: TableColumns,
) -> Result<()> {
    for warning in items(&answer["warnings"]) {
        eprintln!("warning: {}", terminal_safe(&text(warning)));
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
