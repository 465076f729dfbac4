//! Stores a sample of every kind of data that a tracker has, and checks later that it still reads the same.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{LOCALHOST, Muster, Quake3, RedFaction, Udp, eventually, host};

const SETTINGS: &str = r#"
proxy = { trusted = ["127.0.0.2"], http = "x-forwarded-for" }
games = { game.ttl = "30d", redfaction.ttl = "30d", skullrush.ttl = "30d", Quake3Arena.ttl = "30d" }
"#;

/// Returns the settings that a front end needs to make or check a [`Sample`] of this stored format.
pub fn settings(format: u32) -> String {
    let publisher =
        format!(r#"game.publishers = [{{ name = "official", token = "{KEY}" }}], game.ttl"#);
    if format > 1 { SETTINGS.replace("game.ttl", &publisher) } else { SETTINGS.into() }
}

const SERVER: &str = "/v1/games/game/servers/7777";
const FIRST_KEY: &str = "the-key-before-the-rotation";
const KEY: &str = "the-key-of-the-sample";
const NATIVE: u32 = 20;
const BANNED: u32 = 200;
const BLOCKED: u32 = 201;
const LIFTED: u32 = 202;
const NEWCOMER: u32 = 203;
const PRIVATE: u32 = 204;
const LAN: &str = "192.168.1.5:7777";

/// What a tracker returned when the sample data was stored, for comparison after a migration.
#[derive(Serialize, Deserialize)]
pub struct Sample {
    /// The ticket of each server that uses the native protocol, in hexadecimal.
    tickets: BTreeMap<IpAddr, String>,
    /// The reply to each list, look-up and admin request, keyed by the request's path or name.
    answers: BTreeMap<String, String>,
    /// The join code of the private server. Format 1 has no private servers.
    join_code: Option<String>,
}

impl Sample {
    /// Registers servers of every protocol, and makes every kind of change that `format` can store.
    pub async fn make(muster: &Muster, format: u32) -> Self {
        let mut tickets = BTreeMap::new();
        for n in 0..NATIVE {
            let fields = json!({
                "name": format!("^{}Café 🦀 {n}", n % 8), "map": format!("map_{}", n % 3), "mode": "ctf",
                "version": "1.2", "players": n, "max_players": 16, "password": n % 2 == 0,
                "meta": {"n": n.to_string(), "": "é"},
            });
            let caller = muster.from(host(n)).key(FIRST_KEY);
            let ticket = caller.send("PUT", SERVER, fields).await.bytes_of("ping");
            let rotation = json!({"new_key": KEY});
            caller.send("POST", &format!("{SERVER}/heartbeat"), rotation).await.expect(200);
            tickets.insert(host(n), hex::encode(ticket));
        }
        let proxy = muster.from("127.0.0.2".parse().unwrap()).key(KEY);
        proxy.header("x-forwarded-for", "2001:db8::7").send("PUT", SERVER, "").await.expect(201);
        let mut join_code = None;
        if format > 1 {
            let fields = json!({"private": true, "joinable": true, "lan": LAN});
            let private = muster.from(host(PRIVATE)).key(KEY).send("PUT", SERVER, fields).await;
            join_code = private.expect(201)["join_code"].as_str().map(String::from);
            let fields = json!({
                "identity": FIRST_KEY, "players": 3, "bots": 2, "tags": ["pvp", "é"],
                "description": "Two\nlines", "player_names": ["Zoë"], "mods": ["base", "maps"],
            });
            for ip in ["192.0.2.2", "2001:db8:2::2"] {
                let caller = proxy.header("x-forwarded-for", ip).header("muster-publisher", KEY);
                caller.send("PUT", SERVER, &fields).await.expect(201);
            }
        }
        for n in 100..103 {
            RedFaction::server(host(n), muster.udp).await;
            muster.from(host(n)).send("POST", "//s/new/Old%20name/key", "").await.expect(200);
            Quake3::server(host(n), muster.udp, "QuakeArena-1", r"\hostname\^1Frags").await;
        }
        eventually("all are listed", async || muster.list("Quake3Arena").await["total"] == 3).await;
        moderate(muster, format).await;
        Self { tickets, answers: answers(muster).await, join_code }
    }

    pub fn export(&self) -> serde_json::Value {
        serde_json::from_str(&self.answers["/admin/v1/export"]).unwrap()
    }

    /// Asserts that the lists are the same byte for byte, that the old keys and tickets work, and that
    /// everything that admins entered is still there and is enforced.
    pub async fn assert_kept(&self, muster: &Muster) {
        let answers = answers(muster).await;
        for (request, answer) in &self.answers {
            // Earlier releases marked an export as format 1 if it needed nothing newer. This release always
            // marks it as format 2.
            assert_eq!(
                without_new_member(&answers[request], answer, "first_seen"),
                answer.replacen(r#"{"format":1,"#, r#"{"format":2,"#, 1),
                "{request}"
            );
        }
        if let Some(code) = &self.join_code {
            let neighbour = muster.from(host(PRIVATE));
            let offer =
                neighbour.send("POST", "/v1/games/game/joins", json!({"server": code})).await;
            assert!(offer.status == 201 && offer.text().contains("192.168.1.5"), "{offer:?}");
        }
        for (&ip, ticket) in &self.tickets {
            let ticket = hex::decode(ticket).unwrap();
            assert_eq!(Udp::new(ip, muster.udp).await.ask(&ticket).await, b"MSTR\0");
            let heartbeat = async |key, body: &str| {
                muster.from(ip).key(key).send("POST", &format!("{SERVER}/heartbeat"), body).await
            };
            heartbeat(KEY, "").await.expect(200);
            heartbeat(FIRST_KEY, "").await.refused(403, "wrong_key");
            heartbeat(FIRST_KEY, &json!({"new_key": KEY}).to_string()).await.expect(200);
        }
        muster.from(host(100)).send("POST", "//s/pulse/key/key", "").await.expect(200);

        for n in [BANNED, BLOCKED] {
            muster.from(host(n)).get("/v1/games").await.refused(403, "banned");
        }
        muster.from(host(LIFTED)).get("/v1/games").await.expect(200);
        let put = async |n, fields| muster.from(host(n)).key(KEY).send("PUT", SERVER, fields).await;
        put(0, json!({"name": "free chéats"})).await.refused(403, "text_refused");
        put(NEWCOMER, json!({})).await.refused(503, "registration_paused");
    }
}

/// Removes a text member from the JSON in `now`, if the release that gave the answer `then` did not have it.
fn without_new_member(now: &str, then: &str, name: &str) -> String {
    let start = format!(",\"{name}\":\"");
    if then.contains(&start) {
        return now.into();
    }
    let mut parts = now.split(&start);
    parts.next().into_iter().chain(parts.map(|part| part.split_once('"').unwrap().1)).collect()
}

async fn moderate(muster: &Muster, format: u32) {
    let change = async |method, path: &str, body: String| {
        let reply = muster.admin().send(method, &format!("/admin/v1/{path}"), body).await;
        assert!(reply.status < 300, "{reply:?}");
        reply.json()["id"].as_str().unwrap_or_default().to_owned()
    };
    for ban in [
        json!({"target": host(BANNED), "reason": "fakes, «again»"}),
        json!({"target": "198.51.100.0/24", "reason": "a flood", "duration": "36500d"}),
        json!({"target": "2001:db8:bad::/48", "reason": ""}),
        json!({"target": "192.0.2.9:7777", "reason": "one server"}),
    ] {
        change("POST", "bans", ban.to_string()).await;
    }
    let ban =
        change("POST", "bans", json!({"target": host(LIFTED), "reason": ""}).to_string()).await;
    change("DELETE", &format!("bans/{ban}?reason=appealed"), String::new()).await;
    let rule = |word| json!({"word": word, "reason": "no adverts"}).to_string();
    change("POST", "rules", rule("Cheats")).await;
    let removed = change("POST", "rules", rule("skins")).await;
    change("DELETE", &format!("rules/{removed}"), String::new()).await;
    change("PUT", "blocklists/drop", format!("{}\n2001:db8:1::/48\n", host(BLOCKED))).await;
    change("PUT", "blocklists/second", "203.0.113.0/25".into()).await;
    change("PUT", "pause?reason=a%20flood", json!({"paused": true}).to_string()).await;
    if format > 1 {
        for (collection, narrow) in [
            ("bans", json!({"target": host(0), "reason": "one game", "game": "other"})),
            ("bans", json!({"target": host(LIFTED), "reason": "", "hosting_only": true})),
            ("rules", json!({"word": "cafe", "reason": "", "game": "other"})),
        ] {
            change("POST", collection, narrow.to_string()).await;
        }
    }
}

async fn answers(muster: &Muster) -> BTreeMap<String, String> {
    let mut answers = BTreeMap::new();
    let lists = ["game", "redfaction", "skullrush", "Quake3Arena"].into_iter().flat_map(|game| {
        ["", "?sort=name&limit=7", "?sort=players&not_full=true", "?format=compact"]
            .map(|parameters| format!("/v1/games/{game}/servers{parameters}"))
    });
    for path in lists.chain(["/v1/games", "/jsoned"].map(String::from)) {
        let reply = muster.from(LOCALHOST).get(&path).await;
        let body = String::from_utf8(reply.body.to_vec()).unwrap_or(hex::encode(&reply.body));
        answers.insert(path, format!("{} {body}", reply.header("etag")));
    }
    let whole = muster.from(LOCALHOST).get("/v1/games/game/lookup/192.0.2.2:7777").await;
    answers.extend((whole.status == 200).then(|| ("A look-up".into(), whole.text())));
    for name in ["export", "bans", "rules", "blocklists", "blocklists/drop", "audit", "servers"] {
        let path = format!("/admin/v1/{name}");
        answers.insert(path.clone(), muster.admin().get(&path).await.text());
    }
    let player = async || Udp::new(LOCALHOST, muster.udp).await;
    answers
        .insert("Red Faction".into(), RedFaction(player().await).list(|_| false).await.join(" "));
    let quake3 = Quake3(player().await).list("getservers 68").await;
    answers.insert("Quake III".into(), format!("{quake3:?}"));
    answers
}
