//! Compares the results of filters, sorts and cursors with those of a naive reference implementation.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::net::IpAddr;

use muster_rigs::{Caller, LOCALHOST, Redis, Via, eventually, host};
use serde_json::{Value, json};

use crate::support::*;

/// Fragments from which server names are built, each with the normalized text that a search compares.
const PIECES: [(&str, &str); 9] = [
    ("Éa", "ea"),
    ("ea", "ea"),
    ("^1", ""),
    ("Z", "z"),
    (" ", " "),
    ("!!", "!!"),
    ("7", "7"),
    ("\u{200b}", ""),
    ("Ж", "ж"),
];

/// A server that the test has registered, as the reference implementation sees it.
struct Known {
    ip: IpAddr,
    fields: Value,
    plain_name: String,
}

fn name(random: &mut fastrand::Rng, most: usize) -> (String, String) {
    let pieces = (0..random.usize(..=most)).map(|_| random.choice(PIECES).unwrap());
    let (name, plain): (_, String) = pieces.unzip();
    (name, plain.split_whitespace().collect::<Vec<_>>().join(" "))
}

fn count(server: &Known, field: &str) -> u64 {
    server.fields[field].as_u64().unwrap()
}

fn matches(server: &Known, parameter: &str, value: &str, plain_search: &str) -> bool {
    let players = count(server, "players");
    let max = count(server, "max_players");
    match parameter {
        "q" => server.plain_name.contains(plain_search),
        "not_empty" => value == "false" || players > 0,
        "not_full" => value == "false" || max == 0 || players < max,
        "password" => server.fields["password"] == (value == "true"),
        _ => server
            .fields
            .pointer(&format!("/{}", parameter.replace('.', "/")))
            .is_some_and(|field| field == value),
    }
}

fn sort(servers: &mut [&Known], order: &str) {
    servers.sort_by_key(|server| server.ip);
    match order {
        "players" => servers.sort_by_key(|server| match count(server, "max_players") {
            0 => Reverse(count(server, "players")),
            max => Reverse(count(server, "players").min(max)),
        }),
        "name" => servers.sort_by_key(|server| {
            let name = server.plain_name.trim_start_matches([' ', '!']);
            (name.is_empty(), name.to_owned())
        }),
        _ => {}
    }
}

/// Reads every page of a list, using the callers in `players` in rotation. Returns the servers' IPs, and the
/// `total` that each page reported.
async fn read_pages(players: &[Caller], query: &str) -> (Vec<IpAddr>, Vec<u64>) {
    let mut ips = Vec::new();
    let mut totals = Vec::new();
    let mut cursor = json!("");
    while let Some(next) = cursor.as_str() {
        let mut page = players[totals.len() % players.len()]
            .get(&format!("{LIST}?{query}&cursor={next}"))
            .await
            .expect(200);
        ips.extend(
            page["servers"]
                .as_array()
                .unwrap()
                .iter()
                .map(|server| server["ip"].as_str().unwrap().parse::<IpAddr>().unwrap()),
        );
        totals.push(page["total"].as_u64().unwrap());
        cursor = page["next"].take();
    }
    (ips, totals)
}

