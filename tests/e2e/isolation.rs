//! Tests that one host or one game cannot use up the resources that the others need.

use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use futures_util::future::join_all;
use muster::client::{Client, Event, Fields};
use muster_rigs::{
    Launch, Muster, Redis, Via, eventually, host, random_loopback_ip, throughout, within,
};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

on_both_stores!(a_game_that_has_its_share_of_large_fields_leaves_room_for_another);

const EVENTS: &str = "/v1/games/game/events";
const OTHER_SERVER: &str = "/v1/games/other/servers/7777";

async fn register_many(muster: &Muster, servers: u32, fields: fn(u32) -> Value) {
    for n in 0..servers {
        register(muster, host(n), fields(n)).await;
    }
}

/// Returns a costly search of 16 words, all of which match every server made by [`distinct_fields`].
fn long_search() -> String {
    format!("search=cafe+{}", Vec::from_iter((1..16).map(|tag| format!("-{tag}"))).join("+"))
}

#[tokio::test]
async fn a_host_is_charged_for_the_time_that_its_lists_take() {
    let muster = launch().settings("limits.lists = { per_second = 1, burst = 40 }").start().await;
    register_many(&muster, 500, distinct_fields).await;
    let greedy = muster.caller(host(9000), Via::Http2).header("accept-encoding", "gzip");
    let paths = (0..30).map(|n| format!("{LIST}?{}&limit={}", long_search(), 1000 + n));
    let replies = join_all(paths.map(async |path| greedy.get(&path).await)).await;
    let limited = replies.iter().find(|reply| reply.status == 429).expect("one of 30 is refused");
    assert!(limited.refused(429, "rate_limited").contains("counts as a request"));

    let path = format!("{LIST}?{}&limit=1", long_search());
    assert_eq!(muster.from(host(9001)).get(&path).await.expect(200)["total"], 500);
    greedy.key(KEY).send("PUT", OTHER_SERVER, "").await.expect(201);
}

#[tokio::test]
async fn every_reader_gets_every_change_beside_a_host_with_many_costly_streams() {
    const CHANGES: u32 = 200;
    let muster = launch().start().await;
    let (greedy, mut unread) = (muster.caller(host(9000), Via::Http2), Vec::new());
    for _ in 0..60 {
        unread.push(greedy.events(&format!("{EVENTS}?{}+nowhere", &long_search()[..50])).await);
    }
    let mut readers = Vec::new();
    for (n, filter) in (9001..9041).zip(["", "search=foret"].iter().cycle()) {
        readers.push(muster.from(host(n)).events(&format!("{EVENTS}?{filter}")).await);
    }
    let read_all = join_all(readers.iter_mut().map(async |reader| {
        assert_eq!(reader.next().await.unwrap().0, "snapshot");
        for n in 0..CHANGES {
            assert_eq!(reader.next().await.unwrap().1["name"], format!("Café {n}"));
        }
    }));
    tokio::join!(register_many(&muster, CHANGES, distinct_fields), read_all);
}

/// Returns the size in bytes of the longest kernel send queue among the listener's connections.
fn longest_send_queue(listener: SocketAddr) -> usize {
    let queue = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let is_ours = fields[1] == format!("0100007F:{:04X}", listener.port());
        usize::from_str_radix(fields[4].split_once(':')?.0, 16).ok().filter(|_| is_ours)
    };
    std::fs::read_to_string("/proc/net/tcp").unwrap().lines().filter_map(queue).max().unwrap()
}

#[tokio::test]
async fn a_reader_that_never_reads_holds_little_in_the_kernel_and_is_dropped() {
    let muster = launch().start().await;
    let mut readers = Vec::new();
    for n in 9000..9005 {
        readers.push(ask_without_reading(&muster, host(n), EVENTS).await);
    }
    register_many(&muster, 500, distinct_fields).await;
    eventually("all have been dropped", async || {
        assert!(longest_send_queue(muster.http) <= 256 << 10);
        connections_shed(&muster, "fell_behind").await == 5.0
    })
    .await;
    assert_eq!(muster.metric("muster_event_readers").await, 0.0);
    eventually("the kernel holds nothing", async || longest_send_queue(muster.http) == 0).await;
}

#[tokio::test]
async fn a_host_that_reads_none_of_its_lists_leaves_memory_for_another() {
    // With a memory limit of 256 MiB, the front end allows 32 MiB for large lists.
    let launch = launch().under(&["prlimit", "--data=268435456"]);
    let muster =
        launch.settings("limits.lists = { per_second = 1000, burst = 9000 }").start().await;
    register_many(&muster, 1000, distinct_fields).await;
    let mut unread = Vec::new();
    for n in 0..24 {
        let path = format!("{LIST}?limit={}", 2000 + n);
        unread.push(ask_without_reading(&muster, host(9000), &path).await);
    }
    assert_eq!((unread[0].0, unread[23].0), (200, 503));
    assert_eq!(muster.from(host(9001)).get(LIST).await.expect(200)["total"], 1000);
}

async fn a_game_that_has_its_share_of_large_fields_leaves_room_for_another(launch: Launch) {
    let muster = launch.settings("limits.large_field_bytes = 40000").start().await;
    let fields = json!({"description": "d".repeat(2000)});
    let mut left_out = 0;
    for n in 0..30 {
        let reply = register(&muster, host(n), fields.clone()).await.json();
        left_out += usize::from(reply["left_out"] == json!(["description"]));
    }
    assert_eq!(left_out, 15);
    let reply = muster.from(host(0)).key(KEY).send("PUT", OTHER_SERVER, &fields).await.expect(201);
    assert_eq!(reply.get("left_out"), None);

    let client = Client::new(&muster.url()).unwrap();
    let mut announcer =
        client.announce("game", 1, Fields::new().description("Welcome")).start().unwrap();
    assert!(matches!(announcer.next_event().await, Some(Event::Listed(_))));
    let Some(Event::Rejected(problem)) = announcer.next_event().await else {
        panic!("no rejection")
    };
    assert!(problem.code == "full" && problem.detail.contains("description"), "{problem:?}");
}

