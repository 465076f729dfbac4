//! A fixture that registers servers of every protocol, and checks after a fault that they are unchanged.

use muster_rigs::{LOCALHOST, Muster, Quake3, RedFaction, Udp, eventually, host};
use serde_json::{Value, json};

use crate::support::*;

const GAMES: [&str; 5] = ["game", "redfaction", "Quake3Arena", "luanti", "skullrush"];

/// Six registered servers, on hosts 1 to 6, and a copy of what players saw of them just after they
/// registered. The tracker must have the setting [`LUANTI`].
pub(crate) struct EveryProtocol {
    ticket: Vec<u8>,
    code: String,
    seen: Vec<Value>,
}

impl EveryProtocol {
    pub(crate) const COUNT: usize = 6;

    pub(crate) async fn register(muster: &Muster) -> Self {
        let private =
            json!({"private": true, "identity": IDENTITY, "description": "Nur für Freunde"});
        let reply = register(muster, host(1), private).await;
        let rotation = json!({"new_key": OTHER_KEY});
        muster.from(host(1)).key(KEY).send("POST", HEARTBEAT, rotation).await.expect(200);
        register(muster, host(2), distinct_fields(2)).await;
        RedFaction::server(host(3), muster.udp).await;
        Quake3::server(host(4), muster.udp, "QuakeArena-1", r"\hostname\Frag").await;
        let luanti =
            json!({"action": "start", "port": 30000, "name": "Café", "mods": ["default", "beds"]});
        announce_luanti(&muster.from(host(5)), luanti).await.expect(200);
        muster.from(host(6)).send("POST", "//s/new/Skulls/first", "").await.expect(200);
        muster.from(host(6)).send("POST", "//s/pulse/first/second", "").await.expect(200);
        eventually("Quake III's is listed", async || {
            muster.list("Quake3Arena").await["total"] == 1
        })
        .await;

        let code = reply.json()["join_code"].as_str().unwrap().to_owned();
        let seen = all_that_players_see(muster, &code).await;
        assert_eq!(seen[0]["server"]["description"], "Nur für Freunde");
        assert_eq!(seen[1]["list"][0]["mods"], json!(["default", "beds"]));
        Self { ticket: reply.bytes_of("ping"), code, seen }
    }

    pub(crate) async fn are_listed_by(&self, muster: &Muster) -> bool {
        all_that_players_see(muster, &self.code).await == self.seen
    }

    /// Asserts that players see the servers as before, that the keys and the ticket still work, and that the
    /// first server still counts against its host's quota.
    pub(crate) async fn assert_kept(&self, muster: &Muster) {
        assert_eq!(all_that_players_see(muster, &self.code).await, self.seen);
        assert_eq!(Udp::new(host(1), muster.udp).await.ask(&self.ticket).await, LISTED);
        let server = |key| muster.from(host(1)).key(key);
        server(KEY).send("POST", HEARTBEAT, "").await.refused(403, "wrong_key");
        assert_eq!(
            server(OTHER_KEY).send("POST", HEARTBEAT, "").await.expect(200)["join_code"],
            *self.code
        );
        server(KEY).send("PUT", &format!("{LIST}/1"), "").await.refused(409, "quota_exceeded");
        muster.from(host(6)).send("POST", "//s/setplayers/0/12/second", "").await.expect(200);
    }
}

async fn all_that_players_see(muster: &Muster, code: &str) -> Vec<Value> {
    let mut seen =
        vec![look_up(muster, code).await.json(), muster.from(LOCALHOST).get("/list").await.json()];
    for game in GAMES {
        seen.push(muster.list(game).await["servers"].take());
    }
    seen
}
