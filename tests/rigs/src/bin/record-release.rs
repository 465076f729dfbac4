//! Records a release's stored data and its public names (routes, metrics and flags), for `tests/released`.
//!
//! ```text
//! record-release MUSTER NAMES_FOLDER [FORMAT FORMAT_FOLDER]
//! ```

#![allow(clippy::unwrap_used)]

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use muster_rigs::release::{self, Sample};
use muster_rigs::{Launch, Redis};

/// The Unix time at which the recorded Redis records expire. It is far in the future because Redis drops
/// expired keys when it loads a dump.
const YEAR_2100: &str = "4102444800";

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let arguments: Vec<_> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [binary, names, format @ ..] = &arguments[..] else {
        panic!("usage: record-release MUSTER NAMES_FOLDER [FORMAT FORMAT_FOLDER]");
    };
    let launch = || Launch::new(binary.canonicalize().unwrap());
    record_names(
        launch().settings("listen.legacy = ['red-faction', 'skullrush', 'quake3', 'luanti']"),
        names,
    )
    .await;
    if let [format, folder] = format {
        let format = format.to_str().unwrap().parse().unwrap();
        record_data_directory(launch().settings(&release::settings(format)), format, folder).await;
        record_redis(launch().settings(&release::settings(format)), format, folder).await;
    }
}

async fn record_names(launch: Launch, folder: &Path) {
    let muster = launch.start().await;
    let write = |name, lines: BTreeSet<String>| {
        let text: String = lines.into_iter().map(|line| line + "\n").collect();
        fs::write(folder.join(name), text).unwrap();
    };
    write("routes.txt", release::routes(&muster).await);
    write("metrics.txt", release::metric_names(&muster).await);
    write("commands.txt", release::commands(&launch));
}

async fn record_data_directory(launch: Launch, format: u32, folder: &Path) {
    let muster = launch.start().await;
    save(&Sample::make(&muster, format).await, &folder.join("store.json"));
    muster.stop().await;
    // Compress the database file, because most of it is empty pages.
    let mut gzip = Command::new("gzip");
    let packed = gzip.arg("-9nc").arg(launch.data_dir().join("store.redb")).output().unwrap();
    fs::write(folder.join("store.redb.gz"), packed.stdout).unwrap();
}

async fn record_redis(launch: Launch, format: u32, folder: &Path) {
    let redis = Redis::start("").await;
    let muster = launch.redis(&redis.url()).start().await;
    save(&Sample::make(&muster, format).await, &folder.join("dump.json"));
    muster.stop().await;
    for record in redis.keys("*:s:*") {
        redis.run(&["EXPIREAT", &record, YEAR_2100]);
    }
    redis.run(&["SAVE"]);
    fs::copy(redis.dump(), folder.join("dump.rdb")).unwrap();
}

fn save(sample: &Sample, path: &Path) {
    fs::write(path, serde_json::to_string_pretty(sample).unwrap() + "\n").unwrap();
}