#[tokio::test]
async fn every_filter_and_sort_agrees_with_a_naive_reference() {
    let muster = launch()
        .settings("proxy = { trusted = [\"127.0.0.2\"], http = \"x-forwarded-for\" }")
        .start()
        .await;
    let random = &mut fastrand::Rng::with_seed(1);
    let proxy = muster.from("127.0.0.2".parse().unwrap()).key(KEY);
    let word = |random: &mut fastrand::Rng| random.choice(["", "a", "a", "A", "a&b"]).unwrap();
    let mut servers = Vec::new();
    // Register enough servers that the directory builds an index for the game.
    for n in 0..1200 {
        let ip = if n % 5 == 0 {
            IpAddr::from([0x2001, 0xdb8, n as u16, 0, 0, 0, 0, 1])
        } else {
            host(n * 7919 % 16_000)
        };
        let (name, plain_name) = name(random, 4);
        let meta =
            if random.bool() { json!({"x": word(random), "y": word(random)}) } else { json!({}) };
        let fields = json!({
            "name": name, "map": word(random), "mode": word(random), "version": word(random), "meta": meta,
            "players": random.u8(..5), "max_players": random.u8(..4), "password": random.bool(),
        });
        proxy
            .header("x-forwarded-for", &ip.to_string())
            .send("PUT", SERVER, &fields)
            .await
            .expect(201);
        servers.push(Known { ip, fields, plain_name });
    }

    let players = [Via::Http, Via::Http3].map(|via| muster.caller(LOCALHOST, via));
    let mut used = BTreeSet::new();
    for _ in 0..120 {
        let (search, plain_search) = name(random, 2);
        let mut filters = vec![("q", search.as_str())];
        filters.extend(
            ["map", "mode", "version", "meta.x", "meta.y"]
                .map(|parameter| (parameter, word(random))),
        );
        filters.extend(
            ["not_empty", "not_full", "password"]
                .map(|parameter| (parameter, random.choice(["true", "false"]).unwrap())),
        );
        filters.retain(|_| random.u8(..4) == 0);
        let order = random.choice(["address", "name", "players"]).unwrap();

        let is_match = |server: &&Known| {
            filters
                .iter()
                .all(|(parameter, value)| matches(server, parameter, value, &plain_search))
        };
        let mut expected: Vec<_> = servers.iter().filter(is_match).collect();
        sort(&mut expected, order);
        let expected: Vec<_> = expected.iter().map(|server| server.ip).collect();
        let limit = random.usize(1..=expected.len() + 1).max(expected.len() / 8).to_string();
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(&filters)
            .extend_pairs([("sort", order), ("limit", &limit)])
            .finish();

        let (ips, totals) = read_pages(&players, &query).await;
        assert!(
            ips == expected && totals.iter().all(|&total| total == ips.len() as u64),
            "{query}"
        );
        let compact = players[0].get(&format!("{LIST}?{query}&format=compact")).await.body;
        assert_eq!(
            compact.len(),
            8 + expected.iter().map(|ip| if ip.is_ipv4() { 6 } else { 18 }).sum::<usize>()
        );
        used.extend(
            filters.iter().filter(|_| !expected.is_empty()).map(|(parameter, _)| *parameter),
        );
    }
    assert_eq!(used.len(), 9, "every filter has matched something");
}

#[tokio::test]
async fn paging_across_two_front_ends_gives_every_lasting_server_once_under_churn() {
    let redis = Redis::start("").await;
    let launch = launch()
        .redis(&redis.url())
        .settings("limits.writes = { per_second = 1000, burst = 1000 }");
    let pair = [launch.start().await, launch.start().await];
    let lasting: Vec<_> = (0..200).step_by(2).map(host).collect();
    for &ip in &lasting {
        register(&pair[0], ip, json!({})).await;
    }
    eventually("both list them", async || pair[1].list("game").await["total"] == 100).await;

    let churn = async {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..100_000 {
            let method = random.choice(["PUT", "DELETE"]).unwrap();
            pair[random.usize(..2)]
                .from(host(random.u32(..100) * 2 + 1))
                .key(KEY)
                .send(method, SERVER, "")
                .await;
        }
    };
    let read = async {
        let players = [pair[0].from(LOCALHOST), pair[1].caller(LOCALHOST, Via::Http3)];
        let mut unsettled = 0;
        while unsettled < 20 {
            let (mut ips, totals) = read_pages(&players, "limit=7").await;
            unsettled += usize::from(totals.iter().any(|&total| total != totals[0]));
            assert!(ips.is_sorted_by(|a, b| a < b));
            ips.retain(|ip| lasting.contains(ip));
            assert_eq!(ips, lasting);
        }
    };
    tokio::select! {
        () = churn => panic!("the list did not change while it was read"),
        () = read => {}
    }
}
