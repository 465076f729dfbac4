//! Starts a front end as a child process, and talks to it.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

use crate::{Caller, LOCALHOST, Process, Via, eventually};

pub const ADMIN_TOKEN: &str = "the-admin-token-of-the-tests";

/// The binary, settings and environment with which to start a front end. Clones share one working directory,
/// so starting a clone is like a restart.
#[derive(Clone)]
pub struct Launch {
    binary: PathBuf,
    directory: Arc<TempDir>,
    settings: String,
    environment: Vec<(String, String)>,
    wrapper: Vec<String>,
}

impl Launch {
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        let launch = Self {
            binary: binary.into(),
            directory: TempDir::new().unwrap().into(),
            settings: String::new(),
            environment: Vec::new(),
            wrapper: Vec::new(),
        };
        launch
            .listen_on("127.0.0.1:0")
            .env("MUSTER_ADMIN", "127.0.0.1:0")
            .env("MUSTER_ADMIN_TOKEN", ADMIN_TOKEN)
    }

    /// Sets the text of the settings file. An override is appended that exempts 127.0.0.1 from the rate
    /// limits, because tests poll from that address.
    pub fn settings(self, toml: &str) -> Self {
        Self { settings: toml.into(), ..self }
    }

    /// Uses another build of Muster, with the same directory.
    pub fn binary(self, binary: impl Into<PathBuf>) -> Self {
        Self { binary: binary.into(), ..self }
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.environment.push((name.into(), value.to_string()));
        self
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.environment.iter().rfind(|(other, _)| other == name).map(|(_, value)| value.as_str())
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.environment.retain(|(other, _)| other != name);
        self
    }

    /// Makes every public listener bind `address`.
    pub fn listen_on(self, address: &str) -> Self {
        self.env("MUSTER_UDP", address).env("MUSTER_HTTP", address).env("MUSTER_HTTPS", address)
    }

    pub fn redis(self, url: &str) -> Self {
        self.env("MUSTER_REDIS", url)
    }

    /// Runs Muster through a wrapper command that then execs it, such as `taskset`.
    pub fn under(self, wrapper: &[&str]) -> Self {
        Self { wrapper: wrapper.iter().map(ToString::to_string).collect(), ..self }
    }

    /// Shifts the front end's wall clock by `offset`, such as `-30d`, with libfaketime. If this was called
    /// before the start, a later call also changes the running process's clock. The monotonic clock is not
    /// affected.
    pub fn date_off_by(self, offset: &str) -> Self {
        let file = tempfile::NamedTempFile::new_in(self.directory()).unwrap();
        std::fs::write(&file, offset).unwrap();
        let path = self.directory().join("date-offset");
        file.persist(&path).unwrap();
        self.env("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1")
            .env("FAKETIME_TIMESTAMP_FILE", path.display())
            .env("FAKETIME_NO_CACHE", 1)
            .env("FAKETIME_DONT_FAKE_MONOTONIC", 1)
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.directory().join("muster-data")
    }

    pub fn write_settings(&self) {
        let watcher = "[[limits.overrides]]\nnetwork = \"127.0.0.1\"\nrate_limited = false\n";
        // Write a temporary file and rename it, because another front end may be reading the settings.
        let file = tempfile::NamedTempFile::new_in(self.directory()).unwrap();
        std::fs::write(&file, format!("{}\n{watcher}", self.settings)).unwrap();
        file.persist(self.directory().join("muster.toml")).unwrap();
    }

    /// Writes the settings file, and returns a `muster` command that uses it and has no arguments yet.
    pub fn command(&self) -> Command {
        self.write_settings();
        let mut words = self.wrapper.iter().map(Path::new).chain([self.binary.as_path()]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(self.directory()).env("MUSTER_CONFIG", "muster.toml");
        command.env_remove("RUST_LOG").envs(self.environment.clone());
        command
    }

    /// Starts the front end, and waits until it is ready.
    pub async fn start(&self) -> Muster {
        let muster = self.start_unready().await;
        eventually("Muster is ready", async || muster.admin().get("/readyz").await.status == 200)
            .await;
        muster
    }

    pub async fn start_unready(&self) -> Muster {
        let mut process = Process::spawn(&mut self.command());
        process.until_logged("protocol=admin address=").await;
        let log = process.log();
        let address = |protocol: &str| {
            let marker = format!("protocol={protocol} address=");
            let mut address: SocketAddr =
                log.lines().find_map(|line| line.split_once(&marker)).unwrap().1.parse().unwrap();
            if address.ip().is_unspecified() {
                address.set_ip(LOCALHOST);
            }
            address
        };
        let [udp, http, https, admin] = ["udp", "http", "https", "admin"].map(address);
        Muster { process, udp, http, https, admin, launch: self.clone() }
    }
}

/// A running front end, and the addresses that it listens on.
pub struct Muster {
    pub process: Process,
    pub udp: SocketAddr,
    pub http: SocketAddr,
    pub https: SocketAddr,
    pub admin: SocketAddr,
    pub launch: Launch,
}

impl Muster {
    pub fn certificate(&self) -> PathBuf {
        self.launch.data_dir().join("cert.pem")
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.http)
    }

    pub fn caller(&self, source: IpAddr, via: Via) -> Caller {
        match via {
            Via::Http => Caller::plain(source, self.http),
            _ => Caller::secure(source, self.https, via, &self.certificate()),
        }
    }

    pub fn from(&self, source: IpAddr) -> Caller {
        self.caller(source, Via::Http)
    }

    pub fn admin(&self) -> Caller {
        Caller::plain(LOCALHOST, self.admin).key(ADMIN_TOKEN)
    }

    /// Returns the list of a game's servers, up to 10,000 of them.
    pub async fn list(&self, game: &str) -> Value {
        self.from(LOCALHOST).get(&format!("/v1/games/{game}/servers?limit=10000")).await.expect(200)
    }

    /// Returns the `ip:port` of each server in [`Self::list`].
    pub async fn listed(&self, game: &str) -> Vec<String> {
        let address = |server: &Value| {
            SocketAddr::new(
                server["ip"].as_str().unwrap().parse().unwrap(),
                server["port"].as_u64().unwrap() as u16,
            )
        };
        self.list(game).await["servers"]
            .as_array()
            .unwrap()
            .iter()
            .map(|server| address(server).to_string())
            .collect()
    }

    /// Returns the value of the metric series called `series`. If `series` contains `{`, returns the sum of
    /// all the series that begin with it.
    pub async fn metric(&self, series: &str) -> f64 {
        let text = self.admin().get("/metrics").await.text();
        let is_wanted =
            |name: &str| name == series || (series.contains('{') && name.starts_with(series));
        let samples = text
            .lines()
            .filter_map(|line| line.rsplit_once(' '))
            .filter(|(name, _)| is_wanted(name));
        samples.map(|(_, value)| value.parse::<f64>().unwrap()).sum()
    }

    /// Stops the front end with SIGTERM, asserts that it exits successfully, and returns its log.
    pub async fn stop(mut self) -> String {
        self.process.signal("TERM");
        assert!(self.process.wait().await.success());
        self.process.log()
    }

    /// Returns a `Launch` that starts this front end again on the same public ports.
    pub fn successor(&self) -> Launch {
        let launch = self.launch.clone().env("MUSTER_UDP", self.udp).env("MUSTER_HTTP", self.http);
        launch.env("MUSTER_HTTPS", self.https)
    }
}
