//! The `muster database` commands, which connect to the database that the settings name.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use crate::config::{DatabaseUrl, SettingsFlags};
use crate::database::{self, Database};
use crate::model::Secret;
use crate::protocols;

#[derive(clap::Subcommand)]
pub(super) enum DatabaseCommand {
    /// Create the tables, or bring them up to date; a front end also does this when it first connects
    Migrate,
    /// Copy everything into a new database, as a backup or to move between SQLite and PostgreSQL
    Copy {
        /// The new database, as postgres://… or sqlite:PATH
        // The URL is parsed in `run` and not by clap, which would print an invalid URL, including its password.
        #[arg(value_name = "URL", env = "MUSTER_COPY_TO", hide_env_values = true)]
        to: Secret,
    },
}

impl DatabaseCommand {
    pub(super) async fn run(self, flags: &SettingsFlags) -> Result<()> {
        let settings = flags.read(&protocols::sections())?;
        let from = Database::of(&settings, None)
            .context("the store is Redis, and database.url is not set")?;
        let Self::Copy { to } = self else {
            from.write(|_| Ok(())).await.with_context(|| format!("cannot use {}", from.url()))?;
            println!("{} is up to date.", from.url());
            return Ok(());
        };
        if let DatabaseUrl::Sqlite(path) = from.url() {
            ensure!(
                path.exists(),
                "there is no {}; give the tracker's --data-dir or --database",
                path.display()
            );
        }
        let to = Database::new(
            to.expose().parse().context("the new database")?,
            settings.database.ca,
            None,
        );
        ensure!(from.url() != to.url(), "{} cannot be copied into itself", from.url());
        let bar = ProgressBar::no_length()
            .with_style(ProgressStyle::with_template("{spinner} {human_pos} rows")?);
        bar.enable_steady_tick(Duration::from_millis(100));
        let progress = bar.clone();
        let result =
            database::copy(from.clone(), to.clone(), move |rows| progress.inc(rows as u64)).await;
        bar.finish_and_clear();
        result.map(|()| {
            println!("Copied {} rows from {} to {}.", bar.position(), from.url(), to.url())
        })
    }
}
