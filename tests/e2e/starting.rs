//! Tests how settings are checked, and the errors that stop a front end from starting.

use muster_rigs::{Launch, Process, Redis, free_ports, random_loopback_ip};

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
    let [nobody] = free_ports(random_loopback_ip());
    fails_with(&launch().redis(&format!("redis://:hunter2@{nobody}")), "Connection refused");

    let locked = Redis::start("requirepass right").await;
    fails_with(&launch().redis(&locked.url()), "NOAUTH");
    fails_with(&launch().redis(&format!("redis://:hunter2@{}", locked.address)), "WRONGPASS");

    let redis = Redis::start("").await;
    let mut running = launch().redis(&redis.url()).start().await;
    redis.run(&["HSET", &redis.keys("*:control")[0], "format", "4"]);
    fails_with(&launch().redis(&redis.url()), "format 4, from a newer release");
    assert!(!running.process.wait().await.success());
}

#[tokio::test]
async fn the_admin_variable_may_hold_a_token_of_the_settings_which_keeps_its_role() {
    let token = muster_rigs::ADMIN_TOKEN;
    let settings =
        format!("admin.tokens = [{{ name = \"a\", role = \"viewer\", token = \"{token}\" }}]");
    let launch = launch().settings(&settings);
    run(&launch, &["check-config"]).unwrap();
    let muster = launch.start().await;
    muster.admin().get("/admin/v1/stats").await.expect(200);
    muster
        .admin()
        .send("PUT", "/admin/v1/pause", r#"{"paused": true}"#)
        .await
        .refused(403, "forbidden");
}

#[tokio::test]
async fn settings_for_a_game_that_is_not_allowed_are_pointed_out() {
    let launch = launch()
        .settings("allowed_games = [\"game\"]\ngames.gmae.ttl = \"5m\"\ngames.game.ttl = \"5m\"");
    let checked =
        String::from_utf8(launch.command().arg("check-config").output().unwrap().stderr).unwrap();
    for said in [checked, launch.start().await.stop().await] {
        assert!(
            said.contains("[games.gmae] has no effect") && !said.contains("[games.game]"),
            "{said}"
        );
    }
}

#[test]
fn check_config_checks_a_data_directory_that_would_be_used() {
    let launch = launch().env("MUSTER_DATA_DIR", "muster.toml/data");
    let error = run(&launch, &["check-config"]).unwrap_err();
    assert!(error.contains("data_dir: cannot write to muster.toml/data"), "{error}");
    run(&launch.redis("redis://127.0.0.1:1"), &["check-config", "--https", "false"]).unwrap();
}

#[tokio::test]
async fn the_build_is_named_by_its_commit() {
    let commit = env!("MUSTER_COMMIT");
    let series = format!("muster_build_info{{commit=\"{commit}\"");
    assert_eq!(launch().start().await.metric(&series).await, 1.0);
}

#[tokio::test]
async fn announce_gives_up_on_a_certificate_that_it_does_not_trust() {
    let muster = launch().start().await;
    let url = format!("https://{}", muster.https);
    for version in [&[][..], &["--quic"]] {
        let mut command = launch().command();
        command.current_dir(muster.launch.directory());
        let mut announce = Process::spawn(
            command.args(["announce", "game", "--port", "1", "--url", &url]).args(version),
        );
        assert!(!announce.wait().await.success());
        assert!(announce.log().contains("certificate"), "{}", announce.log());
    }
}
