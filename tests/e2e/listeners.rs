//! Tests the listener settings and behaviour that load balancers and orchestrators rely on.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use muster_rigs::{Caller, LOCALHOST, Process, Via, WAIT_TIMEOUT, eventually, host};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

#[tokio::test]
async fn either_public_tcp_listener_can_be_left_out() {
    for (off, on) in [("http", "https"), ("https", "http")] {
        let launch = launch().without_env(&format!("MUSTER_{}", off.to_uppercase()));
        let launch = launch.settings(&format!("listen.{off} = false"));
        assert!(run(&launch, &["check-config"]).unwrap().contains(&format!("\n{off} = false")));
        let mut process = Process::spawn(&mut launch.command());
        process.until_logged("protocol=admin").await;
        let listens = |protocol| process.log().contains(&format!("protocol={protocol} "));
        assert!(listens(on) && !listens(off) && listens("http3") == (on == "https"));
        assert_eq!(launch.data_dir().join("cert.pem").exists(), on == "https");
        process.signal("HUP");
        process.until_logged("reloaded").await;
    }
}

#[tokio::test]
async fn servers_are_told_the_public_ping_port() {
    let muster = launch().settings("listen.public_ping_port = 443").start().await;
    assert_eq!(register(&muster, host(1), json!({})).await.header("muster-ping-port"), "443");
    muster.from(LOCALHOST).get("/readyz?store=true").await.expect(200);
    muster.from(LOCALHOST).get("/readyz?store=yes").await.refused(400, "invalid");
}

#[tokio::test]
async fn an_idle_connection_is_closed_after_the_timeout_that_is_set() {
    let muster = launch().settings("listen.idle_timeout = \"15s\"").start().await;
    let mut stream = tokio::net::TcpStream::connect(muster.http).await.unwrap();
    let asked = std::time::Instant::now();
    stream.write_all(b"GET /healthz HTTP/1.1\r\nHost: tracker\r\n\r\n").await.unwrap();
    tokio::time::timeout(WAIT_TIMEOUT, stream.read_to_end(&mut Vec::new())).await.unwrap().unwrap();
    assert!(asked.elapsed().as_secs() >= 14);
}

#[tokio::test]
async fn curl_gets_a_refusal_over_http2_before_it_has_sent_the_body() {
    let muster = launch().start().await;
    let body = muster.launch.directory().join("body");
    for (bytes, key, code) in [(2, "", "missing_key"), (500_000, KEY, "too_large")] {
        fs::write(&body, " ".repeat(bytes)).unwrap();
        for _ in 0..15 {
            let mut curl = Command::new("curl");
            curl.args(["-sS", "--http2", "--cacert"])
                .arg(muster.certificate())
                .arg("-T")
                .arg(&body);
            curl.args(["-H", &format!("Authorization: Bearer {key}")]);
            let output = curl.arg(format!("https://{}{SERVER}", muster.https)).output().unwrap();
            assert!(output.status.success(), "{output:?}");
            assert!(String::from_utf8_lossy(&output.stdout).contains(code), "{output:?}");
        }
    }
}

/// The certificate is swapped as Kubernetes does it: by writing a new folder and pointing a symlink at it.
#[tokio::test]
async fn a_certificate_that_is_swapped_without_a_signal_is_noticed() {
    let launch = launch().settings("tls = { cert = \"data/cert.pem\", key = \"data/key.pem\" }");
    let path = |name: &str| launch.directory().join(name);
    let publish = |folder: &str| {
        let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        fs::create_dir(path(folder)).unwrap();
        fs::write(path(folder).join("cert.pem"), identity.cert.pem()).unwrap();
        fs::write(path(folder).join("key.pem"), identity.signing_key.serialize_pem()).unwrap();
        symlink(folder, path("next"))
            .and_then(|()| fs::rename(path("next"), path("data")))
            .unwrap();
    };
    publish("first");
    let mut muster = launch.start().await;
    publish("second");
    let https = muster.https;
    let is_served = async |via| {
        let caller = Caller::secure(LOCALHOST, https, via, &path("second/cert.pem"));
        caller.try_send("GET", LIST, "").await.is_ok()
    };
    eventually("the new one is served", async || is_served(Via::Https).await).await;

    fs::write(path("second/key.pem"), "half written").unwrap();
    muster.process.until_logged("kept the old certificate").await;
    assert!(is_served(Via::Http3).await);
}

#[tokio::test]
async fn without_a_socket_for_http3_the_rest_is_served() {
    let [address] = muster_rigs::free_ports(muster_rigs::random_loopback_ip());
    let _taken = std::net::UdpSocket::bind(address).unwrap();
    let muster = launch().env("MUSTER_HTTPS", address).start().await;
    let reply = muster.caller(LOCALHOST, Via::Https).get(LIST).await;
    assert_eq!((reply.status, reply.headers.get("alt-svc")), (200, None));
    assert!(
        muster.process.log().contains("HTTP/3 is off, since its socket cannot be made: Address")
    );
}

#[tokio::test]
async fn a_watched_settings_file_is_reloaded_when_it_is_saved() {
    let muster = launch().settings("watch_settings = true").start().await;
    muster
        .launch
        .clone()
        .settings("watch_settings = true\nallowed_games = ['other']")
        .write_settings();
    eventually("it has reloaded", async || {
        muster.metric("muster_settings_reloads_total").await == 1.0
    })
    .await;
    muster.from(LOCALHOST).key(KEY).send("PUT", SERVER, "").await.refused(403, "game_refused");
}
