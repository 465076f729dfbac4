//! Tests watched servers that are given by a DNS name.

use muster_rigs::{A2sState, Dns, GameServer, eventually, random_loopback_ip};
use serde_json::json;

use super::{A2S, a2s, until_down};
use crate::support::*;

#[tokio::test]
async fn a_server_follows_its_name_and_stays_while_the_dns_is_away() {
    let old = a2s("Old", 0).await;
    let new =
        GameServer::a2s((random_loopback_ip(), old.address.port()), A2sState::named("New", 0))
            .await;
    let record =
        |game: &GameServer<_>| [format!("host-record=xn--bcher-kva.example,{}", game.address.ip())];
    let mut dns = Dns::start(&record(&old)).await;
    let muster = launch().settings(&format!("{A2S}{}", dns.setting())).start().await;
    let id = watch(&muster, format!("Bücher.example:{}", old.address.port())).await;
    assert_eq!(until_field(&muster, &id, "name", "Old").await["hostname"], "xn--bcher-kva.example");

    dns.replace(&record(&new)).await;
    until_field(&muster, &id, "name", "New").await;
    eventually("it has one listing", async || {
        muster.listed("game").await == [new.address.to_string()]
    })
    .await;

    dns.process.kill();
    let asked = new.queries().len();
    eventually("it is asked where it was", async || new.queries().len() > asked + 2).await;
    look_up(&muster, &id).await.expect(200);
    dns.replace(&[]).await;
    until_down(&muster, &id, "the DNS has no address").await;
}

#[tokio::test]
async fn minecraft_follows_an_srv_record_unless_a_port_is_given_and_never_to_a_private_address() {
    let status = |name: &str| json!({"description": {"text": "§a", "extra": [name]}, "players": {"online": 1, "max": 9}});
    let behind_srv = GameServer::minecraft(random_loopback_ip(), status("Behind SRV")).await;
    let direct = GameServer::minecraft(random_loopback_ip(), status("Direct")).await;
    let dns = Dns::start(&[
        format!(
            "srv-host=_minecraft._tcp.play.example,node.example,{},1",
            behind_srv.address.port()
        ),
        "srv-host=_minecraft._tcp.play.example,spare.example,1,2".into(),
        format!("host-record=node.example,{}", behind_srv.address.ip()),
        format!("host-record=play.example,{}", direct.address.ip()),
    ])
    .await;
    let settings =
        format!("games.game = {{ check = 'minecraft', submissions = true }}\n{}", dns.setting());
    let muster = launch().settings(&settings).start().await;
    let addresses = ["play.example".into(), format!("play.example:{}", direct.address.port())];
    let mut ids = Vec::new();
    for address in &addresses {
        let code = super::submissions::submit(&muster, 1, address).await;
        let detail =
            super::submissions::verify(&muster, 1, &code).await.refused(409, "code_not_shown");
        assert!(
            detail.contains("does not lead to a public address") && !detail.contains("127."),
            "{detail}"
        );
        ids.push(watch(&muster, address).await);
    }
    ids.push(watch(&muster, direct.address).await);
    for id in &ids {
        until_down(&muster, id, "set checks.allow_private").await;
    }
    assert!(behind_srv.queries().is_empty() && direct.queries().is_empty());
    admin(&muster, "DELETE", &format!("games/game/watched/{}", ids[2]), "").await.expect(204);
    eventually("it is forgotten", async || muster.metric("muster_watched_servers").await == 2.0)
        .await;

    let settings = settings.replace("submissions = true", "check_interval = '1s'")
        + "checks.allow_private = true";
    assert!(reload(&muster, &settings).await);
    assert_eq!(
        until_field(&muster, &ids[0], "name", "Behind SRV").await["port"],
        behind_srv.address.port()
    );
    until_field(&muster, &ids[1], "name", "Direct").await;
    assert_eq!(behind_srv.queries()[0], "play.example");
}
