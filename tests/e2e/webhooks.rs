//! Tests webhooks. `tests/web/test_history.py` checks their signatures with the Standard Webhooks library.

use std::time::Duration;

use futures_util::future::join_all;
use muster_rigs::{Inbox, Launch, Muster, Redis, eventually, host, throughout};
use serde_json::{Value, json};

use crate::support::*;

/// Longer than the time between two searches for events.
const A_SEARCH: Duration = Duration::from_millis(2500);

fn hook(inbox: &Inbox, more: &str) -> String {
    format!("[[webhooks]]\nurl = '{}'\n{more}\n", inbox.url())
}

/// Starts a front end, and waits until it has made its first search, which only notes what is there.
async fn start(launch: &Launch) -> Muster {
    let mut muster = launch.start().await;
    muster.process.until_logged("webhooks are on").await;
    muster
}

async fn unlist(muster: &Muster, n: u32) {
    muster.from(host(n)).key(KEY).send("DELETE", SERVER, "").await.expect(204);
}

/// Returns the type of each message, with its count.
fn summary(inbox: &Inbox) -> Vec<(String, u64)> {
    let read = |body: Value| {
        (body["type"].as_str().unwrap().into(), body["data"]["count"].as_u64().unwrap())
    };
    inbox.received().iter().map(|request| read(request.json())).collect()
}

#[tokio::test]
async fn each_webhook_gets_the_events_that_it_asks_for_in_its_format() {
    let [all, discord, slack, other] = [(); 4].map(|()| Inbox::start());
    let (all, discord, slack, other) = tokio::join!(all, discord, slack, other);
    let settings = [
        "site.url = 'https://frost.example'\ngames.game.title = 'Frost'\n".into(),
        hook(&all, ""),
        hook(&discord, "format = 'discord'\nevents = ['server.down']"),
        hook(&slack, &format!("format = 'slack'\nservers = ['{}:7777']", host(2))),
        hook(&other, "games = ['other']\nevents = ['server.up', 'server.down']"),
    ];
    let muster = start(&launch().settings(&settings.concat())).await;
    register(&muster, host(3), json!({"private": true})).await;
    register(&muster, host(1), json!({"name": "@everyone"})).await;
    let url = format!("https://frost.example/games/game/servers/{}%3A7777", host(1));
    let server =
        json!({"game": "game", "ip": host(1), "port": 7777, "name": "@everyone", "url": url});
    assert_eq!(all.nth(0).await.json()["data"], json!({"count": 1, "servers": [server]}));
    unlist(&muster, 1).await;
    let expected = format!("\\@everyone (Frost, {}\\:7777) is down.\n<{url}>", host(1));
    assert_eq!(discord.nth(0).await.json()["content"], expected);

    register(&muster, host(2), json!({"name": "<!channel>"})).await;
    assert_eq!(
        slack.nth(0).await.json()["text"],
        format!("&lt;!channel&gt; (Frost, {}:7777) is up.", host(2))
    );
    // A server that a ban unlists has not gone down.
    ban(&muster, host(2)).await;
    unlist(&muster, 3).await;
    assert_eq!(slack.nth(1).await.json()["text"], format!("admin banned {}/32: fakes", host(2)));
    all.nth(3).await;
    let expected =
        ["server.up", "server.down", "server.up", "ban.added"].map(|kind| (kind.to_owned(), 1));
    throughout(A_SEARCH, async || assert_eq!(summary(&all), expected)).await;
    assert_eq!([&discord, &slack, &other].map(|inbox| inbox.received().len()), [1, 2, 0]);
}

