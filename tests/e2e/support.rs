//! Constants and helpers shared by the tests.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use muster_rigs::{
    AsnLayout, Caller, LOCALHOST, Launch, Muster, Reply, asn_database, eventually, host,
};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

pub(crate) const KEY: &str = "a-key-that-must-stay-secret";
pub(crate) const OTHER_KEY: &str = "another-key-that-must-stay-secret";
pub(crate) const IDENTITY: &str = "an-identity-that-must-stay-secret";
/// The settings that make the tracker trust the proxy address that [`proxied`] sends from.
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

/// Registers a server of the game `game` at `ip`, port 7777, and asserts that it is a new listing.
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

/// Generates two tests from each `async fn name(launch: Launch)`: one on the embedded store, and one on
/// Redis.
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

/// Bans `target`, and returns the ban's path in the admin API.
pub(crate) async fn ban(muster: &Muster, target: impl ToString) -> String {
    let ban = muster
        .admin()
        .send("POST", "/admin/v1/bans", json!({"target": target.to_string(), "reason": "fakes"}))
        .await;
    format!("/admin/v1/bans/{}", ban.expect(201)["id"].as_str().unwrap())
}

/// Sends a request to the admin API. `path` is the part after `/admin/v1/`.
pub(crate) async fn admin(muster: &Muster, method: &str, path: &str, body: impl ToString) -> Reply {
    muster.admin().send(method, &format!("/admin/v1/{path}"), body).await
}

/// Runs an admin command of `muster` against this front end, and returns its output and its error output.
pub(crate) fn command(muster: &Muster, arguments: &[&str]) -> String {
    let mut command = muster.launch.clone().env("MUSTER_ADMIN", muster.admin).command();
    let output = command.args(arguments).output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

/// The setting that names the file which [`write_asn_database`] writes.
pub(crate) const ASN_DATABASE: &str = "geoip.asn_database = \"asn.mmdb\"\n";

/// Writes a database in which each network belongs to the operator with its number.
pub(crate) fn write_asn_database(launch: &Launch, networks: &[(&str, u32)]) {
    let networks = networks.iter().map(|&(network, asn)| (network.parse().unwrap(), asn));
    std::fs::write(launch.directory().join("asn.mmdb"), asn_database(AsnLayout::Number, networks))
        .unwrap();
}

/// Sends the registration of a server of the game `game` at `ip`, port 7777, through the trusted proxy.
pub(crate) async fn register_proxied(muster: &Muster, ip: &str, fields: &Value) -> Reply {
    proxied(muster, ip).key(KEY).send("PUT", SERVER, fields).await
}

pub(crate) async fn is_banned(muster: &Muster, n: u32) -> bool {
    muster.from(host(n)).get(LIST).await.json()["code"] == "banned"
}

pub(crate) async fn export(muster: &Muster) -> Value {
    muster.admin().get("/admin/v1/export").await.expect(200)
}

/// Returns a caller that appears to be at `ip`. It sends `X-Forwarded-For` from a trusted proxy's address.
pub(crate) fn proxied(muster: &Muster, ip: &str) -> Caller {
    muster.from("127.0.0.2".parse().unwrap()).header("x-forwarded-for", ip)
}

pub(crate) async fn look_up(muster: &Muster, server: &str) -> Reply {
    muster.from(LOCALHOST).get(&format!("/v1/games/game/lookup/{server}")).await
}

/// Replaces the settings file and makes the front end reload it. Returns whether the reload succeeded.
pub(crate) async fn reload(muster: &Muster, settings: &str) -> bool {
    muster.launch.clone().settings(settings).write_settings();
    reload_by_sighup(muster).await
}

/// Sends SIGHUP, waits for the front end to reload its settings, and returns whether the reload succeeded.
pub(crate) async fn reload_by_sighup(muster: &Muster) -> bool {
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

/// Returns fields with a map, 16 tags and a meta value that are unique to this server and are not ASCII.
pub(crate) fn distinct_fields(server: u32) -> Value {
    let tags: Vec<_> = (0..16).map(|tag| format!("É{server}-{tag} {}", "ﷺ".repeat(20))).collect();
    let meta = json!({"motd": format!("{server}{}", "é".repeat(500))});
    json!({"name": format!("Café {server}"), "map": format!("Forêt {server}"), "tags": tags, "meta": meta})
}

/// Sends a `GET` from `source`, and reads only the reply's status. Returns that and the open connection.
pub(crate) async fn ask_without_reading(
    muster: &Muster,
    source: IpAddr,
    path: &str,
) -> (u16, TcpStream) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    socket.bind((source, 0).into()).unwrap();
    let mut stream = socket.connect(muster.http).await.unwrap();
    let request = format!("GET {path} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {KEY}\r\n\r\n");
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut start = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut start).await.unwrap();
    (str::from_utf8(&start[9..]).unwrap().parse().unwrap(), stream)
}

