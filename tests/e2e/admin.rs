//! Tests the admin API's access control, its searches, and its command line.

use muster_rigs::{Caller, LOCALHOST, Muster, RedFaction, Udp, Via, host};
use serde_json::{Value, json};

use crate::support::*;

const ROLES: [&str; 3] = ["viewer", "moderator", "admin"];

fn token(role: &str) -> String {
    format!("the-token-of-the-{role}")
}

#[tokio::test]
async fn every_route_needs_a_token_of_its_role_and_the_admin_listener() {
    let tokens = ROLES.map(|role| {
        format!(
            "[[admin.tokens]]\nname = \"{role}\"\nrole = \"{role}\"\ntoken = \"{}\"\n",
            token(role)
        )
    });
    let muster = launch().settings(&tokens.concat()).start().await;
    let document = Caller::plain(LOCALHOST, muster.admin).get("/openapi.json").await.expect(200);
    let mut routes = 0;
    for (path, methods) in document["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            routes += 1;
            let path = path.replace(['{', '}'], "");
            let needed = match &*method {
                "GET" => 0,
                _ if ["bans", "rules", "games", "undo"].iter().any(|name| path.contains(name)) => 1,
                _ => 2,
            };
            let caller = Caller::plain(host(routes), muster.admin);
            caller.send(&method, &path, "").await.refused(401, "missing_key");
            caller.key(&token("stranger")).send(&method, &path, "").await.refused(403, "wrong_key");
            for (rank, role) in ROLES.iter().enumerate() {
                let reply = caller.key(&token(role)).send(&method, &path, "").await;
                assert_eq!(
                    reply.json()["code"] == "forbidden",
                    rank < needed,
                    "{role}: {method} {path}: {reply:?}"
                );
            }
            for via in Via::ALL {
                muster
                    .caller(LOCALHOST, via)
                    .key(&token("admin"))
                    .send(&method, &path, "")
                    .await
                    .refused(404, "not_found");
            }
        }
    }
    assert_eq!(routes, 28);
    muster.from(LOCALHOST).get("/metrics").await.refused(404, "not_found");
}

#[tokio::test]
async fn guessing_is_limited_and_other_sites_are_refused() {
    let muster = launch().start().await;
    let guesser = muster.admin().key("a-wrong-token-of-some-length");
    for _ in 0..20 {
        guesser.get("/admin/v1/stats").await.refused(403, "wrong_key");
    }
    muster_rigs::eventually("it is limited", async || {
        guesser.get("/admin/v1/stats").await.status == 429
    })
    .await;
    // Once a host is throttled, a correct token must be delayed as long as a wrong one. Otherwise an attacker
    // could tell that a guess was wrong without waiting for the reply.
    muster_rigs::eventually("the right token works, slowly", async || {
        while guesser.get("/admin/v1/stats").await.status != 429 {}
        let asked = std::time::Instant::now();
        muster.admin().get("/admin/v1/stats").await.expect(200);
        asked.elapsed().as_millis() >= 250
    })
    .await;
    for (name, value) in [("sec-fetch-site", "cross-site"), ("origin", "http://example.com")] {
        muster.admin().header(name, value).get("/admin/v1/stats").await.refused(403, "forbidden");
    }
    assert!(
        muster
            .admin()
            .get("/")
            .await
            .header("content-security-policy")
            .starts_with("default-src 'none'")
    );
}

/// Registers six fake servers in 127.9.9.0/24, and one honest server in another subnet.
async fn flood(muster: &Muster) {
    for n in 1..=6 {
        register(
            muster,
            format!("127.9.9.{n}").parse().unwrap(),
            json!({"name": "FRÉE skins \u{202e}"}),
        )
        .await;
    }
    register(muster, host(1), json!({"name": "Honest"})).await;
}

#[tokio::test]
async fn searches_rank_page_and_explain() {
    let muster = launch().start().await;
    flood(&muster).await;
    let get = async |path: &str| muster.admin().get(&format!("/admin/v1/{path}")).await;
    for (query, total) in [
        ("q=free", 6),
        ("q=GAME", 7),
        ("network=127.9.9.4/30", 3),
        ("game=other", 0),
        ("max_age=1h", 7),
        ("min_age=1h", 0),
    ] {
        assert_eq!(get(&format!("servers?{query}")).await.expect(200)["total"], total, "{query}");
    }
    let first = get("servers?limit=4").await.expect(200);
    let second = get(&format!("servers?limit=4&cursor={}", first["next"].as_str().unwrap()))
        .await
        .expect(200);
    assert_eq!((&second["servers"][0]["ip"], &second["next"]), (&json!("127.9.9.4"), &Value::Null));
    let top = get("subnets").await.expect(200)["subnets"][0].take();
    assert_eq!((&top["subnet"], &top["servers"]), (&json!("127.9.9.0/24"), &json!(6)));
    for (path, cause) in [
        ("servers?max_age=soon", "max_age"),
        ("servers?text=a", "text"),
        ("bans?limit=0", "limit"),
        ("addresses/me", "me"),
    ] {
        assert!(get(path).await.refused(400, "invalid").contains(cause));
    }

    RedFaction::server(host(1), muster.udp).await;
    assert!(Udp::new(host(1), muster.udp).await.is_ignored(&RedFaction::PING).await);
    let why = get(&format!("addresses/{}", host(1))).await.expect(200);
    assert_eq!(
        (&why["used"]["games_per_ip"], &why["last_refusal"]["code"]),
        (&json!(2), &json!("quota_exceeded"))
    );

    let path = format!("/admin/v1/games/game/servers/{}/7777", host(1));
    muster.admin().send("DELETE", &path, "").await.expect(204);
    muster.admin().send("DELETE", &path, "").await.refused(404, "not_registered");
    assert_eq!(muster.list("game").await["total"], 6);
}

