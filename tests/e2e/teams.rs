//! Tests tokens, bans and rules that are restricted to some games, and the features that let several admins
//! work together.

use std::time::Duration;

use futures_util::future::join_all;
use muster_rigs::{Caller, LOCALHOST, Launch, Muster, RedFaction, Reply, Udp, eventually, host};
use serde_json::{Value, json};

use crate::support::*;

const SETTINGS: &str = r#"admin.tokens = [
    { name = "frost-team", role = "admin", token = "the-token-of-the-frost-team", games = ["frost"] },
    { name = "trainee", role = "admin", token = "the-token-of-the-trainee", max_hits = 2 },
]"#;
const TEAM: &str = "the-token-of-the-frost-team";

on_both_stores!(narrow_bans_and_rules_stop_only_what_they_name);

async fn ask(caller: &Caller, method: &str, path: &str, body: impl ToString) -> Reply {
    caller.send(method, &format!("/admin/v1/{path}"), body).await
}

async fn put(muster: &Muster, n: u32, game: &str, fields: Value) -> Reply {
    let path = format!("/v1/games/{game}/servers/7777");
    muster.from(host(n)).key(KEY).send("PUT", &path, fields).await
}

/// How an admin route must answer a token that is restricted to the game `frost`.
enum Answer {
    Forbidden,
    /// The route only reads. Its replies to these paths must not depend on other games' data.
    OwnOnly(&'static [&'static str]),
    /// The route makes a change, which must be forbidden for any game but `frost`.
    OwnChanges,
    /// The route has a game in its path, and must be forbidden for any game but `frost`.
    OwnPaths,
}

fn answer_of(method: &str, path: &str) -> Answer {
    match (method, path) {
        ("GET", "stats") => Answer::OwnOnly(&["stats"]),
        ("GET", "servers") => Answer::OwnOnly(&["servers", "servers?q=secret&sort=players"]),
        ("GET", "groups") => Answer::OwnOnly(&["groups?by=name", "groups?by=age"]),
        ("GET", "subnets") => Answer::OwnOnly(&["subnets"]),
        ("GET", "addresses/{ip}") => {
            Answer::OwnOnly(&["addresses/127.1.1.1", "addresses/127.1.2.1?port=7777"])
        }
        ("GET", "bans") => Answer::OwnOnly(&["bans", "bans?ip=127.1.2.1", "bans?q=secret"]),
        ("GET", "rules") => Answer::OwnOnly(&["rules", "rules?q=secret"]),
        ("GET", "audit") => Answer::OwnOnly(&["audit", "audit?q=secret"]),
        // This route needs watched servers, so `watched::a_mistake_is_named` reads it with such a token.
        ("GET", "watched") => Answer::OwnOnly(&[]),
        ("POST", "bans" | "rules" | "audit/{id}/undo")
        | ("DELETE", "bans/{id}" | "rules/{id}" | "games/{game}/servers/{ip}/{port}") => {
            Answer::OwnChanges
        }
        (_, path) if path.starts_with("games/{game}/") => Answer::OwnPaths,
        ("GET", "export" | "blocklists" | "diagnosis")
        | ("GET" | "PUT" | "DELETE", "blocklists/{name}")
        | ("PUT", "pause")
        | ("POST", "import") => Answer::Forbidden,
        _ => panic!("say what a token that is kept to some games gets from {method} {path}"),
    }
}

/// Creates servers, a ban, a rule, a refusal and audit entries in `game`. Returns the admin paths that delete
/// the ban, the rule and one of the servers.
async fn populate(muster: &Muster, caller: &Caller, game: &str) -> [String; 3] {
    for n in [1, 2] {
        put(muster, n, game, json!({"name": "a secret", "players": 3})).await.expect(201);
    }
    let ban = json!({"target": host(2), "reason": "secret", "game": game});
    let ban = ask(caller, "POST", "bans", ban).await.expect(201);
    put(muster, 2, game, json!({})).await.refused(403, "banned");
    let rule = json!({"word": "tart", "reason": "secret", "game": game});
    let rule = ask(caller, "POST", "rules", rule).await.expect(201);
    [
        format!("bans/{}", ban["id"].as_str().unwrap()),
        format!("rules/{}", rule["id"].as_str().unwrap()),
        format!("games/{game}/servers/{}/7777", host(1)),
    ]
}