pub(crate) async fn connections_shed(muster: &Muster, reason: &str) -> f64 {
    muster.metric(&format!("muster_connections_shed_total{{reason=\"{reason}\"}}")).await
}

/// Returns the path of a file in `tests/released`.
pub(crate) fn released_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released").join(name)
}

/// Returns the log files in which the embedded store saves its servers, in no particular order.
pub(crate) fn log_files(launch: &Launch) -> Vec<PathBuf> {
    let files = std::fs::read_dir(launch.data_dir()).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|it| it == "log")).collect()
}

/// Returns the contents of all the log files. A file that the store deletes meanwhile counts as empty.
pub(crate) fn saved_bytes(launch: &Launch) -> Vec<u8> {
    let read = |path| std::fs::read(path).unwrap_or_default();
    // Tests poll this for megabytes, which an unoptimized build would be slow to collect byte by byte.
    log_files(launch).into_iter().map(read).collect::<Vec<_>>().concat()
}

/// Lets `edit` change the entries in a stopped tracker's log file, and writes them back as one frame with a
/// valid checksum.
pub(crate) fn edit_saved_entries(launch: &Launch, edit: impl FnOnce(&mut Vec<u8>)) {
    let [path] = &log_files(launch)[..] else { panic!("a clean stop leaves one file") };
    let (file, mut entries) = (std::fs::read(path).unwrap(), Vec::new());
    let mut rest = &file[..];
    while let Some(&length) = rest.first_chunk() {
        let frame = rest.split_off(..8 + u32::from_be_bytes(length) as usize).unwrap();
        entries.extend(&frame[8..]);
    }
    edit(&mut entries);
    let mut checksum = flate2::Crc::new();
    checksum.update(&entries);
    let header = [entries.len() as u32, checksum.sum()].map(u32::to_be_bytes);
    std::fs::write(path, [header.as_flattened(), &entries].concat()).unwrap();
}

/// Returns a `Launch` that ignores SIGXFSZ. A write beyond the size set by [`limit_files_to`] then fails, as
/// it would on a full disk, instead of killing the process.
pub(crate) fn with_a_disk_that_can_fill() -> Launch {
    launch().under(&["sh", "-c", "trap '' XFSZ; exec \"$0\" \"$@\""])
}

pub(crate) fn limit_files_to(muster: &Muster, bytes: &str) {
    let limit = [format!("--pid={}", muster.process.id()), format!("--fsize={bytes}:")];
    assert!(std::process::Command::new("prlimit").args(limit).status().unwrap().success());
}

/// Returns the root of the repository.
pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub(crate) const RESERVATIONS: &str = "/v1/games/game/reservations";
pub(crate) const PUBLISHER_TOKEN: &str = "a-publisher-token-that-must-stay-secret";
pub(crate) const PUBLISHER: &str = "games.game.publishers = [{ name = 'official', token = 'a-publisher-token-that-must-stay-secret' }]\n";
pub(crate) const ACCOUNTS: &str =
    "games.game.accounts.secret = 'an-account-secret-that-must-stay-secret'\n";

/// Returns a token for the settings [`ACCOUNTS`] that expires after `seconds`.
pub(crate) fn account_token(account: &str, seconds: u64) -> String {
    let claims = json!({"sub": account, "exp": jsonwebtoken::get_current_timestamp() + seconds});
    let key = jsonwebtoken::EncodingKey::from_secret(b"an-account-secret-that-must-stay-secret");
    jsonwebtoken::encode(&Default::default(), &claims, &key.unwrap()).unwrap()
}

pub(crate) const HISTORY: &str = "history.interval = '1s'\ngames.game.history = true\n";

/// Starts to watch a server of the game `game`, and returns its id.
pub(crate) async fn watch(muster: &Muster, address: impl ToString) -> String {
    let reply =
        admin(muster, "POST", "games/game/watched", json!({"address": address.to_string()})).await;
    reply.expect(201)["id"].as_str().unwrap().into()
}

/// Waits until a look-up of the server shows this value in this field, and returns the server.
pub(crate) async fn until_field(
    muster: &Muster,
    server: &str,
    field: &str,
    value: impl Into<Value>,
) -> Value {
    let (value, mut found) = (value.into(), Value::Null);
    eventually(&format!("{server} has the {field} {value}"), async || {
        found = look_up(muster, server).await.json()["server"].take();
        found[field] == value
    })
    .await;
    found
}
