//! Tests `muster announce` on a host that has both IPv4 and IPv6.

use std::io::Write;

use muster_rigs::{Process, eventually};
use serde_json::json;

use crate::namespace::Namespace;
use crate::support::*;

#[tokio::test]
async fn announce_lists_both_families_as_one_server_and_unlists_both() {
    let _alone = Namespace::enter_new();
    let muster = launch().listen_on("[::]:0").settings("games.game.ttl = '2s'").start().await;
    std::fs::write(muster.launch.directory().join("hosts"), "127.0.0.1 tracker\n::1 tracker\n")
        .unwrap();
    let with_hosts =
        ["unshare", "--mount", "sh", "-ec", "mount --bind hosts /etc/hosts; exec \"$@\"", "sh"];
    let arguments =
        format!("announce game --port 7777 --url http://tracker:{}", muster.http.port());
    let mut announcer = Process::spawn(
        muster.launch.clone().under(&with_hosts).command().args(arguments.split(' ')),
    );

    let addresses = json!([{"ip": "127.0.0.1", "port": 7777}, {"ip": "::1", "port": 7777}]);
    eventually("it has both", async || {
        muster.list("game").await["servers"][0]["addresses"] == addresses
    })
    .await;
    announcer.stdin().write_all(b"{\"map\": \"dust\"}\n").unwrap();
    eventually("both have the change, and ping", async || {
        let listings = muster.admin().get("/admin/v1/servers?q=dust").await.json();
        listings["total"] == 2
            && muster.metric("muster_requests_total{op=\"ping\",outcome=\"ok\"").await >= 8.0
    })
    .await;
    assert_eq!(muster.list("game").await["total"], 1);
    assert_eq!(muster.metric("muster_servers_registered_total").await, 2.0);

    announcer.signal("TERM");
    assert!(announcer.wait().await.success());
    assert_eq!(muster.metric("muster_servers_removed_total{reason=\"unlisted\"}").await, 2.0);
}