#[tokio::test]
async fn the_command_line_finds_its_token_and_ends_a_flood() {
    let muster = launch().without_env("MUSTER_ADMIN_TOKEN").start().await;
    let terminal = muster.launch.clone().env("MUSTER_ADMIN", muster.admin);
    let said = |line: &str| {
        run(&terminal, &line.split(' ').collect::<Vec<_>>()).unwrap_or_else(|error| error)
    };
    let says = |line: &str, expected: &str| {
        let output = said(line);
        assert!(output.contains(expected), "{line}: {output}");
        assert!(
            !output.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'),
            "{line}: {output:?}"
        );
    };
    flood(&muster).await;
    says("status", "Servers: 7.");
    says("subnets", "127.9.9.0/24  6");
    says("servers free --json", "skins \\u202e");
    says("ban add 127.9.9.0/24 --dry-run", "would unlist 6");
    says("ban add 127.9.9.0/24 --reason \u{1b}[2J", "reason: must not contain control characters");
    says("ban add \u{1b}[2J --reason x", "is not an IP");
    says("ban add 127.9.9.0/24 --reason fakes\u{202e} --duration 7d", "Unlisted 6");
    says("why 127.9.9.3:7777", "admin banned 127.9.9.0/24 until");
    says("ban list", "fakes");
    says("ban add 127.9.9.3 --reason x --duration 7", "such as \"90s\"");
    says("ban lift 127.9.9.0/24 --reason appealed", "Removed");
    says("ban lift 127.9.9.0/24", "none of the bans");
    says("why 127.9.9.3", "nothing keeps it out");
    says("rule add honest --reason test", "Unlisted 1");
    says("rule list", "honest");
    says("rule remove HONEST", "Removed");
    says("pause", "refused");
    says("status", "PAUSED");
    says("resume", "taken");
    register(&muster, host(1), json!({})).await;
    says("unlist game 127.1.1.1:7777", "Unlisted");

    std::fs::write(terminal.directory().join("drop.txt"), "192.0.2.0/24\n\u{1b}[31m\n").unwrap();
    says("blocklist import drop drop.txt", "Read 1 network, and skipped 1 line.");
    says("blocklist list", "drop");
    let as_powershell_saves_it: Vec<_> =
        format!("\u{feff}{}", said("export")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    std::fs::write(terminal.directory().join("backup.json"), as_powershell_saves_it).unwrap();
    says("blocklist remove drop", "Removed");
    says("import backup.json", "1 block list and");
    says("blocklist show drop", "192.0.2.0/24");
    says("audit", "appealed");

    let audit: Value = serde_json::from_str(&said("audit --json")).unwrap();
    let actions: Vec<_> = audit["audit"]
        .as_array()
        .unwrap()
        .iter()
        .rev()
        .map(|entry| entry["action"].as_str().unwrap())
        .collect();
    let expected = "ban.add ban.lift rule.add rule.remove pause.on pause.off server.unlist blocklist.replace blocklist.remove import";
    assert_eq!(actions.join(" "), expected);
    says("status --data-dir elsewhere", "set MUSTER_ADMIN_TOKEN");
}

#[tokio::test]
async fn a_moderator_lifts_a_ban_under_their_own_token_and_hears_of_a_wider_one() {
    let own = token("moderator");
    let settings =
        format!("admin.tokens = [{{ name = \"night\", role = \"moderator\", token = \"{own}\" }}]");
    let muster = launch().settings(&settings).start().await;
    let terminal =
        muster.launch.clone().env("MUSTER_ADMIN", muster.admin).env("MUSTER_ADMIN_TOKEN", own);
    for target in ["192.0.2.0/24", "192.0.2.9", "198.51.100.0/24"] {
        run(&terminal, &["ban", "add", target, "--reason", "x"]).unwrap();
    }
    assert!(run(&terminal, &["audit"]).unwrap().contains("night"));

    // A command that has a URL and a token does not need the settings, so an invalid file must not stop it.
    let terminal =
        terminal.settings("typo = 1").env("MUSTER_ADMIN_URL", format!("http://{}", muster.admin));
    let output = terminal.command().args(["ban", "lift", "192.0.2.9"]).output().unwrap();
    assert_eq!(
        str::from_utf8(&output.stderr),
        Ok("warning: the ban of 192.0.2.0/24 still covers it\n")
    );
}
