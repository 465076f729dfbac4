//! Settings, and what stops a front end from starting.

use muster_rigs::{Launch, Redis, free_ports, private_host};

use crate::support::*;

#[track_caller]
fn fails_with(launch: &Launch, cause: &str) {
    let error = run(launch, &[]).unwrap_err();
    assert!(
        error.contains(cause) && error.lines().count() == 1 && !error.contains("hunter2"),
        "{error}"
    );
}

#[test]
fn check_config_prints_the_effective_settings_without_secrets() {
    let launch = launch()
        .settings("secrets = [\"hunter2-hunter2-hunter2\"]\nlisten.http = \"0.0.0.0:1\"\nlimits.games_per_ip = 3")
        .redis("redis://:hunter2@db/2")
        .env("MUSTER_PORT", "tcp://10.0.0.1:80");
    let printed = run(&launch, &["check-config", "--http", "[::]:2"]).unwrap();
    let settings: toml::Value = toml::from_str(&printed).unwrap();
    assert_eq!(settings["listen"]["http"].as_str(), Some("[::]:2"));
    assert_eq!(settings["limits"]["games_per_ip"].as_integer(), Some(3));
    assert_eq!(settings["store"]["redis"].as_str(), Some("redis://:********@db:6379/2"));
    assert!(!printed.contains("hunter2") && !printed.contains(muster_rigs::ADMIN_TOKEN));
    assert!(!launch.data_dir().exists());
}

#[test]
fn check_config_reads_the_certificates_for_redis() {
    let launch = launch().settings("store.ca = \"missing.pem\"").redis("rediss://127.0.0.1:1");
    assert!(run(&launch, &["check-config"]).unwrap_err().contains("cannot read missing.pem"));
}

#[tokio::test]
async fn a_misspelt_log_level_does_not_silence_the_log() {
    let mut muster = launch().env("RUST_LOG", "warning").start().await;
    muster.process.until_logged("RUST_LOG is not one of").await;
}

#[test]
fn a_bad_setting_is_one_line() {
    fails_with(
        &launch().settings("[listen]\nhtpp = \"0.0.0.0:1\""),
        "line 2: listen.htpp: unknown field",
    );
    fails_with(&launch().env("MUSTER_CONFIG", "missing.toml"), "missing.toml: No such file");
    fails_with(&launch().redis("redis://:hunter2@host:port"), "--redis: a port must be a number");
    fails_with(
        &launch().settings("tls = { cert = \"a.pem\", key = \"b.pem\" }"),
        "cannot read the certificate a.pem",
    );
}

#[tokio::test]
async fn a_port_or_a_data_directory_in_use_is_one_line() {
    let first = launch().start().await;
    for (flag, address) in
        [("udp", first.udp), ("http", first.http), ("https", first.https), ("admin", first.admin)]
    {
        let second = launch().env(&format!("MUSTER_{}", flag.to_uppercase()), address);
        fails_with(
            &second,
            &format!("cannot listen on {address} (--{flag}): Address already in use"),
        );
    }
    fails_with(&first.launch, "another Muster is using it");
}

#[tokio::test]
async fn a_redis_that_cannot_be_used_is_one_line() {
    let [nobody] = free_ports(private_host());
    fails_with(&launch().redis(&format!("redis://:hunter2@{nobody}")), "Connection refused");

    let locked = Redis::start("requirepass right").await;
    fails_with(&launch().redis(&locked.url()), "NOAUTH");
    fails_with(&launch().redis(&format!("redis://:hunter2@{}", locked.address)), "WRONGPASS");

    let redis = Redis::start("").await;
    let mut running = launch().redis(&redis.url()).start().await;
    redis.run(&["HSET", &redis.keys("*:control")[0], "format", "2"]);
    fails_with(&launch().redis(&redis.url()), "format 2, from a newer release");
    assert!(!running.process.wait().await.success());
}
