//! Tests country look-ups with ip-location-db's public-domain database, which is built from the Internet
//! registries' own records.

use std::fs;

use muster_rigs::{Muster, Relay, random_loopback_ip};
use serde_json::{Value, json};

use crate::support::*;

const SETTINGS: &str = "geoip.database = 'country.mmdb'\n";

fn database() -> Vec<u8> {
    fs::read(std::env::var("COUNTRY_DATABASE").expect("the file that `tests/run --full` installs"))
        .unwrap()
}

async fn me(muster: &Muster, ip: &str) -> Value {
    proxied(muster, ip).get("/v1/me").await.expect(200)
}

#[tokio::test]
async fn servers_and_callers_get_their_country_in_both_families() {
    // Nothing is sent to these addresses. They appear only in the `X-Forwarded-For` header.
    let networks = [
        ("129.187.0.1", "DE", "EU"),
        ("2001:4ca0::1", "DE", "EU"),
        ("133.11.0.1", "JP", "AS"),
        ("2001:240::1", "JP", "AS"),
        ("143.107.0.1", "BR", "SA"),
        ("2001:12d0::1", "BR", "SA"),
        ("18.9.0.1", "US", "NA"),
        ("137.158.0.1", "ZA", "AF"),
        ("2001:388::1", "AU", "OC"),
    ];
    let muster = launch().settings(PROXY).start().await;
    let (earlier, later) = networks.split_at(4);
    let put = async |ip| proxied(&muster, ip).key(KEY).send("PUT", SERVER, "").await.expect(201);
    for (ip, ..) in earlier {
        assert_eq!(put(ip).await["server"].get("country"), None);
    }
    fs::write(muster.launch.directory().join("country.mmdb"), database()).unwrap();
    reload(&muster, &format!("{PROXY}{SETTINGS}")).await;
    for (ip, country, _) in later {
        assert_eq!(put(ip).await["server"]["country"], *country);
    }
    put("10.0.0.1").await;

    let list = muster.list("game").await;
    for (ip, country, continent) in networks {
        let server =
            list["servers"].as_array().unwrap().iter().find(|server| server["ip"] == ip).unwrap();
        assert_eq!([&server["country"], &server["continent"]], [country, continent], "{ip}");
        assert_eq!(
            me(&muster, ip).await,
            json!({"ip": ip, "country": country, "continent": continent})
        );
    }
    assert_eq!(me(&muster, "10.0.0.1").await, json!({"ip": "10.0.0.1"}));
    assert_eq!(
        proxied(&muster, "10.0.0.1").get("/v1/me").await.header("cache-control"),
        "no-store"
    );
    for (country, servers) in [("DE", 2.0), ("US", 1.0), ("(unknown)", 1.0)] {
        assert_eq!(
            muster.metric(&format!("muster_servers_by_country{{country=\"{country}\"}}")).await,
            servers
        );
    }
}

#[tokio::test]
async fn the_nearest_are_in_the_callers_country_and_then_on_its_continent() {
    let launch = launch().settings(&format!("{PROXY}{SETTINGS}"));
    fs::write(launch.directory().join("country.mmdb"), database()).unwrap();
    let muster = launch.start().await;
    for (ip, players) in [("129.187.0.1", 1), ("131.111.0.1", 2), ("133.11.0.1", 3)] {
        let fields = json!({"players": players});
        proxied(&muster, ip).key(KEY).send("PUT", SERVER, fields).await.expect(201);
    }
    for (caller, query, expected) in [
        ("129.187.0.2", "sort=near", &["DE", "GB", "JP"][..]),
        ("131.111.0.2", "sort=near", &["GB", "DE", "JP"]),
        ("10.0.0.1", "sort=near", &["JP", "GB", "DE"]),
        ("10.0.0.1", "continent=EU", &["DE", "GB"]),
        ("10.0.0.1", "country=JP&country=GB", &["GB", "JP"]),
    ] {
        let list = proxied(&muster, caller).get(&format!("{LIST}?{query}")).await.expect(200);
        let countries = list["servers"].as_array().unwrap().iter().map(|it| &it["country"]);
        assert_eq!(countries.collect::<Vec<_>>(), expected, "{query} from {caller}");
    }
}

