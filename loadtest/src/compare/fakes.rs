//! Measures what the tools against fake servers cost: pings beside bans by id and by operator, and the grouping
//! of every server.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ipnet::IpNet;
use muster_rigs::{AsnLayout, Muster, asn_database};
use serde_json::json;
use tokio::time::sleep;

use super::bench::{Bench, GAME, register};
use super::probe::{milliseconds, with_bystander};
use super::result::{Measurement, Target, median};
use crate::fleet::fields;
use crate::pinger::{Pinger, Pings};

/// These are the sizes of ip-location-db's ASN database in June 2026.
const IPV4_NETWORKS: u32 = 412_000;
const IPV6_NETWORKS: u32 = 103_000;
const OPERATORS: u32 = 84_000;
const BANS_BY_ID: u32 = 10_000;
const BANS_BY_OPERATOR: u32 = 1000;
/// The number of /24 networks in 127.128.0.0/9, where the servers are.
const SERVER_NETWORKS: u32 = 1 << 15;
/// Long enough for the front end to finish the two scans for banned servers that follow new bans.
const SCAN_TIME: Duration = Duration::from_secs(5);

/// Returns the networks of the database, with their operators. The operators that will be banned have the
/// lowest numbers, and no server is in their networks.
fn networks() -> impl Iterator<Item = (IpNet, u32)> {
    let v4 = |bits: u32| IpNet::new_assert(IpAddr::from(Ipv4Addr::from_bits(bits)), 24);
    let v6 = |n: u32| {
        IpNet::new_assert(Ipv6Addr::from_bits(0x2400 << 112 | u128::from(n * 97) << 80).into(), 48)
    };
    let unbanned = |n: u32| 1 + BANS_BY_OPERATOR + n * 7919 % (OPERATORS - BANS_BY_OPERATOR);
    let of_servers = (0..SERVER_NETWORKS).map(move |n| (v4(0x7f80_0000 + (n << 8)), unbanned(n)));
    let elsewhere =
        (0..IPV4_NETWORKS - SERVER_NETWORKS).map(move |n| v4(0x0100_0000 + ((n * 19) << 8)));
    let elsewhere = elsewhere.chain((0..IPV6_NETWORKS).map(v6));
    of_servers.chain(elsewhere.zip((1..=OPERATORS).cycle()))
}

pub(crate) async fn run(bench: &Bench) -> Result<Vec<Measurement>> {
    let settings = format!("games.{GAME}.ttl = \"1h\"");
    let launch = bench.launch(&format!("{settings}\ngeoip.asn_database = \"asn.mmdb\""));
    std::fs::write(
        launch.directory().join("asn.mmdb"),
        asn_database(AsnLayout::Number, networks()),
    )?;
    let (banning, plain) = (launch.start().await, bench.launch(&settings).start().await);
    let database = banning.process.resident_bytes() as f64 - plain.process.resident_bytes() as f64;
    let by_id = (0..BANS_BY_ID).map(|_| format!("id:{:032x}", fastrand::u128(..)));
    let by_operator = (1..=BANS_BY_OPERATOR).map(|asn| format!("AS{asn}"));
    for targets in [Vec::from_iter(by_id), Vec::from_iter(by_operator)] {
        let bans = json!({"targets": targets, "reason": "fake servers"});
        banning.admin().send("POST", "/admin/v1/bans", bans).await.expect(201);
    }

    let listed = async |muster: &Muster| {
        let tickets = register(muster.http, bench.fleet, fields).await?;
        Pinger::new(muster.udp, bench.fleet, Pings::native(tickets))
    };
    let (mut to_banning, mut to_plain) = (listed(&banning).await?, listed(&plain).await?);
    sleep(SCAN_TIME).await;
    let what =
        "Native ping, with an ASN database, 10,000 bans by id and 1,000 by operator / with none";
    let round = async || {
        Ok([
            bench.ping_rate(&banning.process, &mut to_banning).await?,
            bench.ping_rate(&plain.process, &mut to_plain).await?,
        ])
    };
    let [with_bans, with_none] = bench.alternate("pings", round).await?;
    let mut measurements = vec![
        Measurement::speed(what, &with_bans, &with_none, 0.97),
        Measurement::figure(
            "Memory for an ASN database of 515,000 networks",
            "MB",
            database / 1e6,
            Target::None,
        ),
    ];
    drop(plain);

    let grouping = async {
        let round = async || {
            Ok([
                group(bench, &banning, "asn").await?,
                group(bench, &banning, "name").await?,
                group(bench, &banning, "age").await?,
            ])
        };
        bench.alternate("groups", round).await
    };
    let (times, delays) =
        with_bystander(banning.http, "bystander", Duration::from_millis(5), grouping).await?;
    for (by, times) in ["operator", "name, all different", "age"].into_iter().zip(times) {
        let what = format!("Grouping every server by {by}");
        measurements.push(Measurement::figure(&what, "s", median(&times), Target::AtMost(1.0)));
    }
    let delay = milliseconds(delays[delays.len() * 99 / 100]);
    measurements.push(Measurement::figure(
        "Another caller's request meanwhile, p99",
        "ms",
        delay,
        Target::AtMost(10.0),
    ));
    Ok(measurements)
}

/// Groups all the servers, and returns how many seconds that took.
async fn group(bench: &Bench, muster: &Muster, by: &str) -> Result<f64> {
    let (admin, started) = (muster.admin(), Instant::now());
    let page =
        admin.get(&format!("/admin/v1/groups?by={by}&game={GAME}&limit=50")).await.expect(200);
    let seconds = started.elapsed().as_secs_f64();
    ensure!(page["total"] != 0, "no server is in a group by {by}");
    ensure!(by != "name" || page["total"] == bench.fleet.size, "the names are not all different");
    Ok(seconds)
}
