//! The simulated servers' HTTP requests. Native servers use HTTP to register. Luanti and SkullRush servers
//! also use it for their heartbeats.

use std::convert::Infallible;
use std::future::pending;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use muster_rigs::LOCALHOST;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use super::balancer::{Balancer, request};
use super::pings::UdpServers;
use super::population::{Population, Protocol};

const AT_ONCE: usize = 64;
pub(super) const NATIVE_PORT: u16 = 7777;
pub(super) const LUANTI_PORT: u16 = 30_000;
pub(super) const SKULLRUSH_PORT: u16 = 6666;

/// The ticket and join code that a native server received when it registered.
#[derive(PartialEq)]
pub(super) struct Credentials {
    pub ticket: Vec<u8>,
    join_code: String,
}

#[derive(Clone, Copy)]
pub(super) struct HttpServers<'a> {
    pub population: Population,
    pub balancer: &'a Balancer,
}

impl HttpServers<'_> {
    /// Registers the native servers. Each one starts to ping as soon as it has registered, so that on a slow
    /// machine the first ones do not expire before the last have registered.
    pub(super) async fn register_native(self, pings: &UdpServers) -> Result<Vec<Credentials>> {
        let register = async |server| {
            let fields = json!({
                "name": format!("Café {server}"), "description": description(server), "joinable": true,
                "identity": format!("the-identity-of-server-{server}"),
            });
            self.write_native(server, "PUT", "", &fields.to_string()).await
        };
        stream::iter(self.population.servers(Protocol::Native))
            .map(register)
            .buffered(AT_ONCE)
            .inspect_ok(|credentials| pings.state().tickets.push(credentials.ticket.clone()))
            .try_collect()
            .await
    }

    /// Registers the Luanti and SkullRush servers.
    pub(super) async fn register_others(self) -> Result<()> {
        for_each(self.population.servers(Protocol::Luanti), async |server| {
            let fields = json!({"action": "start", "name": "Dig", "mods": [description(server)]});
            self.expect_success(&self.announcement(server, fields)).await.map(drop)
        })
        .await?;
        for_each(self.population.servers(Protocol::Skullrush), async |server| {
            self.expect_success(&self.skullrush(server, "new/Skulls/0")).await.map(drop)
        })
        .await
    }

    /// Sends the Luanti servers' heartbeats forever.
    pub(super) async fn keep_announcing(self) -> Result<Infallible> {
        self.at_intervals(Protocol::Luanti, async |server, round| {
            let fields = json!({"action": "update", "name": "Dig", "clients": round % 8});
            self.balancer.ask(&self.announcement(server, fields)).await;
            Ok(())
        })
        .await
    }

    /// Sends the SkullRush servers' pulses (heartbeats) forever. Each pulse replaces the server's key, and
    /// like the real game, a server switches to the new key whatever the reply. Fails if the tracker refuses
    /// a key that it accepted in the previous pulse, unless `may_lose_a_second` says that the store may lose
    /// recent writes.
    pub(super) async fn keep_pulsing(self, may_lose_a_second: bool) -> Result<Infallible> {
        let servers = self.population.servers(Protocol::Skullrush);
        // The lock keeps each server's pulses in order when a fault delays one until the next is due.
        let was_accepted: Vec<_> = servers.clone().map(|_| Mutex::new(true)).collect();
        self.at_intervals(Protocol::Skullrush, async |server, round| {
            let pulse = self.skullrush(server, &format!("pulse/{round}/{}", round + 1));
            let mut was_accepted = was_accepted[(server - servers.start) as usize].lock().await;
            let must_work = *was_accepted && !may_lose_a_second;
            let (status, _) = self.balancer.ask(&pulse).await;
            *was_accepted = status == 200;
            ensure!(status != 403 || !must_work, "the key of SkullRush server {server} was lost");
            Ok(())
        })
        .await
    }

    /// Checks that no server has lost data. Each running native server's key must still return its original
    /// ticket and join code, and a look-up of that code must return its description. The Luanti servers must
    /// still have their mods and the SkullRush servers their names, which they sent only when they
    /// registered.
    pub(super) async fn check(self, credentials: &[Credentials], stopped: u32) -> Result<()> {
        for_each(self.population.running(Protocol::Native, stopped), async |server| {
            let now = self.write_native(server, "POST", "/heartbeat", "").await?;
            ensure!(
                now == credentials[server as usize],
                "server {server} has another ticket or join code"
            );
            let found = self.read(&format!("/v1/games/arena/lookup/{}", now.join_code)).await?;
            ensure!(
                found["server"]["description"] == description(server),
                "server {server} has lost its description"
            );
            Ok(())
        })
        .await?;
        let (luanti, skullrush) = (self.read("/list").await?, self.read("/jsoned").await?);
        let all = |list: &Value, is_kept: fn(&Value) -> bool| {
            list.as_array().is_some_and(|it| it.iter().all(is_kept))
        };
        ensure!(
            all(&luanti["list"], |it| it["mods"][0].is_string()),
            "a Luanti server has lost its mods"
        );
        ensure!(
            all(&skullrush, |it| it["Name"] == "Skulls"),
            "a SkullRush server has lost its name"
        );
        Ok(())
    }

    /// Calls `send(server, round)` for each of the protocol's servers once per heartbeat interval. The calls
    /// are spread evenly over the interval.
    async fn at_intervals(
        self,
        protocol: Protocol,
        send: impl AsyncFn(u32, u32) -> Result<()>,
    ) -> Result<Infallible> {
        let (servers, interval) =
            (self.population.servers(protocol), self.population.interval(protocol));
        let (started, count) = (Instant::now(), servers.len() as u32);
        for_each(0..u32::MAX, async |turn| {
            sleep_until(started + interval * turn / count).await;
            send(servers.start + turn % count, turn / count).await
        })
        .await?;
        pending().await
    }

    async fn write_native(
        self,
        server: u32,
        method: &str,
        suffix: &str,
        body: &str,
    ) -> Result<Credentials> {
        let path = format!("/v1/games/arena/servers/{NATIVE_PORT}{suffix}");
        let key = format!("Authorization: Bearer the-key-of-server-{server}\r\n");
        let write = request(self.population.fleet.address(server), method, &path, &key, body);
        let reply: Value = serde_json::from_slice(&self.expect_success(&write).await?)?;
        let text =
            |member| reply[member].as_str().with_context(|| format!("a reply has no {member}"));
        Ok(Credentials {
            ticket: hex::decode(text("ping")?)?,
            join_code: text("join_code")?.into(),
        })
    }

    fn announcement(self, server: u32, mut fields: Value) -> Vec<u8> {
        fields["port"] = LUANTI_PORT.into();
        let form = format!(
            "--cut\r\nContent-Disposition: form-data; name=\"json\"\r\n\r\n{fields}\r\n--cut--\r\n"
        );
        let content_type = "Content-Type: multipart/form-data; boundary=cut\r\n";
        request(self.population.fleet.address(server), "POST", "/announce", content_type, &form)
    }

    fn skullrush(self, server: u32, route: &str) -> Vec<u8> {
        request(self.population.fleet.address(server), "POST", &format!("//s/{route}"), "", "")
    }

    async fn read(self, path: &str) -> Result<Value> {
        Ok(serde_json::from_slice(
            &self.expect_success(&request(LOCALHOST, "GET", path, "", "")).await?,
        )?)
    }

    async fn expect_success(self, request: &[u8]) -> Result<Vec<u8>> {
        let (status, body) = self.balancer.ask_with_retries(request).await?;
        ensure!(status < 300, "status {status}: {}", String::from_utf8_lossy(&body));
        Ok(body)
    }
}

fn description(server: u32) -> String {
    format!("Привет {server}")
}

async fn for_each(numbers: Range<u32>, work: impl AsyncFn(u32) -> Result<()>) -> Result<()> {
    stream::iter(numbers).map(Ok).try_for_each_concurrent(AT_ONCE, |number| work(number)).await
}