#[tokio::test]
async fn a_token_for_one_game_reads_and_changes_nothing_of_another_by_any_route() {
    let muster = launch().settings(SETTINGS).start().await;
    let (admin, team) = (muster.admin(), muster.admin().key(TEAM));
    let document = Caller::plain(LOCALHOST, muster.admin).get("/openapi.json").await.expect(200);
    let mut reads = Vec::<&str>::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        let path = path.strip_prefix("/admin/v1/").unwrap();
        for method in methods.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            match answer_of(&method, path) {
                Answer::OwnOnly(paths) => reads.extend(paths),
                Answer::OwnChanges => {}
                Answer::OwnPaths => {
                    let path = path.replace("{game}", "ember").replace("{server}", "{id}");
                    let path = path.replace("{id}", &"0".repeat(32));
                    ask(&team, &method, &path, json!({"address": "192.0.2.1"}))
                        .await
                        .refused(403, "forbidden");
                }
                Answer::Forbidden => {
                    let reply = ask(&team, &method, &path.replace(['{', '}'], ""), "").await;
                    assert!(reply.refused(403, "forbidden").contains("kept to frost"));
                }
            }
        }
    }
    let additions = |game: Value| {
        [
            ("bans", json!({"target": "127.1.0.0/16", "reason": "", "game": game})),
            ("bans", json!({"target": host(2), "reason": "", "game": game, "hosting_only": true})),
            ("rules", json!({"word": "secret", "reason": "", "game": game})),
            ("rules", json!({"word": "tart", "reason": "", "game": game})),
        ]
    };
    let view = async || {
        let mut view = Vec::new();
        for path in &reads {
            view.push(ask(&team, "GET", path, "").await.expect(200));
        }
        for (path, body) in additions(json!("frost")) {
            let trial = ask(&team, "POST", &format!("{path}?dry_run=true"), body).await.expect(200);
            view.push(json!([trial["hits"], trial["warnings"]]));
        }
        view
    };

    let own = populate(&muster, &team, "frost").await;
    let alone = view().await;
    assert_eq!(alone.iter().filter(|it| it["total"] == 0 || it["servers"] == 0).count(), 0);
    let others = populate(&muster, &admin, "ember").await;
    let global = ban(&muster, "192.0.2.0/24").await.replace("/admin/v1/", "");
    ask(&admin, "POST", "rules", json!({"word": "tart", "reason": "secret"})).await.expect(201);
    ask(&admin, "PUT", "blocklists/secret", "198.51.100.0/24").await.expect(200);
    assert_eq!(view().await, alone);

    let before = export(&muster).await;
    for path in others.iter().chain([&global]) {
        ask(&team, "DELETE", path, "").await.refused(403, "forbidden");
    }
    for (path, body) in [json!("ember"), Value::Null].into_iter().flat_map(additions) {
        for query in ["", "?dry_run=true"] {
            ask(&team, "POST", &format!("{path}{query}"), &body).await.refused(403, "forbidden");
        }
    }
    for path in ["servers?game=ember", "subnets?game=ember"] {
        ask(&team, "GET", path, "").await.refused(403, "forbidden");
    }
    assert_eq!(export(&muster).await, before);
    for path in own {
        ask(&team, "DELETE", &path, "").await.expect(204);
    }
    assert_eq!(muster.list("ember").await["total"], 1);
    let why = ask(&team, "GET", "addresses/192.0.2.1", "").await.expect(200);
    assert_eq!(why["summary"], json!(["A ban or a block list for every game covers it."]));
}

#[tokio::test]
async fn a_token_with_max_hits_cannot_unlist_more_in_one_change() {
    let muster = launch().settings(SETTINGS).start().await;
    let trainee = muster.admin().key("the-token-of-the-trainee");
    for n in 0..3 {
        register(&muster, host(n), json!({"name": "tart"})).await;
    }
    for (method, path, body) in [
        ("POST", "bans", json!({"target": "127.1.0.0/16", "reason": ""}).to_string()),
        ("POST", "rules", json!({"word": "tart", "reason": ""}).to_string()),
        ("PUT", "blocklists/drop", "127.1.0.0/16".into()),
    ] {
        let refusal = ask(&trainee, method, path, &body).await.refused(403, "forbidden");
        assert_eq!(refusal, "this would unlist 3 servers, and the token's max_hits is 2");
        let trial = ask(&trainee, method, &format!("{path}?dry_run=true"), &body).await.expect(200);
        assert!(trial["warnings"].to_string().contains("would be refused"));
    }
    ask(&trainee, "POST", "import", export(&muster).await).await.refused(403, "forbidden");
    assert_eq!(muster.list("game").await["total"], 3);
    ask(&trainee, "POST", "bans", json!({"target": "127.1.0.0/23", "reason": ""}))
        .await
        .expect(201);
    assert_eq!(muster.list("game").await["total"], 1);
}

