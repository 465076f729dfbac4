//! Tests that data stored by earlier releases is migrated without loss. The data is in `tests/released`.

use std::fs::{self, File};

use flate2::read::GzDecoder;
use futures_util::future::join_all;
use muster_rigs::release::{self, Sample};
use muster_rigs::{Launch, Process, Redis, RedisGroup, WAIT_TIMEOUT};
use serde_json::{Value, json};

use crate::support::*;

const FORMATS: [u32; 2] = [1, 2];

/// Reads the recorded sample of a format. `store` is `"store"` for the data directory, or `"dump"` for Redis.
fn sample(format: u32, store: &str) -> Sample {
    let json = fs::read(released_file(&format!("format-{format}/{store}.json"))).unwrap();
    serde_json::from_slice(&json).unwrap()
}

fn launch_for(format: u32) -> Launch {
    launch().settings(&release::settings(format))
}

fn old_data_directory(format: u32) -> Launch {
    let launch = launch_for(format);
    fs::create_dir(launch.data_dir()).unwrap();
    let packed = File::open(released_file(&format!("format-{format}/store.redb.gz"))).unwrap();
    let mut store = File::create(launch.data_dir().join("store.redb")).unwrap();
    std::io::copy(&mut GzDecoder::new(packed), &mut store).unwrap();
    launch
}

async fn old_redis(format: u32) -> Redis {
    let mut redis = Redis::start("").await;
    fs::copy(released_file(&format!("format-{format}/dump.rdb")), redis.dump()).unwrap();
    redis.restart().await;
    redis
}

/// Returns every key in order, with its value as `DUMP` serializes it.
fn contents(redis: &Redis) -> Vec<(String, Vec<u8>)> {
    let mut keys = redis.keys("*");
    keys.sort();
    keys.into_iter().map(|key| (key.clone(), redis.query(&["DUMP", &key]))).collect()
}

/// Starts a front end three times. The first start must migrate the sample, and each later start must read
/// what the previous one wrote.
async fn assert_opens(launch: &Launch, sample: &Sample) {
    let muster = launch.start().await;
    sample.assert_kept(&muster).await;
    assert!(muster.stop().await.contains("migrated"));

    let muster = launch.start().await;
    sample.assert_kept(&muster).await;
    let before = export(&muster).await;
    muster.admin().send("DELETE", &ban(&muster, "192.0.2.77").await, "").await.expect(204);
    assert!(!muster.stop().await.contains("migrat"));
    assert_same_but_for_audit_entries(before, export(&launch.start().await).await, 2);
}

fn assert_same_but_for_audit_entries(mut before: Value, mut after: Value, added: usize) {
    let [before_audit, after_audit] = [&mut before, &mut after].map(|it| it["audit"].take());
    let [before_audit, after_audit] =
        [&before_audit, &after_audit].map(|it| it.as_array().unwrap());
    assert_eq!(after, before);
    assert_eq!(after_audit.len(), before_audit.len() + added);
    assert!(before_audit.iter().all(|entry| after_audit.contains(entry)));
}

#[tokio::test]
async fn a_data_directory_of_every_format_opens_intact() {
    for format in FORMATS {
        assert_opens(&old_data_directory(format), &sample(format, "store")).await;
    }
}

async fn every_format_opens_intact(start: impl AsyncFn() -> RedisGroup) {
    let open = async |format| {
        let group = start().await;
        for (key, value) in contents(&old_redis(format).await) {
            let mut restore = redis::cmd("RESTORE");
            restore.arg(key).arg(0).arg(value);
            // Try each primary, because in a cluster only the one that owns the key's slot accepts the key.
            assert!(
                group.primaries().any(|node| restore.exec(&mut node.connection().unwrap()).is_ok())
            );
        }
        assert_opens(&launch_for(format).redis(&group.url), &sample(format, "dump")).await;
        for old in ["*:blob:*", "*}:log"] {
            assert!(group.primaries().all(|node| node.keys(old).is_empty()), "{old}");
        }
    };
    join_all(FORMATS.map(open)).await;
}