#[tokio::test]
async fn a_backlog_of_checks_in_one_game_delays_no_other_game_s() {
    let settings = "checks = { allow_private = true, per_second = 5 }
                    games.game.check = { udp = 'ff' }
                    games.other.check = 'tcp'";
    let muster = launch().settings(settings).start().await;
    let silent: Vec<_> = (0..200).map(|n| UdpSocket::bind((host(n), 0)).unwrap()).collect();
    for address in silent.iter().map(|socket| socket.local_addr().unwrap()) {
        let path = format!("{LIST}/{}", address.port());
        muster.from(address.ip()).key(KEY).send("PUT", &path, "").await.expect(201);
    }
    eventually("they wait", async || muster.metric("muster_checks_waiting").await > 150.0).await;

    let good = std::net::TcpListener::bind((random_loopback_ip(), 0)).unwrap();
    let address = good.local_addr().unwrap();
    let (server, path) =
        (muster.from(address.ip()).key(KEY), format!("/v1/games/other/servers/{}", address.port()));
    within(Duration::from_secs(10), "it has its result", async || {
        server.send("PUT", &path, "").await.json()["server"]["reachable"] == true
    })
    .await;
    assert!(muster.metric("muster_checks_waiting").await > 100.0);
}

#[tokio::test]
async fn guessers_in_a_hundred_subnets_lock_out_only_themselves() {
    let muster =
        launch().settings("limits.all_join_codes = { per_second = 1, burst = 400 }").start().await;
    let code =
        register(&muster, host(1), json!({"joinable": true})).await.json()["join_code"].take();
    let ask = async |n, code: &Value| {
        muster.from(host(n)).send("POST", JOINS, json!({"server": code})).await
    };
    for _ in 0..10 {
        join_all((100..200).map(async |n| ask(n, &json!("K7QM2XWD")).await)).await;
    }
    assert!(ask(100, &code).await.refused(429, "rate_limited").contains("limits.all_join_codes"));
    ask(300, &json!("K7QM2XWD")).await.refused(404, "not_registered");
    ask(300, &code).await.expect(201);
}

#[tokio::test]
async fn a_ban_removes_each_of_its_hits_once_in_the_whole_fleet() {
    const HITS: u32 = 300;
    let redis = Redis::start("").await;
    let launch = launch().redis(&redis.url());
    let fleet = join_all([(); 3].map(|()| launch.start())).await;
    for n in 256..256 + HITS {
        register(&fleet[0], host(n), json!({})).await;
    }
    let until_listed = async |count: u32| {
        for muster in &fleet {
            eventually("all agree", async || muster.list("game").await["total"] == count).await;
        }
    };
    let scripts = async || {
        let counts = fleet.iter().map(|it| it.metric("muster_store_duration_seconds_count"));
        join_all(counts).await.iter().sum::<f64>()
    };
    until_listed(HITS).await;
    let before = scripts().await;
    ban(&fleet[0], "127.2.0.0/15").await;
    until_listed(0).await;
    // Allow two store calls for each server. On a busy machine, a shard's lease holder may start removing
    // servers before the front end that took the ban has finished removing them.
    throughout(Duration::from_secs(2), async || {
        assert!(scripts().await - before <= 2.0 * f64::from(HITS))
    })
    .await;
}

#[tokio::test]
async fn a_reload_refills_only_the_limits_that_it_changes() {
    let settings = |lists| {
        format!(
            "limits.lists = {{ per_second = 1, burst = {lists} }}
             limits.writes = {{ per_second = 1, burst = 30 }}"
        )
    };
    let muster = launch().settings(&settings(30)).start().await;
    let caller = muster.from(host(1)).key(KEY);
    let count_served = async |method, path| {
        let replies = join_all((0..30).map(|_| caller.send(method, path, ""))).await;
        replies.iter().filter(|reply| reply.status != 429).count()
    };
    assert_eq!((count_served("PUT", SERVER).await, count_served("GET", "/v1/me").await), (30, 30));
    assert!(reload(&muster, &settings(31)).await);
    assert!(count_served("PUT", SERVER).await < 30);
    assert_eq!(count_served("GET", "/v1/me").await, 30);
}

/// The connection must stay usable, because a proxy sends its next caller's request on the same connection.
#[tokio::test]
async fn a_refusal_that_does_not_need_the_body_leaves_the_connection_open() {
    let muster = launch().start().await;
    let mut stream = TcpStream::connect(muster.http).await.unwrap();
    let body = "x".repeat(60_000);
    let requests = format!(
        "PUT /nowhere HTTP/1.1\r\nHost: a\r\nContent-Length: {}\r\n\r\n{body}\
         GET /healthz HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n",
        body.len()
    );
    stream.write_all(requests.as_bytes()).await.unwrap();
    let mut replies = String::new();
    stream.read_to_string(&mut replies).await.unwrap();
    let statuses = replies.split("HTTP/1.1 ").skip(1).map(|reply| &reply[..3]);
    assert_eq!(Vec::from_iter(statuses), ["404", "200"]);
}
