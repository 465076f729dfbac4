//! What earlier releases stored, and the names that they had. `tests/released` holds both.

#[path = "../released/0.1.0/items.rs"]
mod items;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;
use muster_rigs::release::{self, Sample};
use muster_rigs::{LOCALHOST, Launch, Redis};
use serde_json::json;
use toml::Value;

use crate::support::*;

const FORMATS: [u32; 2] = [1, 2];

fn file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released").join(name)
}

fn read(name: &str) -> String {
    fs::read_to_string(file(name)).unwrap()
}

/// Each start reads what the one before has written, and the third finds the latest format.
async fn assert_opens(launch: &Launch, sample: &str) {
    let sample: Sample = serde_json::from_str(&read(sample)).unwrap();
    let muster = launch.start().await;
    sample.assert_kept(&muster).await;
    muster.stop().await;

    let muster = launch.start().await;
    sample.assert_kept(&muster).await;
    let mut before = export(&muster).await;
    let ban = json!({"target": "192.0.2.77", "reason": "", "game": "other"});
    let ban = muster.admin().send("POST", "/admin/v1/bans", ban).await.expect(201);
    let path = format!("/admin/v1/bans/{}", ban["id"].as_str().unwrap());
    muster.admin().send("DELETE", &path, "").await.expect(204);
    muster.stop().await;

    let mut after = export(&launch.start().await).await;
    let [before_audit, after_audit] = [&mut before, &mut after].map(|it| it["audit"].take());
    let [before_audit, after_audit] =
        [&before_audit, &after_audit].map(|it| it.as_array().unwrap());
    assert_eq!(after, before);
    assert_eq!(after_audit.len(), before_audit.len() + 2);
    assert!(before_audit.iter().all(|entry| after_audit.contains(entry)));
}

#[tokio::test]
async fn a_data_directory_of_every_format_opens_whole() {
    for format in FORMATS {
        let launch = launch().settings(&release::settings(format));
        fs::create_dir(launch.data_dir()).unwrap();
        let packed = File::open(file(&format!("format-{format}/store.redb.gz"))).unwrap();
        let mut store = File::create(launch.data_dir().join("store.redb")).unwrap();
        std::io::copy(&mut GzDecoder::new(packed), &mut store).unwrap();
        assert_opens(&launch, &format!("format-{format}/store.json")).await;
    }
}

#[tokio::test]
async fn a_redis_dump_of_every_format_opens_whole() {
    for format in FORMATS {
        let mut redis = Redis::start("").await;
        fs::copy(file(&format!("format-{format}/dump.rdb")), redis.dump()).unwrap();
        redis.restart().await;
        let launch = launch().settings(&release::settings(format)).redis(&redis.url());
        assert_opens(&launch, &format!("format-{format}/dump.json")).await;
    }
}

#[track_caller]
fn assert_has_all(present: &BTreeSet<String>, list: &str) {
    let released = read(list);
    let missing: Vec<_> = released.lines().filter(|&name| !present.contains(name)).collect();
    assert!(!released.is_empty() && missing.is_empty(), "{list}: {missing:#?}");
}

#[tokio::test]
async fn every_released_route_metric_and_flag_is_still_there() {
    let muster = launch().start().await;
    assert_has_all(&release::routes(&muster).await, "0.1.0/routes.txt");
    assert_has_all(&release::metric_names(&muster).await, "0.1.0/metrics.txt");
    assert_has_all(&release::commands(&muster.launch), "0.1.0/commands.txt");

    // A document could name a route that nothing answers, and leaves out the pages.
    let pages = read("0.1.0/pages.txt");
    for route in read("0.1.0/routes.txt").lines().chain(pages.lines()) {
        let words: Vec<_> = route.split(' ').collect();
        let caller = if words[0] == "admin" { muster.admin() } else { muster.from(LOCALHOST) };
        let method = if words[1] == "GET" { "HEAD" } else { words[1] };
        let path = words[2].replace("{name}", "no!").replace(['{', '}'], "");
        let reply = caller.send(method, &path, "").await;
        let is_unknown =
            reply.text().contains("no such route") || (method == "HEAD" && reply.status == 404);
        assert!(!is_unknown && reply.status != 405, "{route}: {reply:?}");
    }
}

/// Whether `printed` has every value of `written`. Secrets are printed masked.
fn holds(printed: &Value, written: &Value) -> bool {
    match (printed, written) {
        (Value::Table(printed), Value::Table(written)) => written
            .iter()
            .all(|(key, value)| printed.get(key).is_some_and(|other| holds(other, value))),
        (Value::Array(printed), Value::Array(written)) => {
            printed.len() == written.len() && printed.iter().zip(written).all(|(a, b)| holds(a, b))
        }
        _ => printed == written || printed.as_str() == Some("********"),
    }
}

#[test]
fn every_released_setting_is_still_read() {
    let launch = ["UDP", "HTTP", "HTTPS", "ADMIN", "ADMIN_TOKEN"]
        .iter()
        .fold(launch(), |launch, name| launch.without_env(&format!("MUSTER_{name}")))
        .env("MUSTER_CONFIG", file("0.1.0/settings.toml").display());
    let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    fs::write(launch.directory().join("cert.pem"), identity.cert.pem()).unwrap();
    fs::write(launch.directory().join("key.pem"), identity.signing_key.serialize_pem()).unwrap();

    let printed = run(&launch, &["check-config"]).unwrap();
    let written = toml::from_str(&read("0.1.0/settings.toml")).unwrap();
    assert!(holds(&toml::from_str(&printed).unwrap(), &written), "{printed}");
}