#[tokio::test]
async fn a_single_redis_of_every_format_opens_intact() {
    every_format_opens_intact(RedisGroup::single).await;
}

#[tokio::test]
async fn a_cluster_of_every_format_opens_intact() {
    every_format_opens_intact(async || RedisGroup::cluster(false, "").await).await;
}

#[tokio::test]
async fn a_sentinel_group_of_every_format_opens_intact() {
    every_format_opens_intact(RedisGroup::sentinel).await;
}

#[tokio::test]
async fn an_export_of_every_format_is_imported_intact() {
    for format in FORMATS {
        let (muster, mut old) = (launch().start().await, sample(format, "store").export());
        muster.admin().send("POST", "/admin/v1/import", &old).await.expect(200);
        old["format"] = json!(2);
        assert_same_but_for_audit_entries(old, export(&muster).await, 1);
    }
}

#[tokio::test]
async fn the_bans_of_an_old_data_directory_move_to_redis_and_it_is_not_migrated() {
    for format in FORMATS {
        let (redis, launch) = (Redis::start("").await, old_data_directory(format));
        run(&launch, &["check-config"]).unwrap();
        let moved = export(&launch.clone().redis(&redis.url()).start().await).await;
        let embedded = launch.start().await;
        assert_eq!(moved, export(&embedded).await);
        assert!(embedded.stop().await.contains("migrated the data directory"));
    }
}

#[tokio::test]
async fn front_ends_that_start_together_migrate_together() {
    let redis = old_redis(2).await;
    let launches = [(); 3].map(|()| launch_for(2).redis(&redis.url()));
    for muster in join_all(launches.iter().map(Launch::start)).await {
        sample(2, "dump").assert_kept(&muster).await;
    }
}

#[tokio::test]
async fn a_migration_that_is_killed_again_and_again_resumes() {
    let redis = old_redis(2).await;
    let launch = launch_for(2).redis(&redis.url());
    let (control, mut watcher) = (redis.keys("*:control").remove(0), redis.connection().unwrap());
    let script = redis::Script::new(
        "local steps = redis.call('DBSIZE')
        for _, lease in ipairs(redis.call('KEYS', '*:lease')) do
          steps = steps + redis.call('HEXISTS', lease, 'format')
        end
        return { redis.call('HGET', KEYS[1], 'format'), redis.call('HEXISTS', KEYS[1], 'migrating'), steps }",
    );
    let mut progress =
        || -> (u32, bool, u32) { script.key(&control).invoke(&mut watcher).unwrap() };
    // Start front ends one after another, and kill each as soon as it has advanced the migration.
    let mut kills = 0;
    loop {
        let before = progress();
        if let (3, false, _) = before {
            break;
        }
        let (_process, started) =
            (Process::spawn(&mut launch.command()), std::time::Instant::now());
        while progress() == before {
            assert!(started.elapsed() < WAIT_TIMEOUT && kills < 200, "it makes no progress");
        }
        kills += 1;
    }
    assert!(kills > 1, "it was never interrupted");
    sample(2, "dump").assert_kept(&launch.start().await).await;
}

#[tokio::test]
async fn damaged_bans_stop_the_migration_before_it_changes_anything() {
    let redis = old_redis(2).await;
    let control = redis.keys("*:control").remove(0);
    let manifest: Value =
        serde_json::from_str(&redis.query::<String>(&["HGET", &control, "manifest"])).unwrap();
    let snapshot = manifest["sections"]["snapshot"]["hash"].as_str().unwrap();
    redis.run(&["DEL", &control.replace("control", &format!("blob:{snapshot}:0"))]);
    let before = contents(&redis);
    let error = run(&launch().redis(&redis.url()), &[]).unwrap_err();
    assert!(error.contains("damaged, so it has not been migrated"), "{error}");
    assert!(contents(&redis) == before);
}
