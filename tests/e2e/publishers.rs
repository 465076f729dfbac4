//! Tests servers that register with a publisher's token, which shows that a game's studio vouches for them.

use muster_rigs::{Launch, Muster, Reply, eventually, host};
use serde_json::{Value, json};

use crate::support::*;

on_both_stores!(
    a_publisher_passes_quotas_rules_and_the_pause_but_not_a_ban,
    removing_or_replacing_a_token_unlists_its_servers,
);

const TOKEN: &str = "the-token-of-the-studio";
const PARTNER: &str = "the-token-of-a-partner";

fn publishers(entries: &[(&str, &str)]) -> String {
    let entry = |(name, token): &(&str, &str)| {
        format!("[[games.game.publishers]]\nname = '{name}'\ntoken = '{token}'\n")
    };
    entries.iter().map(entry).collect()
}

async fn put(muster: &Muster, n: u32, port: u16, token: &str, fields: Value) -> Reply {
    let caller = muster.from(host(n)).key(KEY).header("Muster-Publisher", token);
    caller.send("PUT", &format!("{LIST}/{port}"), fields).await
}

async fn a_publisher_passes_quotas_rules_and_the_pause_but_not_a_ban(launch: Launch) {
    let limits = "limits.servers_per_subnet = 2\nlimits.writes = { per_second = 99, burst = 99 }\n";
    let muster =
        launch.settings(&(limits.to_owned() + &publishers(&[("official", TOKEN)]))).start().await;
    let name = json!({"name": "Official"});
    put(&muster, 1, 7777, TOKEN, name.clone()).await.expect(201);
    register(&muster, host(2), name.clone()).await;
    let rule = json!({"word": "official", "reason": "imitation"});
    assert_eq!(
        muster.admin().send("POST", "/admin/v1/rules", rule).await.expect(201)["hits"]["total"],
        1
    );
    muster.admin().send("PUT", "/admin/v1/pause", json!({"paused": true})).await.expect(200);
    for port in 1..50 {
        assert_eq!(
            put(&muster, 1, port, TOKEN, name.clone()).await.expect(201)["server"]["publisher"],
            "official"
        );
    }
    let owner = muster.from(host(1)).key(KEY);
    let patched = owner.send("PATCH", SERVER, json!({"map": "official"})).await.expect(200);
    assert_eq!(patched["server"]["publisher"], "official");
    assert_eq!(muster.list("game").await["total"], 50);

    owner.send("PUT", SERVER, &name).await.refused(403, "text_refused");
    assert_eq!(owner.send("PUT", SERVER, "").await.expect(200)["server"].get("publisher"), None);
    owner.send("PATCH", SERVER, json!({"publisher": "official"})).await.refused(400, "invalid");
    put(&muster, 3, 1, PARTNER, json!({})).await.refused(403, "wrong_publisher");
    let elsewhere =
        owner.header("Muster-Publisher", TOKEN).send("PUT", "/v1/games/other/servers/1", "").await;
    elsewhere.refused(403, "wrong_publisher");

    ban(&muster, host(1)).await;
    assert_eq!(muster.list("game").await["total"], 0);
    put(&muster, 1, 1, TOKEN, name).await.refused(403, "banned");
}

async fn removing_or_replacing_a_token_unlists_its_servers(launch: Launch) {
    let both = publishers(&[("official", TOKEN), ("partner", PARTNER)]);
    let muster = launch.settings(&both).start().await;
    put(&muster, 1, 7777, TOKEN, json!({})).await.expect(201);
    put(&muster, 2, 7777, PARTNER, json!({})).await.expect(201);
    register(&muster, host(3), json!({})).await;
    let until_only = async |hosts: &[u32]| {
        let expected: Vec<_> = hosts.iter().map(|&n| format!("{}:7777", host(n))).collect();
        eventually("the rest are unlisted", async || muster.listed("game").await == expected).await;
    };

    reload(&muster, &publishers(&[("official", TOKEN), ("partner", OTHER_KEY)])).await;
    until_only(&[1, 3]).await;
    reload(&muster, &format!("games.game.publishers_only = true\n{both}")).await;
    until_only(&[1]).await;
    muster.from(host(3)).key(KEY).send("PUT", SERVER, "").await.refused(403, "publisher_required");
    reload(&muster, "").await;
    until_only(&[]).await;
}

#[tokio::test]
async fn an_identity_alone_adds_no_address_to_a_publisher_s_server() {
    let muster =
        launch().settings(&format!("{PROXY}{}", publishers(&[("official", TOKEN)]))).start().await;
    let body = json!({"identity": IDENTITY});
    put(&muster, 1, 7777, TOKEN, body.clone()).await.expect(201);
    let official = muster.list("game").await;
    let other_family = proxied(&muster, "2001:db8::1").key(KEY);
    other_family.send("PUT", SERVER, &body).await.expect(201);
    assert_eq!(muster.list("game").await, official);
    other_family.header("Muster-Publisher", TOKEN).send("PUT", SERVER, &body).await.expect(200);
    assert_eq!(muster.list("game").await["servers"][0]["addresses"][1]["ip"], "2001:db8::1");
}

#[tokio::test]
async fn no_other_protocol_gets_round_publishers_only() {
    let settings =
        format!("games.game.publishers_only = true\n{}", publishers(&[("official", TOKEN)]));
    let muster = launch().settings(&settings.replace(".game.", ".skullrush.")).start().await;
    muster
        .from(host(1))
        .send("POST", "//s/new/Name/key", "")
        .await
        .refused(403, "publisher_required");
}
