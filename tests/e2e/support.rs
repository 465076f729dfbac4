//! What the tests share.

use std::net::IpAddr;

use muster_rigs::{Caller, LOCALHOST, Launch, Muster, Reply, eventually, host};
use serde_json::{Value, json};

pub(crate) const KEY: &str = "a-key-that-must-stay-secret";
pub(crate) const OTHER_KEY: &str = "another-key-that-must-stay-secret";
pub(crate) const IDENTITY: &str = "an-identity-that-must-stay-secret";
/// The settings that [`proxied`] needs.
pub(crate) const PROXY: &str =
    "proxy = { trusted = [\"127.0.0.2\"], http = \"x-forwarded-for\" }\n";
pub(crate) const SERVER: &str = "/v1/games/game/servers/7777";
pub(crate) const HEARTBEAT: &str = "/v1/games/game/servers/7777/heartbeat";
pub(crate) const JOINS: &str = "/v1/games/game/joins";
pub(crate) const AWAIT_JOINS: &str = "/v1/games/game/servers/7777/joins";
pub(crate) const LIST: &str = "/v1/games/game/servers";

pub(crate) const LISTED: &[u8] = b"MSTR\0";
pub(crate) const REGISTER_AGAIN: &[u8] = b"MSTR\x01";
pub(crate) const WRONG_ADDRESS: &[u8] = b"MSTR\x02";

pub(crate) fn launch() -> Launch {
    Launch::new(env!("CARGO_BIN_EXE_muster"))
}

/// Lists `ip` on port 7777 of the game `game`.
pub(crate) async fn register(muster: &Muster, ip: IpAddr, fields: Value) -> Reply {
    let reply = muster.from(ip).key(KEY).send("PUT", SERVER, fields).await;
    reply.expect(201);
    reply
}

/// Runs `muster` with these arguments. Returns its output, or its error output if it fails.
pub(crate) fn run(launch: &Launch, arguments: &[&str]) -> Result<String, String> {
    let output = launch.command().args(arguments).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

/// Makes two tests of each `async fn name(launch: Launch)`: one for each store.
macro_rules! on_both_stores {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[tokio::test]
            async fn embedded() {
                super::$name($crate::support::launch()).await;
            }

            #[tokio::test]
            async fn redis() {
                let redis = muster_rigs::Redis::start("").await;
                super::$name($crate::support::launch().redis(&redis.url())).await;
            }
        }
    )*};
}

/// Returns the path of the ban.
pub(crate) async fn ban(muster: &Muster, target: impl ToString) -> String {
    let ban = muster
        .admin()
        .send("POST", "/admin/v1/bans", json!({"target": target.to_string(), "reason": "fakes"}))
        .await;
    format!("/admin/v1/bans/{}", ban.expect(201)["id"].as_str().unwrap())
}

pub(crate) async fn is_banned(muster: &Muster, n: u32) -> bool {
    muster.from(host(n)).get(LIST).await.json()["code"] == "banned"
}

pub(crate) async fn export(muster: &Muster) -> Value {
    muster.admin().get("/admin/v1/export").await.expect(200)
}

/// A caller at any address, by way of a trusted proxy.
pub(crate) fn proxied(muster: &Muster, ip: &str) -> Caller {
    muster.from("127.0.0.2".parse().unwrap()).header("x-forwarded-for", ip)
}

pub(crate) async fn look_up(muster: &Muster, server: &str) -> Reply {
    muster.from(LOCALHOST).get(&format!("/v1/games/game/lookup/{server}")).await
}

/// Returns whether the front end has taken these settings.
pub(crate) async fn reload(muster: &Muster, settings: &str) -> bool {
    muster.launch.clone().settings(settings).write_settings();
    hang_up(muster).await
}

/// Returns whether the reload succeeded.
pub(crate) async fn hang_up(muster: &Muster) -> bool {
    let reloads = async || muster.metric("muster_settings_reloads_total").await;
    let before = reloads().await;
    muster.process.signal("HUP");
    eventually("it has reloaded", async || reloads().await > before).await;
    muster.metric("muster_settings_last_reload_successful").await == 1.0
}

pub(crate) const LUANTI: &str =
    "listen.legacy = ['red-faction', 'skullrush', 'quake3', 'luanti']\n";
pub(crate) const LUANTI_CHECK: &str =
    "checks.allow_private = true\ngames.luanti.check = { udp = '4f457403 0000 00 01' }\n";

pub(crate) async fn announce_luanti(server: &Caller, fields: impl ToString) -> Reply {
    let part =
        format!("Content-Disposition: form-data; name=\"json\"\r\n\r\n{}", fields.to_string());
    let form = server.header("content-type", "multipart/form-data; boundary=----cut");
    form.send("POST", "/announce", format!("------cut\r\n{part}\r\n------cut--\r\n")).await
}
