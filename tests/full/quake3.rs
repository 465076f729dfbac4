//! Tests real Quake III and DarkPlaces servers, and the list reader `quakestat`. By default they contact
//! public master servers, so each test overrides those names and runs in a namespace that has only loopback.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::process::Command;

use muster_rigs::{Muster, Process, Quake3, Redis, Udp, eventually};
use serde_json::Value;

use crate::game_data;
use crate::namespace::{Namespace, shell};
use crate::support::*;

/// Returns the servers that `quakestat` lists. `query` has the form `GAME PROTOCOL` or `PROTOCOL`.
fn quakestat(muster: &Muster, query: &str) -> BTreeSet<String> {
    let directory = muster.launch.directory();
    std::fs::write(
        directory.join("qstat.cfg"),
        format!("gametype Q3M modify\nmaster protocol = {query}\nend\n"),
    )
    .unwrap();
    let mut command = Command::new("quakestat");
    command.args([
        "-cfg",
        "qstat.cfg",
        "-mi",
        "0.3",
        "-retry",
        "2",
        "-q3m,outfile",
        &format!("{},servers.txt", muster.udp),
    ]);
    assert!(command.current_dir(directory).output().unwrap().status.success());
    let list = std::fs::read_to_string(directory.join("servers.txt")).unwrap();
    list.lines().map(|line| line.rsplit(' ').next().unwrap().to_owned()).collect()
}

async fn until_listed(muster: &Muster, game: &str) -> Value {
    eventually(&format!("{game} has a server"), async || muster.list(game).await["total"] == 1)
        .await;
    muster.list(game).await["servers"][0].take()
}

#[tokio::test]
async fn real_servers_register_with_heartbeat_and_answer_on_different_front_ends() {
    let _namespace = Namespace::enter_new();
    let redis = Redis::start("").await;
    let on = async |port| {
        launch().redis(&redis.url()).env("MUSTER_UDP", format!("127.0.0.1:{port}")).start().await
    };
    let (first, second) = (on(27950).await, on(27951).await);
    // Redirect each `infoResponse` to the second front end. The rule matches "info" after the four 0xFF
    // bytes.
    shell(
        "nft -f - <<END
         table ip split {
             chain output {
                 type filter hook output priority raw;
                 udp dport 27950 @th,96,32 0x696e666f udp dport set 27951
             }
         }\nEND",
    );
    let root = first.launch.directory();
    let others = ["extra1", "extra2", "extra3", "2", "3", "4"]
        .map(|name| format!("sv_master{name} \"\"\n"))
        .concat();
    game_data::write(
        root,
        &format!("{others}sv_master1 127.0.0.1:27950\nsv_public 1\nhostname \"^2Dark places\""),
    );

    let _ioquake3 =
        Process::spawn(&mut game_data::ioquake3(root, "dedicated 2,sv_master1 127.0.0.1:27950"));
    let mut darkplaces = Command::new("/usr/games/darkplaces-server");
    darkplaces.arg("-basedir").arg(root).args([
        "-nohome",
        "-ip",
        "127.0.0.1",
        "-port",
        "26000",
        "+map",
        "void",
    ]);
    let _darkplaces = Process::spawn(darkplaces.current_dir(root).env("HOME", root));

    for (game, name, port) in
        [("Quake3Arena", "^1Arena", 27960), ("DarkPlaces-Quake", "^2Dark places", 26000)]
    {
        let server = until_listed(&first, game).await;
        assert_eq!(
            (&server["name"], &server["map"], &server["port"]),
            (&name.into(), &"void".into(), &port.into())
        );
        let protocol = server["version"].as_str().unwrap();
        let query =
            if game == "Quake3Arena" { protocol.into() } else { format!("{game} {protocol}") };
        assert_eq!(quakestat(&first, &query), [format!("127.0.0.1:{port}")].into());
    }
    let count = async |muster: &Muster, op| {
        muster.metric(&format!("muster_requests_total{{op=\"{op}\"")).await
    };
    assert_eq!((count(&first, "register").await, count(&second, "heartbeat").await), (0.0, 0.0));
}

#[tokio::test]
async fn quakestat_lists_1000_servers_with_backslashes_in_their_addresses() {
    let _namespace = Namespace::enter_new();
    let muster = launch().start().await;
    let mut expected = BTreeSet::new();
    for n in 0..1000_u32 {
        let ip = Ipv4Addr::new(
            127,
            [0x5c, 0x2f, 1, 2][n as usize % 4],
            (n / 4) as u8,
            [0x5c, 7, 9][n as usize % 3],
        );
        expected.insert(
            Quake3::server(ip.into(), muster.udp, "QuakeArena-1", "").await.0.address().to_string(),
        );
    }
    eventually("all are listed", async || muster.list("Quake3Arena").await["total"] == 1000).await;
    assert_eq!(quakestat(&muster, "68"), expected);
}

#[tokio::test]
async fn a_list_is_fragmented_for_a_narrow_path() {
    let _namespace = Namespace::enter_new();
    shell("ip link set lo mtu 1280");
    for address in ["127.0.0.1:0", "[::]:0"] {
        let muster = launch().listen_on(address).start().await;
        let tracker = (Ipv4Addr::LOCALHOST, muster.udp.port()).into();
        for n in 1..=250 {
            Quake3::server(Ipv4Addr::new(127, 1, n, 1).into(), tracker, "QuakeArena-1", "").await;
        }
        eventually("all are listed", async || muster.list("Quake3Arena").await["total"] == 250)
            .await;
        let player = Quake3(Udp::new(Ipv4Addr::LOCALHOST.into(), tracker).await);
        assert_eq!(player.list("getservers 68").await.0.len(), 250);
    }
}
