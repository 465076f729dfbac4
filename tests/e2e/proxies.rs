//! Tests that Muster accepts a forwarded client address only from a trusted proxy.

use std::net::{IpAddr, SocketAddr};

use muster_rigs::{LOCALHOST, Muster, RedFaction, Udp, Via, host};
use proxy_header::{ProxiedAddress, ProxyHeader, SslInfo, Tlv};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpSocket;

use crate::support::*;

const CLIENT: &str = "192.0.2.7";

fn version_2(client: &str, tls: bool) -> Vec<u8> {
    let (source, mut header): (SocketAddr, _) = (client.parse().unwrap(), Vec::new());
    let ssl = tls.then(|| Tlv::Ssl(SslInfo::new(true, false, false, 0)));
    ProxyHeader::with_tlvs(Some(ProxiedAddress::stream(source, source)), ssl)
        .encode_v2(&mut header)
        .unwrap();
    header
}

/// Connects from `source`, sends the PROXY protocol `header` and then `request`, and returns the reply.
async fn exchange(muster: &Muster, source: IpAddr, header: &[u8], request: &str) -> String {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind((source, 0).into()).unwrap();
    let mut stream = socket.connect(muster.http).await.unwrap();
    let request = format!(
        "{request} HTTP/1.0\r\nAuthorization: Bearer {KEY}\r\nX-Forwarded-Proto: https\r\n\r\n"
    );
    stream.write_all(&[header, request.as_bytes()].concat()).await.unwrap();
    let mut reply = String::new();
    let _ = stream.read_to_string(&mut reply).await;
    reply
}

#[tokio::test]
async fn forwarded_for_is_believed_only_from_a_trusted_proxy() {
    let settings = r#"
        tls.required = true
        limits.lists = { per_second = 1, burst = 1 }
        proxy = { trusted = ["127.0.0.2"], http = "x-forwarded-for", https = "x-forwarded-for" }
    "#;
    let muster = launch().settings(settings).start().await;
    let trusted = "127.0.0.2".parse().unwrap();
    let proxy = muster.from(trusted).key(KEY);
    assert!(proxy.get(LIST).await.refused(400, "invalid").contains("X-Forwarded-For"));
    proxy.get("/readyz").await.expect(200);

    let client = proxy.header("x-forwarded-for", &format!("203.0.113.1, {CLIENT}"));
    client.send("PUT", SERVER, "").await.refused(403, "tls_required");
    let client = client.header("x-forwarded-proto", "https");
    assert_eq!(client.send("PUT", SERVER, "").await.expect(201)["server"]["ip"], CLIENT);
    client.send("PUT", &format!("{LIST}/1"), "").await.refused(409, "quota_exceeded");
    for n in 1..5 {
        proxy.header("x-forwarded-for", &format!("2001:db8:{n}::1")).get(LIST).await.expect(200);
    }

    for (source, via) in [(host(1), Via::Https), (trusted, Via::Http3)] {
        let forger = muster.caller(source, via).key(KEY).header("x-forwarded-for", "203.0.113.1");
        assert_eq!(forger.send("PUT", SERVER, "").await.expect(201)["server"]["ip"], json!(source));
    }
}

#[tokio::test]
async fn a_proxy_header_is_believed_only_from_a_trusted_proxy() {
    let settings = r#"
        tls.required = true
        proxy = { trusted = ["127.0.0.2"], http = "proxy-protocol", udp = "proxy-protocol" }
    "#;
    let muster = launch().settings(settings).start().await;
    let trusted = "127.0.0.2".parse().unwrap();
    let put = format!("PUT {SERVER}");
    let version_1 = format!("PROXY TCP4 {CLIENT} 192.0.2.1 7755 80\r\n").into_bytes();
    assert!(exchange(&muster, trusted, &version_1, &put).await.contains("tls_required"));
    assert!(
        exchange(&muster, trusted, &version_2("[2001:db8::7]:1", true), &put)
            .await
            .contains(" 201 ")
    );
    assert!(
        exchange(&muster, host(1), &version_2("203.0.113.1:1", true), &put).await.contains(" 400 ")
    );
    for nameless in [&b""[..], b"PROXY UNKNOWN\r\n"] {
        assert!(exchange(&muster, trusted, nameless, "GET /readyz").await.contains(" 200 "));
        assert!(
            exchange(&muster, trusted, nameless, &format!("GET {LIST}"))
                .await
                .contains("must name its client")
        );
    }
    assert_eq!(muster.listed("game").await, ["[2001:db8::7]:7777"]);

    let proxy = Udp::new(trusted, muster.udp).await;
    let forger = Udp::new(host(1), muster.udp).await;
    for header in [version_1, version_2("192.0.2.8:7755", false)] {
        assert_eq!(proxy.ask(&[&header[..], &RedFaction::PING].concat()).await, RedFaction::PONG);
        assert!(forger.is_ignored(&[&header[..], &RedFaction::STOP].concat()).await);
    }
    assert!(proxy.is_ignored(&RedFaction::PING).await);
    assert_eq!(muster.listed("redfaction").await, ["192.0.2.7:7755", "192.0.2.8:7755"]);
}

#[tokio::test]
async fn many_registrations_from_one_private_address_earn_a_hint() {
    let muster = launch().start().await;
    let balancer = muster.from(LOCALHOST).key(KEY);
    for _ in 0..20 {
        balancer.send("PUT", SERVER, "").await;
    }
    assert!(!muster.process.log().contains("proxy.trusted"));
    for port in 1..40 {
        balancer.send("PUT", &format!("{LIST}/{port}"), "").await;
    }
    assert_eq!(muster.process.log().matches("proxy.trusted").count(), 1);
}
