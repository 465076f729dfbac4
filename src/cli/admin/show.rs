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
/// A marker used in place of a JSON pointer, for a column that shows the addresses that a front end listens on.
const LISTENERS: &str = "listeners";
const SERVERS: TableColumns = &[
    ("ADDRESS", ADDRESS),
    ("GAME", "/game"),
    ("PLAYERS", "/players"),
    ("FIRST SEEN", "/first_seen"),
    ("NAME", "/name"),
];
const RULE_HITS: TableColumns =
    &[("ADDRESS", ADDRESS), ("GAME", "/game"), ("FOUND IN", "/field"), ("NAME", "/name")];
const HITS_SHOWN: usize = 20;

pub(super) fn line(text: &str) -> Result<()> {
    writeln!(stdout(), "{}", terminal_safe(text))
}

pub(super) fn warning(text: &str) {
    eprintln!("warning: {}", terminal_safe(text));
}

/// Returns a count with its noun, such as "1 server" or "2 servers".
fn counted(count: &Value, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn address(server: &Value) -> String {
    match text(&server["ip"]) {
        ip if ip.contains(':') => format!("[{ip}]:{}", server["port"]),
        ip => format!("{ip}:{}", server["port"]),
    }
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
    match (restriction["game"].as_str(), restriction["new_servers_only"] == true) {
        (Some(game), true) => Some(format!("hosting new servers of {game}")),
        (None, true) => Some("hosting new servers".into()),
        (Some(game), false) => Some(format!("hosting {game}")),
        (None, false) => (restriction["hosting_only"] == true).then(|| "hosting".into()),
    }
}

fn table<'a>(columns: TableColumns, rows: impl Iterator<Item = &'a Value>) -> Result<()> {
    let cell = |row: &Value, pointer: &str| match pointer {
        ADDRESS => address(row),
        LISTENERS => Vec::from_iter(items(&row["addresses"]).map(text)).join(", "),
        EXTENT => scope_text(row).unwrap_or("all".into()),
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
        "groups" => &[
            ("SERVERS", "/servers"),
            ("PLAYERS", "/players"),
            ("KEY", "/key"),
            ("LABEL", "/label"),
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
        "watched" => &[
            ("ADDRESS", "/address"),
            ("GAME", "/game"),
            ("STATE", "/state"),
            ("SINCE", "/since"),
            ("NAME", "/name"),
            ("PROBLEM", "/problem"),
        ],
        "blocklists" => &[
            ("NAME", "/name"),
            ("NETWORKS", "/networks"),
            ("FROM", EXTENT),
            ("UPDATED", "/updated_at"),
            ("BY", "/author"),
        ],
        _ => &[
            ("ID", "/id"),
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

pub(super) fn watched(server: &Value) -> Result<()> {
    let [address, game, id] = ["address", "game", "id"].map(|name| text(&server[name]));
    line(&format!("Watching {address} in {game}, with the id {id}."))
}

pub(super) fn watched_import(reply: &Value) -> Result<()> {
    items(&reply["warnings"]).for_each(|it| warning(&text(it)));
    let (added, skipped) = (counted(&reply["added"], "server"), counted(&reply["skipped"], "line"));
    line(&format!("Added {added}, already had {}, and skipped {skipped}.", reply["known"]))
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
    if let Some(bans @ 1..) = stats["unenforced_bans"].as_u64() {
        line(&format!(
            "Bans of operators that DO NOT HOLD on this front end: {bans}. Check geoip.asn_database."
        ))?;
    }
    line("")?;
    table(
        &[("GAME", "/game"), ("SERVERS", "/servers"), ("PLAYERS", "/players")],
        items(&stats["games"]),
    )?;
    line("")?;
    table(
        &[
            ("FRONT END", "/host"),
            ("VERSION", "/version"),
            ("STARTED", "/started_at"),
            ("LISTENS ON", LISTENERS),
        ],
        items(&stats["frontends"]),
    )?;
    if items(&stats["silent_frontends"]).next().is_some() {
        line("")?;
        let columns = &[
            ("NOT ANSWERING", "/host"),
            ("VERSION", "/version"),
            ("LAST SEEN", "/last_seen"),
            ("LISTENED ON", LISTENERS),
        ];
        table(columns, items(&stats["silent_frontends"]))?;
    }
    Ok(())
}

pub(super) fn why(explanation: &Value) -> Result<()> {
    items(&explanation["summary"]).try_for_each(|sentence| line(&text(sentence)))?;
    if items(&explanation["listings"]).next().is_some() {
        line("")?;
        table(SERVERS, items(&explanation["listings"]))?;
    }
    Ok(())
}

/// Prints the reply to a ban of one target or of several.
pub(super) fn ban(answer: &Value) -> Result<()> {
    let ban = answer["bans"].get(0).unwrap_or(answer);
    let from = scope_text(ban).map(|scope_text| format!(" from {scope_text}")).unwrap_or_default();
    let until =
        ban["expires_at"].as_str().map_or(" with no end".into(), |end| format!(" until {end}"));
    let what = match (answer["bans"].as_array(), answer["asn_name"].as_str()) {
        (Some(bans), _) => format!("{}{until}", counted(&bans.len().into(), "target")),
        (None, Some(operator)) => format!("{} ({operator}){from}{until}", text(&ban["target"])),
        (None, None) => format!("{}{from}{until}", text(&ban["target"])),
    };
    restriction_outcome(answer, ["ban", "Banned"], &what, SERVERS)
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
    line(&format!(
        "Read {}, and skipped {}.",
        counted(&list["networks"], "network"),
        counted(&list["skipped"], "line")
    ))?;
    let what = format!("the block list {}", text(&list["name"]));
    restriction_outcome(list, ["replace", "Replaced"], &what, SERVERS)
}

fn restriction_outcome(
    answer: &Value,
    [verb, done]: [&str; 2],
    what: &str,
    columns: TableColumns,
) -> Result<()> {
    items(&answer["warnings"]).for_each(|it| warning(&text(it)));
    let (hits, total) = (&answer["hits"]["servers"], &answer["hits"]["total"]);
    let servers = counted(total, "server");
    let id = answer["id"].as_str().map(|id| format!(" (id {id})")).unwrap_or_default();
    if answer["dry_run"] == true {
        line(&format!("This would {verb} {what}."))?;
        line(&format!("It would unlist {servers}. Nothing was changed."))?;
    } else {
        line(&format!("{done} {what}{id}. Unlisted {servers}."))?;
        line(&format!("To undo this, run: muster undo {}", text(&answer["change"])))?;
    }
    if total != 0 {
        table(columns, items(hits).take(HITS_SHOWN))?;
    }
    Ok(())
}

pub(super) fn removed(answer: &Value) -> Result<()> {
    items(&answer["removed"]).try_for_each(|which| line(&format!("Removed {}.", text(which))))
}

pub(super) fn undone(answer: &Value) -> Result<()> {
    let [action, target] = ["action", "target"].map(|name| text(&answer["undone"][name]));
    let change = format!("{action} {target}");
    if answer["was_already_undone"] == true {
        return line(&format!("This had already been undone: {}.", change.trim_end()));
    }
    line(&format!(
        "Undid {}. Unlisted {}.",
        change.trim_end(),
        counted(&answer["hits"]["total"], "server")
    ))
}

pub(super) fn imported(answer: &Value) -> Result<()> {
    let added = &answer["added"];
    let [bans, rules, lists] = [("bans", "ban"), ("rules", "rule"), ("blocklists", "block list")]
        .map(|(name, noun)| counted(&added[name], noun));
    let entries = if added["audit"] == 1 { "entry" } else { "entries" };
    line(&format!("Added {bans}, {rules}, {lists} and {} audit {entries}.", added["audit"]))?;
    if ["bans", "rules", "blocklists", "audit"].iter().any(|name| added[name] != answer[name]) {
        line("The rest of the file was already here, or has ended.")?;
    }
    Ok(())
}
