//! Tests that the routes, metrics, flags and settings of the last release still exist. `tests/released` lists
//! them.

#[path = "../released/0.1.1/items.rs"]
mod items;

use std::collections::BTreeSet;
use std::fs;

use muster_rigs::{LOCALHOST, host, release};
use toml::Value;

use crate::support::*;

fn read(name: &str) -> String {
    fs::read_to_string(released_file(name)).unwrap()
}

#[track_caller]
fn assert_has_all(present: &BTreeSet<String>, list: &str) {
    let released = read(list);
    let missing: Vec<_> = released.lines().filter(|&name| !present.contains(name)).collect();
    assert!(!released.is_empty() && missing.is_empty(), "{list}: {missing:#?}");
}

#[tokio::test]
async fn every_released_route_metric_and_flag_is_still_there() {
    let muster = launch().settings(LUANTI).start().await;
    assert_has_all(&release::routes(&muster).await, "0.1.1/routes.txt");
    assert_has_all(&release::metric_names(&muster).await, "0.1.1/metrics.txt");
    assert_has_all(&release::commands(&muster.launch), "0.1.1/commands.txt");

    muster.from(host(1)).key(KEY).send("PUT", "/v1/games/game/servers/1", "").await.expect(201);
    // Also request each route, because the OpenAPI document could list a route that has no handler, and it
    // does not list the HTML pages.
    let pages = read("0.1.1/pages.txt");
    for route in read("0.1.1/routes.txt").lines().chain(pages.lines()) {
        let words: Vec<_> = route.split(' ').collect();
        let caller = if words[0] == "admin" { muster.admin() } else { muster.from(LOCALHOST) };
        // Use HEAD for an event stream, because its body never ends.
        let method = if words[2].ends_with("/events") { "HEAD" } else { words[1] };
        let path = words[2]
            .replace("{name}", "no!")
            .replace("{server}", &format!("{}:1", host(1)))
            .replace(['{', '}'], "");
        let reply = caller.send(method, &path, "").await;
        let is_unknown = reply.text().contains("no such route")
            || (method == "HEAD" && reply.status == 404)
            || reply.text().contains("no such page");
        assert!(!is_unknown && reply.status != 405 && reply.status < 500, "{route}: {reply:?}");
    }
}

/// Returns whether `printed` contains every value in `written`. A masked secret matches any value.
fn holds(printed: &Value, written: &Value) -> bool {
    match (printed, written) {
        (Value::Table(printed), Value::Table(written)) => written
            .iter()
            .all(|(key, value)| printed.get(key).is_some_and(|other| holds(other, value))),
        (Value::Array(printed), Value::Array(written)) => {
            printed.len() == written.len() && printed.iter().zip(written).all(|(a, b)| holds(a, b))
        }
        _ => printed == written || printed.as_str() == Some("********"),
    }
}

#[test]
fn every_released_setting_is_still_read() {
    let launch = ["UDP", "HTTP", "HTTPS", "ADMIN", "ADMIN_TOKEN"]
        .iter()
        .fold(launch(), |launch, name| launch.without_env(&format!("MUSTER_{name}")))
        .env("MUSTER_CONFIG", released_file("0.1.1/settings.toml").display());
    let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    fs::write(launch.directory().join("cert.pem"), identity.cert.pem()).unwrap();
    fs::write(launch.directory().join("key.pem"), identity.signing_key.serialize_pem()).unwrap();

    fs::copy(
        released_file("../../fuzz/seeds/stored/countries"),
        launch.directory().join("countries.mmdb"),
    )
    .unwrap();

    let printed = run(&launch, &["check-config"]).unwrap();
    let written = toml::from_str(&read("0.1.1/settings.toml")).unwrap();
    assert!(holds(&toml::from_str(&printed).unwrap(), &written), "{printed}");
}

/// A client that is generated from an OpenAPI document takes its type names from the schemas.
#[tokio::test]
async fn every_released_schema_keeps_its_name() {
    let muster = launch().start().await;
    let of_game_api = "Caller Endpoint Facets GameCounts GameList JoinOffer Listed LookUp Problem Server \
        ServerList Tally WholeServer";
    let of_admin_api = "Audit AuditEntry Backup Ban BanMade Bans Blocklist BlocklistMatch Blocklists \
        Endpoint Explanation Found FrontEnd GameCounts Hit Hits Id Identity Imported Incident IncidentKind \
        ListedServer Outage Pause Problem Protocol Quotas RankedSubnet Ranking Replaced Role Rule RuleMade \
        Rules Stats StoreState WholeBlocklist";
    for (caller, names) in [(muster.from(LOCALHOST), of_game_api), (muster.admin(), of_admin_api)] {
        let document = caller.get("/openapi.json").await.expect(200);
        for name in names.split(' ') {
            assert!(document["components"]["schemas"][name].is_object(), "{name} is missing");
        }
    }
}