#[tokio::test]
async fn a_bad_file_stops_a_start_and_leaves_a_running_tracker_its_old_one() {
    let launch = launch().settings(&format!("{PROXY}{SETTINGS}"));
    let (path, good) = (launch.directory().join("country.mmdb"), database());
    for command in ["serve", "check-config"] {
        let error = run(&launch, &[command]).unwrap_err();
        assert!(error.contains("geoip.database: cannot use country.mmdb: No such file"), "{error}");
    }
    fs::write(&path, &good).unwrap();
    let muster = launch.start().await;

    let mut scribbled = good.clone();
    scribbled[..4096].fill(0xff);
    for (bytes, cause) in [
        (&good[..good.len() / 2], "is cut short"),
        (&[], "not an .mmdb"),
        (&scribbled, "it is damaged"),
    ] {
        fs::write(&path, bytes).unwrap();
        let error = run(&launch, &["check-config"]).unwrap_err();
        assert!(error.contains(cause), "{error}");
        assert!(!reload_by_sighup(&muster).await);
        assert_eq!(me(&muster, "133.11.0.1").await["country"], "JP");
    }
}

#[tokio::test]
async fn luanti_clients_and_servers_get_their_continent() {
    let launch = launch().settings(&format!("{LUANTI}{PROXY}{SETTINGS}"));
    fs::write(launch.directory().join("country.mmdb"), database()).unwrap();
    let muster = launch.start().await;
    let (player, server) = (proxied(&muster, "129.187.0.1"), proxied(&muster, "133.11.0.1"));
    announce_luanti(&server, r#"{"action": "start", "port": 1}"#).await.expect(200);
    assert_eq!(player.get("/geoip").await.expect(200)["continent"], "EU");
    assert_eq!(player.get("/list").await.expect(200)["list"][0]["geo_continent"], "AS");
}

#[tokio::test]
async fn quick_play_by_distance_fills_the_nearest_servers_first() {
    let launch = launch().settings(&format!("{PROXY}{SETTINGS}"));
    fs::write(launch.directory().join("country.mmdb"), database()).unwrap();
    let muster = launch.start().await;
    for (ip, players) in [("129.187.0.1", 0), ("130.59.0.1", 1), ("133.11.0.1", 2)] {
        let fields = json!({"players": players, "max_players": players + 1});
        proxied(&muster, ip).key(KEY).send("PUT", SERVER, fields).await.expect(201);
    }
    for country in ["DE", "CH", "JP"] {
        let held = proxied(&muster, "129.187.0.2")
            .send("POST", &format!("{RESERVATIONS}?sort=near"), "")
            .await;
        assert_eq!(held.expect(201)["server"]["country"], country);
    }
}

#[tokio::test]
async fn the_relay_on_the_hosts_continent_is_chosen() {
    let start =
        async |ports| Relay::start(&launch(), random_loopback_ip(), &["--ports", ports]).await;
    let (europe, asia) = (start("20000-20099").await, start("20000-20009").await);
    let relays = format!("{}continent = 'EU'{}continent = 'AS'", europe.entry(), asia.entry());
    let launch = launch().settings(&format!("games.game.relay = true\n{PROXY}{SETTINGS}{relays}"));
    fs::write(launch.directory().join("country.mmdb"), database()).unwrap();
    let muster = launch.start().await;
    for relay in [&europe, &asia] {
        relay.until_offered_by(&muster).await;
    }
    let (german, japanese, brazilian) = ("129.187.0.1", "133.11.0.1", "143.107.0.1");
    // A host that has no relay on its continent gets the one with the most room.
    for (hosts, players, chosen) in
        [(japanese, german, &asia), (german, japanese, &europe), (brazilian, german, &europe)]
    {
        let listed =
            proxied(&muster, hosts).key(KEY).send("PUT", SERVER, json!({"joinable": true})).await;
        let request = json!({"server": listed.expect(201)["join_code"], "relay": true});
        let offer = proxied(&muster, players).send("POST", JOINS, request).await.expect(201);
        assert_eq!(offer["relay"]["ip"], json!(chosen.address.ip()));
    }
}