#[tokio::test]
async fn a_failed_message_is_sent_again_when_the_receiver_says_and_a_refused_one_is_not() {
    let inbox = Inbox::start().await;
    for answer in [
        "429 Too Many Requests\r\nRetry-After: 3",
        "503 Unavailable",
        "204 No Content",
        "404 Not Found",
    ] {
        inbox.answer_once(answer);
    }
    let mut muster = start(&launch().settings(&hook(&inbox, ""))).await;
    register(&muster, host(1), json!({})).await;
    let (first, second, third) = (inbox.nth(0).await, inbox.nth(1).await, inbox.nth(2).await);
    assert!(second.at - first.at >= Duration::from_secs(3));
    assert_eq!(
        (&first.headers["webhook-id"], &first.body),
        (&third.headers["webhook-id"], &third.body)
    );
    unlist(&muster, 1).await;
    muster.process.until_logged("404 Not Found").await;
    let count = async |result| {
        muster.metric(&format!("muster_webhook_messages_total{{result=\"{result}\"}}")).await
    };
    eventually("it is counted", async || count("failed").await == 1.0).await;
    assert_eq!([count("delivered").await, count("retried").await], [1.0, 2.0]);
    let printed = run(&muster.launch, &["check-config"]).unwrap() + &muster.process.log();
    assert!(!printed.contains("must-stay-secret"), "{printed}");
}

#[tokio::test]
async fn a_mass_outage_is_one_summary() {
    let inbox = Inbox::start().await;
    let launch = launch().settings("games.game.ttl = '1h'");
    let muster = launch.start().await;
    for first in (0..300).step_by(50) {
        join_all((first..first + 50).map(|n| register(&muster, host(n), json!({})))).await;
    }
    muster.stop().await;
    let muster =
        start(&launch.settings(&format!("games.game.ttl = '1h'\n{}", hook(&inbox, "")))).await;
    for first in (0..300).step_by(50) {
        join_all((first..first + 50).map(|n| unlist(&muster, n))).await;
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    // The first message goes at once. The pace then makes the other servers wait, and share the next one.
    let total = || summary(&inbox).iter().map(|it| it.1).sum::<u64>();
    muster_rigs::within(Duration::from_secs(60), "all are reported", async || total() == 300).await;
    assert!(summary(&inbox).len() <= 3, "{:?}", summary(&inbox));
    assert_eq!(
        inbox.received().last().unwrap().json()["data"]["servers"].as_array().unwrap().len(),
        10
    );
}

#[tokio::test]
async fn a_fleet_sends_each_event_once_while_its_front_ends_die() {
    let (redis, inbox) = (Redis::start("").await, Inbox::start().await);
    let launch = launch().settings(&hook(&inbox, "")).redis(&redis.url());
    let mut fleet = vec![start(&launch).await, start(&launch).await, start(&launch).await];
    register(&fleet[1], host(0), json!({})).await;
    for n in 1..=2 {
        let delivered =
            async |muster: &Muster| muster.metric("muster_webhook_messages_total{").await > 0.0;
        let mut sender = None;
        eventually("one has sent it", async || {
            sender = join_all(fleet.iter().map(delivered)).await.iter().position(|&has| has);
            sender.is_some()
        })
        .await;
        // This server comes up while the dead front end still holds the lease.
        fleet.remove(sender.unwrap()).process.kill();
        register(&fleet[0], host(n), json!({})).await;
        assert_eq!(inbox.nth(n as usize).await.json()["data"]["servers"][0]["ip"], json!(host(n)));
    }
    throughout(A_SEARCH, async || {
        assert_eq!(summary(&inbox), vec![("server.up".to_owned(), 1); 3])
    })
    .await;
}

#[tokio::test]
async fn a_ban_of_an_account_is_no_outage_and_a_game_that_a_reload_adds_is_no_news() {
    let inbox = Inbox::start().await;
    let settings = |games: &str| ACCOUNTS.to_owned() + &hook(&inbox, &format!("games = {games}"));
    let muster = start(&launch().settings(&settings("['other']"))).await;
    let server =
        muster.from(host(1)).key(KEY).header("muster-account", &account_token("abuser", 600));
    server.send("PUT", SERVER, "").await.expect(201);
    assert!(reload(&muster, &settings("['other', 'game']")).await);
    throughout(A_SEARCH, async || assert_eq!(summary(&inbox), [])).await;
    let ban = json!({"target": "account:abuser", "game": "game", "reason": "fakes"});
    muster.admin().send("POST", "/admin/v1/bans", ban).await.expect(201);
    inbox.nth(0).await;
    throughout(A_SEARCH, async || assert_eq!(summary(&inbox), [("ban.added".into(), 1)])).await;
}
