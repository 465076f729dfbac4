//! Tests filters, facets, random picks, a list's cost against the rate limit, and the HTTP headers for caches
//! and browsers.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::future::join_all;
use muster::client::Client;
use muster_rigs::{LOCALHOST, Muster, Via, host, within};
use serde_json::{Value, json};

use crate::support::*;

const FACETS: &str = "/v1/games/game/facets";

async fn three_servers(settings: &str) -> Muster {
    let muster = launch().settings(settings).start().await;
    for (n, fields) in (1..).zip([
        json!({"name": "Frags #1", "map": "^1q3dm17", "tags": ["eu", "pro"], "players": 4, "bots": 3}),
        json!({"name": "Duel", "map": "q3dm17 ", "tags": ["eu"], "players": 2, "max_players": 2}),
        json!({"name": "Other", "map": "de_dust", "version": "1.4.2"}),
    ]) {
        register(&muster, host(n), fields).await;
    }
    muster
}

fn names(list: &Value) -> Vec<&str> {
    list["servers"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn filters_mean_the_same_in_lists_events_and_the_command() {
    let muster = three_servers("").await;
    let player = muster.from(LOCALHOST);
    for (filters, expected) in [
        ("q=Frags+%231+", &["Frags #1"][..]),
        ("map=q3dm17&sort=humans", &["Duel", "Frags #1"]),
        ("map=de_dust&map=q3dm17&not_tag=pro", &["Duel", "Other"]),
        ("search=DUST+oth", &["Other"]),
        ("tag=eu&min_free=9", &["Frags #1"]),
        ("version_prefix=1.4", &["Other"]),
    ] {
        let list = player.get(&format!("{LIST}?{filters}")).await.expect(200);
        assert_eq!(names(&list), expected, "{filters}");
        let mut events = player.events(&format!("/v1/games/game/events?{filters}")).await;
        assert_eq!(events.next().await.unwrap().1, list);
        let pairs = form_urlencoded::parse(filters.as_bytes());
        let pairs: Vec<_> = pairs.map(|(name, value)| format!("{name}={value}")).collect();
        let url = muster.url();
        let mut arguments = vec!["list", "game", "--json", "--url", &url];
        arguments.extend(pairs.iter().map(String::as_str));
        let printed = run(&muster.launch, &arguments).unwrap();
        assert_eq!(names(&serde_json::from_str(&printed).unwrap()), expected);
    }

    let mut events = player.events("/v1/games/game/events?search=eu&min_humans=2").await;
    assert_eq!(names(&events.next().await.unwrap().1), ["Duel"]);
    for (bots, event) in [(2, "upsert"), (4, "remove")] {
        muster
            .from(host(1))
            .key(KEY)
            .send("PATCH", SERVER, json!({"bots": bots}))
            .await
            .expect(200);
        assert_eq!(events.next().await.unwrap().0, event);
    }
}

#[tokio::test]
async fn facets_count_the_hundred_commonest_values_as_filters_match_them() {
    let muster = three_servers("").await;
    let player = muster.from(LOCALHOST);
    assert_eq!(
        player.get(FACETS).await.text(),
        r#"{"map":{"q3dm17":2,"de_dust":1},"mode":{},"version":{"1.4.2":1},"tag":{"eu":2,"pro":1},"country":{}}"#
    );
    for n in 4..140 {
        register(&muster, host(n), json!({"map": format!("a{n}")})).await;
    }
    let facets = Client::new(&muster.url()).unwrap().facets("game").await.unwrap();
    assert_eq!((facets.map.len(), facets.map["q3dm17"]), (100, 2));
    let printed = run(&muster.launch, &["list", "game", "--facets", "--url", &muster.url()]);
    assert_eq!(serde_json::from_str::<Value>(&printed.unwrap()).unwrap(), json!(facets));
    player.get(&format!("{FACETS}?map=a")).await.refused(400, "invalid");
}

#[tokio::test]
async fn quick_play_draws_afresh_among_the_matches() {
    let muster = three_servers("").await;
    let client = Client::new(&muster.url()).unwrap();
    let mut drawn = HashSet::new();
    for _ in 0..60 {
        let filters = [("sort", "random"), ("tag", "eu")];
        let list = client.first_servers("game", &filters, 1).await.unwrap();
        drawn.insert(list.servers.into_iter().map(|server| server.name).collect::<String>());
    }
    assert_eq!(drawn, ["Duel".into(), "Frags #1".into()].into());
    let table =
        run(&muster.launch, &["list", "game", "sort=random", "limit=1", "--url", &muster.url()]);
    assert_eq!(table.unwrap().lines().count(), 2);
    let reply = muster.from(LOCALHOST).get(&format!("{LIST}?sort=random&cursor=AAAA")).await;
    assert!(reply.refused(400, "invalid").contains("takes no cursor"));
}

#[tokio::test]
async fn a_cdn_may_keep_lists_but_not_what_depends_on_the_caller_or_on_chance() {
    let muster = three_servers("").await;
    let caching = async |path: &str| {
        muster.from(LOCALHOST).get(path).await.header("cache-control").to_owned()
    };
    assert_eq!(caching(LIST).await, "no-cache");
    assert!(reload(&muster, "lists.max_age = '5s'").await);
    for path in [LIST, FACETS, "/v1/games", "/games/game"] {
        assert_eq!(caching(path).await, "public, max-age=5");
    }
    for path in [LIST, "/games/game"] {
        assert_eq!(caching(&format!("{path}?sort=near")).await, "private, no-cache");
        assert_eq!(caching(&format!("{path}?sort=random")).await, "no-store");
    }
    assert_eq!(caching("/v1/me").await, "no-store");
}

#[tokio::test]
async fn replies_have_the_headers_that_http_asks_for_on_every_transport() {
    let muster = three_servers("").await;
    for via in Via::ALL {
        let player = muster.caller(LOCALHOST, via);
        let list = player.get(LIST).await;
        assert!(list.header("date").ends_with(" GMT"));
        let unchanged =
            player.header("if-none-match", list.header("etag")).send("HEAD", LIST, "").await;
        assert_eq!(
            (unchanged.status, unchanged.headers.get("content-length")),
            (304, None),
            "{via:?}"
        );
        assert_eq!(list.headers.contains_key("alt-svc"), matches!(via, Via::Https | Via::Http2));
    }
    // `Alt-Svc` must offer the port in the `Host` header, because a balancer may map that port to ours.
    let player = muster.caller(LOCALHOST, Via::Https);
    for (dialled, offer) in [("localhost", "h3=\":443\""), ("localhost:4433", "h3=\":4433\"")] {
        assert_eq!(player.header("host", dialled).get(LIST).await.header("alt-svc"), offer);
    }
}

#[tokio::test]
async fn a_closed_event_stream_is_no_longer_counted() {
    let muster = launch().start().await;
    let players = Via::ALL.map(|via| muster.caller(LOCALHOST, via));
    let mut streams = join_all(players.iter().map(|it| it.events("/v1/games/game/events"))).await;
    join_all(streams.iter_mut().map(|stream| stream.next())).await;
    assert_eq!(muster.metric("muster_event_readers").await, 4.0);
    drop(streams);
    // The limit is shorter than the keep-alive interval, because sending a keep-alive would reveal a closed
    // stream anyway. The front end must notice sooner.
    within(Duration::from_secs(8), "they have all ended", async || {
        muster.metric("muster_event_readers").await == 0.0
    })
    .await;
}

#[tokio::test]
async fn a_costly_list_spends_more_of_the_rate_limit_unless_it_is_cached() {
    let settings = "games.game.ttl = '1h'\nlimits.lists = { per_second = 1, burst = 20 }";
    let muster = launch().settings(settings).start().await;
    // With these tags, a whole list takes many times the CPU time that a request includes, even on a fast machine.
    let fields = |n| json!({"tags": (0..16).map(|tag| format!("tag {tag} of server {n}")).collect::<Vec<_>>()});
    for first in (0..2500).step_by(50) {
        join_all((first..first + 50).map(|n| register(&muster, host(n), fields(n)))).await;
    }
    // The requests go one after another, because each is charged only when it has been served.
    let served = async |n, path: &dyn Fn(u32) -> String| {
        let (player, mut count) = (muster.from(host(n)).header("accept-encoding", "gzip"), 0);
        for turn in 0..10 {
            count += u32::from(player.get(&path(turn)).await.status != 429);
        }
        count
    };
    assert!(served(1, &|n| format!("{LIST}?limit={}", 9000 + n)).await < 10);
    assert_eq!(served(2, &|n| format!("{LIST}?limit={}", 1 + n)).await, 10);
    muster
        .from(LOCALHOST)
        .header("accept-encoding", "gzip")
        .get(&format!("{LIST}?limit=10000"))
        .await;
    assert_eq!(served(3, &|_| format!("{LIST}?limit=10000")).await, 10);
}
