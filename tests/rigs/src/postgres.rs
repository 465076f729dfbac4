//! Starts and controls a real PostgreSQL server.

use std::net::SocketAddr;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{LOCALHOST, Process, free_ports, random_loopback_ip};

/// The user that PostgreSQL runs as if the tests run as root, which it refuses to be.
const NOBODY: u32 = 65_534;
pub const POSTGRES_PASSWORD: &str = "a-database-password-that-must-stay-secret";

pub struct Postgres {
    pub process: Process,
    pub address: SocketAddr,
    directory: TempDir,
}

impl Postgres {
    pub async fn start() -> Self {
        Self::start_with(random_loopback_ip(), &[]).await
    }

    /// Starts a server on 127.0.0.1 that takes only TLS connections, with this certificate and key.
    pub async fn start_with_tls(certificate: &str, key: &str) -> Self {
        let rules = "hostssl all all all scram-sha-256";
        let files = [
            ("server.crt", certificate),
            ("server.key", key),
            ("postgresql.auto.conf", "ssl = on"),
        ];
        Self::start_with(LOCALHOST, &[&files[..], &[("pg_hba.conf", rules)]].concat()).await
    }

    /// `files` are written into the new data directory.
    async fn start_with(ip: std::net::IpAddr, files: &[(&str, &str)]) -> Self {
        let ([address], directory) = (free_ports(ip), TempDir::new().unwrap());
        let give = |path: &Path| chown(path, is_root().then_some(NOBODY), None).unwrap();
        let write = |name: &str, text: &str| {
            let path = directory.path().join(name);
            std::fs::write(&path, text).unwrap();
            std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
            give(&path);
        };
        give(directory.path());
        write("password", POSTGRES_PASSWORD);
        let options =
            ["-D", "data", "-U", "muster", "--pwfile=password", "-E", "UTF8", "--no-locale", "-N"];
        let output = command("initdb", &directory).args(options).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        write("data/pg_hba.conf", "host all all all scram-sha-256");
        files.iter().for_each(|(name, text)| write(&format!("data/{name}"), text));
        Self { process: spawn(address, &directory).await, address, directory }
    }

    pub fn url(&self) -> String {
        self.url_at(self.address)
    }

    /// Returns the URL for reaching this server through another address, such as a [`crate::Link`]'s.
    pub fn url_at(&self, address: SocketAddr) -> String {
        format!("postgres://muster:{POSTGRES_PASSWORD}@{address}/postgres")
    }

    /// Runs SQL with `psql`, and returns the rows, one a line, with `|` between their columns.
    pub fn query(&self, sql: &str) -> String {
        let output = psql(&self.url()).args(["-c", sql]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim_end().into()
    }

    /// Stops the server as a crash would, without a checkpoint.
    pub async fn stop(&mut self) {
        self.process.signal("QUIT");
        self.process.wait().await;
    }

    pub async fn start_again(&mut self) {
        self.process = spawn(self.address, &self.directory).await;
    }
}

impl Drop for Postgres {
    /// SIGKILL would leave the server's other processes and its shared memory behind.
    fn drop(&mut self) {
        if !self.process.has_ended() {
            self.process.signal("QUIT");
            self.process.wait_blocking();
        }
    }
}

/// Returns a `psql` command for this URL, which stops at the first error and prints only the rows.
pub fn psql(url: &str) -> Command {
    let mut psql = Command::new(program("psql"));
    psql.args([url, "-qAtX", "-v", "ON_ERROR_STOP=1"]);
    psql
}

async fn spawn(address: SocketAddr, directory: &TempDir) -> Process {
    let (ip, port) = (address.ip().to_string(), address.port().to_string());
    let options = ["-D", "data", "-h", &ip, "-p", &port, "-k", "", "-c", "fsync=off"];
    let mut process = Process::spawn(command("postgres", directory).args(options));
    process.until_logged("ready to accept connections").await;
    process
}

fn command(name: &str, directory: &TempDir) -> Command {
    let mut command = Command::new(program(name));
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(directory);
    command
}

/// Debian keeps the server's programs off the `PATH`, in a folder for each version.
fn program(name: &str) -> PathBuf {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let paths = versions.map(|version| version.path().join("bin").join(name));
    paths.filter(|path| path.exists()).max().unwrap_or(name.into())
}

fn is_root() -> bool {
    std::fs::metadata("/proc/self").unwrap().uid() == 0
}
