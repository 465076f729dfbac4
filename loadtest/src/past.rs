//! The `past` command, which fills a database with a made-up history of the simulated servers, for the demo and for
//! benchmarks. It writes the rows in the order in which a tracker would have.

use std::f64::consts::TAU;
use std::io::Write;
use std::process::Stdio;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressIterator;

use crate::fleet::Fleet;
use crate::table::bar;

const DAY: u64 = 86_400;
pub(crate) const INTERVAL: u64 = 300;
/// A tracker keeps the samples of this many days.
pub(crate) const RECENT_DAYS: u64 = 7;
const BLOCK_SIZE: u32 = 256;

#[derive(clap::Args)]
pub(crate) struct Past {
    /// A postgres:// or sqlite: URL, on which `muster database migrate` has been run, and which has no history
    #[arg(long)]
    pub database: String,
    #[arg(long, default_value = "loadtest")]
    pub game: String,
    #[arg(long, default_value_t = 500)]
    pub servers: u32,
    #[arg(long, default_value_t = 365, value_parser = clap::value_parser!(u64).range(8..=400))]
    pub days: u64,
}

/// Returns a server's players at a time, or `None` if it is down. Each server has its own size and its own evening,
/// weekends are busier, the game grows over the year, and some servers have an outage of hours on some days.
fn players(server: u32, at: u64, now: u64) -> Option<u64> {
    let draw = |salt: u64| fastrand::Rng::with_seed(u64::from(server) << 32 ^ salt).f64();
    if draw(at / (3 * 3600)) < 0.03 * draw(1).powi(2) {
        return None;
    }
    let evening = 1.0 + 0.55 * (TAU * (at as f64 / DAY as f64 - 0.7 - 0.25 * draw(2))).cos();
    let weekend = if (at / DAY + 3) % 7 >= 5 { 1.3 } else { 1.0 };
    let growth = 1.0 - 0.6 * (now - at) as f64 / (400 * DAY) as f64;
    Some(((3.0 + 9.0 * draw(3)) * evening * weekend * growth + 1.5 * draw(at / 1200)).min(16.0)
        as u64)
}

impl Past {
    pub(crate) fn run(&self) -> Result<()> {
        if let Some(path) = self.database.strip_prefix("sqlite:") {
            let file = rusqlite::Connection::open(path)?;
            return self.write(&mut |sql| Ok(file.execute_batch(sql)?), |bytes| {
                format!("x'{}'", hex::encode(bytes))
            });
        }
        let mut psql =
            muster_rigs::psql(&self.database).stdin(Stdio::piped()).spawn().context("psql")?;
        let mut input = psql.stdin.take().context("psql has no input")?;
        self.write(&mut |sql| Ok(writeln!(input, "{sql};")?), |bytes| {
            format!("'\\x{}'", hex::encode(bytes))
        })?;
        drop(input);
        ensure!(psql.wait()?.success(), "psql failed");
        Ok(())
    }

    /// `blob` writes bytes as the database's SQL has them.
    fn write(
        &self,
        run: &mut dyn FnMut(&str) -> Result<()>,
        blob: fn(&[u8]) -> String,
    ) -> Result<()> {
        let (fleet, game) = (Fleet::on_loopback(self.servers)?, self.game.replace('\'', "''"));
        let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH)?.as_secs() / INTERVAL
            * INTERVAL;
        let (today, first_day) = (now / DAY, now / DAY - self.days);
        let packed = |numbers: &[u64]| {
            let mut bytes = Vec::new();
            numbers.iter().for_each(|&number| _ = leb128::write::unsigned(&mut bytes, number));
            blob(&bytes)
        };
        run("BEGIN")?;
        let mut insert = |table: &str, rows: Vec<String>| {
            rows.chunks(500).try_for_each(|rows| {
                run(&format!("INSERT INTO {table} VALUES ({})", rows.join("), (")))
            })
        };

        for day in (first_day..today).progress_with(bar("days", self.days)) {
            let (mut rows, mut by_hour, mut up_seconds) = (Vec::new(), [0; 24], 0);
            for server in 0..self.servers {
                let hours = Vec::from_iter(
                    (0..24).map(|hour| players(server, day * DAY + hour * 3600, now)),
                );
                by_hour.iter_mut().zip(&hours).for_each(|(sum, own)| *sum += own.unwrap_or(0));
                let up = || hours.iter().flatten();
                let (sum, seconds) = (up().sum::<u64>() * 3600, up().count() * 3600);
                rows.extend(
                    up().max()
                        .map(|peak| format!("{sum}, {server}, {day}, {DAY}, {seconds}, {peak}")),
                );
                up_seconds += seconds;
            }
            insert("history_server_days", rows)?;
            let (sum, peak) =
                (by_hour.iter().sum::<u64>() * 3600, by_hour.iter().max().unwrap_or(&0));
            insert(
                "history_game_days",
                vec![format!("'{game}', {day}, {DAY}, {up_seconds}, {sum}, {peak}")],
            )?;
        }

        let (mut scores, samples) = (vec![0; self.servers as usize], RECENT_DAYS * DAY / INTERVAL);
        for number in (1..=samples).progress_with(bar("samples", samples)) {
            let at = now - (samples + 1 - number) * INTERVAL;
            let all = Vec::from_iter((0..self.servers).map(|server| players(server, at, now)));
            scores
                .iter_mut()
                .zip(&all)
                .for_each(|(score, own)| *score += own.unwrap_or(0) * INTERVAL);
            let counts = |block: &[Option<u64>]| {
                Vec::from_iter(block.iter().flat_map(|it| [it.map_or(0, |it| it + 1), 0]))
            };
            let blocks = all.chunks(BLOCK_SIZE as usize).enumerate();
            insert(
                "history_counts",
                blocks
                    .map(|(block, it)| format!("{block}, {number}, {}", packed(&counts(it))))
                    .collect(),
            )?;
            let (servers, sum) = (all.iter().flatten().count(), all.iter().flatten().sum::<u64>());
            insert(
                "history_samples",
                vec![format!("'{game}', {number}, {at}, {INTERVAL}, {servers}, {sum}")],
            )?;
        }

        let blocks = scores.chunks(BLOCK_SIZE as usize).enumerate();
        insert(
            "history_blocks",
            blocks.map(|(block, it)| format!("{block}, '{game}', {}", packed(it))).collect(),
        )?;
        let record = |server| {
            let (address, first_seen) =
                (format!("'{}:7777'", fleet.address(server)), first_day * DAY);
            format!(
                "{server}, '{game}', {address}, {address}, '', NULL, NULL, 0, {first_seen}, NULL, 0, {first_day}, 0, 0"
            )
        };
        insert("history_servers", (0..self.servers).map(record).collect())?;
        let (today_seconds, last) = (now % DAY, now - INTERVAL);
        let (summed, recent, total) =
            (samples - today_seconds / INTERVAL, RECENT_DAYS * DAY, self.days * DAY);
        let progress = format!(
            "'{game}', {samples}, {last}, 60, {summed}, {today}, {today_seconds}, {recent}, {total}"
        );
        insert("history_games", vec![progress])?;
        run("COMMIT")
    }
}
