//! Starts and controls a real Redis process.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use redis::{FromRedisValue, RedisResult, Value};
use tempfile::TempDir;

use crate::{Process, eventually, free_ports, random_loopback_ip};

pub struct Redis {
    pub process: Process,
    pub address: SocketAddr,
    /// The address of the TLS listener, if the settings turn it on.
    pub tls: SocketAddr,
    directory: TempDir,
    program: &'static str,
}

impl Redis {
    /// Starts Redis on a random loopback address. `settings` are extra lines for `redis.conf`.
    pub async fn start(settings: &str) -> Self {
        Self::start_on(random_loopback_ip(), settings).await
    }

    /// Starts Redis on `ip`. In `settings`, `{tls}` and `{bus}` are replaced with free ports.
    pub async fn start_on(ip: IpAddr, settings: &str) -> Self {
        Self::start_as("redis-server", ip, settings).await
    }

    pub async fn start_as(program: &'static str, ip: IpAddr, settings: &str) -> Self {
        let ([address, tls, bus], directory) = (free_ports(ip), TempDir::new().unwrap());
        let port = address.port();
        let settings = settings
            .replace("{tls}", &tls.port().to_string())
            .replace("{bus}", &bus.port().to_string());
        let common = format!(
            "bind {ip}\nbind-source-addr {ip}\nport {port}\nprotected-mode no\nsave \"\"\n"
        );
        std::fs::write(
            directory.path().join("redis.conf"),
            common + "repl-diskless-sync-delay 0\n" + &settings,
        )
        .unwrap();
        let redis =
            Self { process: Self::spawn(program, &directory), address, tls, directory, program };
        redis.until_up().await;
        redis
    }

    fn spawn(program: &str, directory: &TempDir) -> Process {
        let is_sentinel = std::fs::read_to_string(directory.path().join("redis.conf"))
            .unwrap()
            .contains("sentinel monitor");
        let mut command = Command::new(program);
        Process::spawn(
            command
                .arg("redis.conf")
                .args(is_sentinel.then_some("--sentinel"))
                .current_dir(directory),
        )
    }

    async fn until_up(&self) {
        let answers = |result: RedisResult<Value>| {
            result.map_or_else(|error| error.code() == Some("NOAUTH"), |_| true)
        };
        eventually("Redis answers", async || answers(self.try_query(&["PING"]))).await;
    }

    /// Kills Redis and starts it again. It keeps only the data that it had saved to disk.
    pub async fn restart(&mut self) {
        self.process.kill();
        self.process = Self::spawn(self.program, &self.directory);
        self.until_up().await;
    }

    /// Returns the path of the snapshot file, which `SAVE` writes and a restart loads.
    pub fn dump(&self) -> PathBuf {
        self.directory.path().join("dump.rdb")
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address)
    }

    pub fn connection(&self) -> RedisResult<redis::Connection> {
        let connection =
            redis::Client::open(self.url())?.get_connection_with_timeout(Duration::from_secs(5))?;
        connection.set_read_timeout(Some(crate::WAIT_TIMEOUT))?;
        Ok(connection)
    }

    pub fn try_query<T: FromRedisValue>(&self, words: &[&str]) -> RedisResult<T> {
        redis::cmd(words[0]).arg(&words[1..]).query(&mut self.connection()?)
    }

    #[track_caller]
    pub fn query<T: FromRedisValue>(&self, words: &[&str]) -> T {
        self.try_query(words).unwrap()
    }

    #[track_caller]
    pub fn run(&self, words: &[&str]) {
        self.query::<Value>(words);
    }

    /// Returns a field of `INFO`, or an empty string if the field is missing or Redis does not answer.
    pub fn info(&self, field: &str) -> String {
        self.try_query::<redis::InfoDict>(&["INFO"])
            .ok()
            .and_then(|info| info.get(field))
            .unwrap_or_default()
    }

    pub fn keys(&self, pattern: &str) -> Vec<String> {
        self.query(&["KEYS", pattern])
    }

    /// Returns the expiry time of each key that matches, in milliseconds since 1970.
    pub fn deadlines(&self, pattern: &str) -> Vec<i64> {
        let connection = &mut self.connection().unwrap();
        let deadline = |key| redis::cmd("PEXPIRETIME").arg(key).query(connection).unwrap();
        self.keys(pattern).into_iter().map(deadline).collect()
    }

    /// Simulates that Redis has just been frozen for `length`, without waiting. It shortens the records' TTLs
    /// by that much, and moves the leases' renewal times back.
    pub fn simulate_outage(&self, length: Duration) {
        let script = "
            for _, key in ipairs(redis.call('KEYS', '*:s:*')) do
              redis.call('PEXPIRE', key, redis.call('PTTL', key) - ARGV[1])
            end
            for _, key in ipairs(redis.call('KEYS', '*:lease')) do
              redis.call('HINCRBY', key, 'renewed', -ARGV[1])
            end";
        self.run(&["EVAL", script, "0", &length.as_millis().to_string()]);
    }

    /// Simulates the passing of time for the keys that match, by subtracting `elapsed` from their TTLs.
    pub fn age(&self, pattern: &str, elapsed: Duration) {
        let connection = &mut self.connection().unwrap();
        for key in self.keys(pattern) {
            let left: i64 = redis::cmd("PTTL").arg(&key).query(connection).unwrap();
            redis::cmd("PEXPIRE")
                .arg(&key)
                .arg(left - elapsed.as_millis() as i64)
                .exec(connection)
                .unwrap();
        }
    }
}
