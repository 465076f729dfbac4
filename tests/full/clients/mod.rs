//! Tests the Rust client, through the `muster` command, and the C# client on Mono and on .NET. `announcing`
//! and `reading` run the same cases on all three, and `csharp` has those that only C# needs. `punching.rs`
//! tests hosting and joining through routers.

/// Generates a test for each listed [`Client`] from each `async fn name(client: Client)`.
macro_rules! on_clients {
    ($clients:tt $($name:ident),* $(,)?) => { $(on_clients!(@one $name $clients);)* };
    (@one $name:ident [$($test:ident: $client:ident),*]) => {
        mod $name {$(
            #[tokio::test]
            async fn $test() {
                super::$name($crate::clients::Client::$client).await;
            }
        )*}
    };
}

mod announcing;
mod csharp;
mod reading;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use muster_rigs::{Muster, Process, eventually};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::namespace::shell;
use crate::support::*;

/// The paths of the scripts that run `Game.cs`. The first use of each compiles the game.
pub(crate) static MONO_GAME: LazyLock<PathBuf> = LazyLock::new(|| build_game("mono"));
pub(crate) static DOTNET_GAME: LazyLock<PathBuf> = LazyLock::new(|| build_game("dotnet"));

fn build_game(runtime: &str) -> PathBuf {
    let script = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{runtime}-game"));
    shell(&format!(
        "'{}/tests/full/build-csharp' {runtime} '{}'",
        root().display(),
        script.display()
    ));
    script
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Client {
    Rust,
    Mono,
    Dotnet,
}

/// A running game server that one of the clients keeps listed in the game `game`.
struct Announcer {
    client: Client,
    process: Process,
    _directory: TempDir,
}

impl Client {
    /// Returns the program and its first arguments. `urls` are separated by commas.
    fn words(self, urls: &str, command: &str) -> Vec<String> {
        let words = match self {
            Self::Rust => [env!("CARGO_BIN_EXE_muster"), command, "game", "--url", urls].to_vec(),
            Self::Mono => [MONO_GAME.to_str().unwrap(), urls, command].to_vec(),
            Self::Dotnet => [DOTNET_GAME.to_str().unwrap(), urls, command].to_vec(),
        };
        words.into_iter().map(Into::into).collect()
    }

    fn start(self, urls: &str, command: &str, arguments: &[&str]) -> Process {
        let words = self.words(urls, command);
        Process::spawn(Command::new(&words[0]).args(&words[1..]).args(arguments))
    }

    async fn output(self, urls: &str, command: &str, arguments: &[&str]) -> String {
        let mut process = self.start(urls, command, arguments);
        process.wait().await;
        process.log()
    }

    fn announce(self, urls: &str, port: u16) -> Announcer {
        self.announce_under(&["env"], urls, port, &[])
    }

    /// Starts a server with [`IDENTITY`], through the command `wrapper`. The Rust client also gets [`KEY`], as
    /// if its whole folder had been copied, and `rust_flags`.
    fn announce_under(
        self,
        wrapper: &[&str],
        urls: &str,
        port: u16,
        rust_flags: &[&str],
    ) -> Announcer {
        let (directory, port) = (TempDir::new().unwrap(), port.to_string());
        let mut command = Command::new(wrapper[0]);
        command.args(&wrapper[1..]).current_dir(&directory);
        if self == Self::Rust {
            std::fs::write(directory.path().join("key"), KEY).unwrap();
            std::fs::write(directory.path().join(format!("key.{port}.identity")), IDENTITY)
                .unwrap();
            command.args(self.words(urls, "announce")).args(["--port", &port, "--key-file", "key"]);
            command.args(rust_flags);
        } else {
            command.args(self.words(urls, "identify")).args([&port, IDENTITY]);
        }
        Announcer { client: self, process: Process::spawn(&mut command), _directory: directory }
    }
}

impl Announcer {
    fn set(&mut self, field: &str, value: impl Into<Value>) {
        let line = match (self.client, value.into()) {
            (Client::Rust, value) => json!({ field: value }).to_string(),
            (_, Value::String(text)) => format!("{field} {text}"),
            (_, value) => format!("{field} {value}"),
        };
        writeln!(self.process.stdin(), "{line}").unwrap();
    }

    async fn quit(mut self) {
        match self.client {
            Client::Rust => self.process.signal("TERM"),
            _ => writeln!(self.process.stdin(), "quit").unwrap(),
        }
        assert!(self.process.wait().await.success());
    }
}

async fn until_listed(muster: &Muster, field: &str, value: impl Into<Value>) {
    let value = value.into();
    let is_listed = async || muster.list("game").await["servers"][0][field] == value;
    eventually(&format!("{field} is {value}"), is_listed).await;
}

async fn successes(muster: &Muster, operation: &str) -> f64 {
    muster.metric(&format!("muster_requests_total{{op=\"{operation}\",outcome=\"ok\"")).await
}

/// Waits until the tracker has accepted this many more pings.
async fn until_pinged(muster: &Muster, pings: u8) {
    let target = successes(muster, "ping").await + f64::from(pings);
    eventually("it has pinged", async || successes(muster, "ping").await >= target).await;
}

async fn registrations(muster: &Muster) -> f64 {
    muster.metric("muster_servers_registered_total").await
}

/// Returns a wrapper command under which the name `localhost` has both an IPv4 and an IPv6 address.
fn with_dual_stack_localhost(muster: &Muster) -> [String; 6] {
    let hosts = muster.launch.directory().join("hosts");
    std::fs::write(&hosts, "127.0.0.1 localhost\n::1 localhost\n").unwrap();
    let script = format!("mount --bind '{}' /etc/hosts; exec \"$@\"", hosts.display());
    ["unshare", "--mount", "sh", "-ec", &script, "sh"].map(Into::into)
}
