//! Tests reachability checks of a real libenet server. There are three namespaces: the tracker (203.0.113.1),
//! a home router (203.0.113.2), and a host behind the router, to which only port 7777 is forwarded.

use std::process::Command;
use std::time::Duration;

use muster_rigs::{Caller, Process, eventually, within};
use serde_json::json;

use crate::namespace::{Namespace, shell};
use crate::support::*;

const ROUTER: &str = "echo 1 > /proc/sys/net/ipv4/ip_forward; nft -f - <<END
table ip nat {
  chain in { type nat hook prerouting priority dstnat; iifname outside udp dport 7777 dnat to 192.168.1.2; }
  chain out { type nat hook postrouting priority srcnat; oifname outside masquerade; }
  chain own { type filter hook input priority filter; iifname outside drop; }
}
END";

#[tokio::test]
async fn libenet_is_reachable_through_a_forwarded_port_and_not_through_its_pings() {
    let (internet, home) = (Namespace::enter_new(), Namespace::enter_new());
    let _router = Namespace::enter_new();
    let sides = [
        ("outside", &internet, "203.0.113.2", "203.0.113.1"),
        ("inside", &home, "192.168.1.1", "192.168.1.2"),
    ];
    for (side, namespace, own, _) in sides {
        shell(&format!(
            "ip link add {side} type veth peer name wire netns {}
             ip address add {own}/24 dev {side}; ip link set {side} up",
            namespace.path()
        ));
    }
    shell(ROUTER);
    for (_, namespace, _, own) in sides {
        namespace.enter();
        shell(&format!("ip address add {own}/24 dev wire; ip link set wire up"));
    }
    shell("ip route add default via 192.168.1.1");

    internet.enter();
    let quota = "games.game.servers_per_ip = 2\n";
    let muster = launch().listen_on("203.0.113.1:0").settings(quota).start().await;
    let program = muster.launch.directory().join("enet_server");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/full/enet_server.c");
    shell(&format!("cc -Wall -Wextra -Werror -o '{}' '{source}' -lenet", program.display()));
    let put = async |port: u16, key| {
        home.enter();
        let host = Caller::plain("192.168.1.2".parse().unwrap(), muster.http).key(key);
        host.send(
            "PUT",
            &format!("{LIST}/{port}"),
            json!({"identity": format!("{IDENTITY}{port}")}),
        )
        .await
    };
    let mut games = Vec::new();
    for port in [7777, 7778] {
        let ticket = hex::encode(put(port, KEY).await.bytes_of("ping"));
        let arguments =
            [port.to_string(), muster.udp.ip().to_string(), muster.udp.port().to_string(), ticket];
        games.push(Process::spawn(Command::new(&program).args(arguments)));
    }
    internet.enter();
    let pings = async || muster.metric("muster_requests_total{op=\"ping\",outcome=\"ok\"").await;
    eventually("both ping", async || pings().await >= 6.0).await;

    reload(&muster, &format!("{quota}games.game.check = 'enet'")).await;
    let until_result = async |port, key, expected: bool| {
        within(Duration::from_secs(10), "the host is told", async || {
            tokio::time::sleep(Duration::from_millis(100)).await;
            put(port, key).await.json()["server"]["reachable"] == expected
        })
        .await;
    };
    until_result(7777, KEY, true).await;
    until_result(7778, KEY, false).await;
    // A new registration triggers a new check. The server has only one peer slot, so this check succeeds only
    // if the first one freed that slot.
    until_result(7777, OTHER_KEY, true).await;
    assert!(games.iter_mut().all(|game| !game.has_ended() && game.log().is_empty()));
}

#[tokio::test]
async fn a_firewall_that_says_no_is_a_result() {
    let _alone = Namespace::enter_new();
    shell(
        "nft 'table inet wall { chain in { type filter hook input priority filter;
              th dport 7777 reject with icmpx admin-prohibited; }; }'",
    );
    for check in ["tcp", "enet"] {
        let settings = format!("{PROXY}checks.allow_private = true\ngames.game.check = '{check}'");
        let muster = launch().settings(&settings).start().await;
        for ip in ["::1", "127.0.0.3"] {
            proxied(&muster, ip).key(KEY).send("PUT", SERVER, "").await.expect(201);
        }
        let unreachable =
            async || muster.metric("muster_servers_by_check{result=\"unreachable\"}").await;
        eventually("both have their result", async || unreachable().await == 2.0).await;
    }
}