async fn narrow_bans_and_rules_stop_only_what_they_name(launch: Launch) {
    let muster = launch.start().await;
    for (n, game) in [1, 2, 3].into_iter().flat_map(|n| [(n, "frost"), (n, "ember")]) {
        put(&muster, n, game, json!({"name": if n == 3 { "tart" } else { "" }})).await.expect(201);
    }
    for (path, body) in [
        ("bans", json!({"target": host(1), "reason": "", "game": "frost"})),
        ("bans", json!({"target": host(2), "reason": "", "hosting_only": true})),
        ("rules", json!({"word": "tart", "reason": "", "game": "frost"})),
    ] {
        ask(&muster.admin(), "POST", path, body).await.expect(201);
    }
    assert_eq!(muster.list("frost").await["total"], 0);
    assert_eq!(muster.listed("ember").await, ["127.1.1.1:7777", "127.1.3.1:7777"]);
    let backup = export(&muster).await;
    assert_eq!(backup["format"], 2);

    let copy = crate::support::launch().start().await;
    ask(&copy.admin(), "POST", "import", backup).await.expect(200);
    muster.stop().await;
    for muster in [launch.start().await, copy] {
        let put = async |n, game, name| put(&muster, n, game, json!({"name": name})).await;
        assert!(put(1, "frost", "").await.refused(403, "banned").contains("from hosting frost"));
        put(2, "ember", "").await.refused(403, "banned");
        put(3, "frost", "tart").await.refused(403, "text_refused");
        assert!(put(1, "ember", "tart").await.status < 300);
        let game = Udp::new(host(2), muster.udp).await;
        assert!(game.is_ignored(&RedFaction::PING).await);
        RedFaction(game).list(|_| false).await;
        for n in [1, 2] {
            muster.from(host(n)).get("/v1/games/frost/servers").await.expect(200);
        }
    }
}

#[tokio::test]
async fn a_team_finds_what_others_did_and_hears_of_overlaps_at_the_command_line() {
    let muster = launch().start().await;
    let terminal = muster.launch.clone().env("MUSTER_ADMIN", muster.admin);
    let said = |line: &str| {
        let output = terminal.command().args(line.split(' ')).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let says = |line: &str, expected: &str| {
        let output = said(line);
        assert!(output.contains(expected), "{line}: {output}");
    };
    let rows = |line: &str| said(line).lines().count() - 1;
    for (n, players) in [(1, 5), (2, 900), (3, 0)] {
        register(&muster, host(n), json!({"players": players, "map": "tart"})).await;
    }
    assert!(said("servers --sort players").lines().nth(1).unwrap().starts_with("127.1.2.1"));
    assert_eq!(rows("servers --min-players 5"), 2);

    says("ban add 2001:db8::1 --duration 7D --dry-run", "would ban 2001:db8::/64 until 20");
    says("rule add TART --dry-run", "game  map");
    says(
        "ban add 192.0.2.0/24 --reason Flóod --hosting-only",
        "192.0.2.0/24 from hosting with no end",
    );
    says(
        "ban add 192.0.2.9 --reason fakes --game frost",
        "already a ban of 192.0.2.0/24 from hosting",
    );
    says("ban add 192.0.2.9 --reason fakes --game ember", "from hosting ember");
    says("ban add 198.51.100.1:1 --reason other", "Banned");
    says("rule add skins --reason adverts --game frost", "\"skins\" in frost");
    says("rule add skins --reason adverts", "already a rule for \"skins\" in frost");
    for (line, count) in [
        ("ban list --ip 192.0.2.9", 3),
        ("ban list --ip 198.51.100.1", 1),
        ("ban list FLOOD", 1),
        ("ban list frost --ip 192.0.2.10", 0),
        ("ban list admin", 4),
        ("rule list frost", 1),
        ("rule list advert", 2),
        ("audit 192.0.2.9", 2),
    ] {
        assert_eq!(rows(line), count, "{line}");
    }
    says("ban lift 192.0.2.9 --game frost", "192.0.2.0/24 from hosting still covers it");
    let left =
        ask(&muster.admin(), "GET", "bans?ip=192.0.2.9", "").await.expect(200)["bans"].take();
    let [ember, wide] = [0, 1].map(|n| left[n]["id"].as_str().unwrap());
    let lifted = ask(&muster.admin(), "DELETE", &format!("bans/{ember}"), "").await;
    assert_eq!((lifted.status, lifted.header("muster-remaining-bans")), (204, wide));

    says("unlist game 127.1.1.1:7777 --reason mistaken", "Unlisted");
    says("pause --reason mistaken", "refused");
    let resume = json!({"paused": false, "reason": "mistaken"});
    assert_eq!(
        ask(&muster.admin(), "PUT", "pause", resume).await.expect(200),
        json!({"paused": false})
    );
    assert_eq!(rows("audit mistaken"), 3);
}

#[tokio::test]
async fn wrong_tokens_from_its_own_host_do_not_queue_before_an_admin() {
    let muster = launch().start().await;
    let guesser = muster.admin().key("a-wrong-token-of-some-length");
    eventually("it is limited", async || ask(&guesser, "GET", "stats", "").await.status == 429)
        .await;
    // Each guess is delayed by 250 ms. If the delays ran one after another, these would take 25 s.
    let guesses = join_all((0..100).map(|_| ask(&guesser, "GET", "stats", "")));
    let both = async {
        tokio::join!(biased; guesses, async { ask(&muster.admin(), "GET", "stats", "").await })
    };
    tokio::time::timeout(Duration::from_secs(10), both).await.unwrap().1.expect(200);
}
