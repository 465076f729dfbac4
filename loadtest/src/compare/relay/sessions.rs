//! Opens sessions on a `muster relay` as games do, through a front end.

use std::net::{SocketAddr, UdpSocket};

use anyhow::{Context, Result, ensure};
use muster_rigs::{Events, LOCALHOST, Launch, Muster, Relay};
use serde_json::{Value, json};

use crate::compare::bench::{Bench, GAME};
use crate::fleet::KEY;
use crate::http1::{self, Connection};

/// A relay, a front end that offers it, and one host whom every player joins.
pub(in crate::compare) struct SessionOpener {
    pub relay: Relay,
    pub front_end: Muster,
    /// This is opened for the first session, because the front end closes a connection that sends nothing.
    players: Option<Connection>,
    request: Vec<u8>,
    joins: Events,
}

impl SessionOpener {
    /// `idle` is the value of `limits.relay_idle`.
    pub(super) async fn start(bench: &Bench, idle: &str) -> Result<Self> {
        Self::start_with(bench, idle, |settings| bench.launch(settings)).await
    }

    /// `launch` prepares the front end, and is given the settings that offer the relay.
    pub(in crate::compare) async fn start_with(
        bench: &Bench,
        idle: &str,
        launch: impl FnOnce(&str) -> Launch,
    ) -> Result<Self> {
        let relay = Relay::start(&bench.launch(""), LOCALHOST, &["--ports", "20000-31999"]).await;
        let settings = format!(
            "games.{GAME}.relay = true\ngames.{GAME}.ttl = '1h'\n[limits]\nrelay_idle = '{idle}'\n\
             relay_sessions_per_server = 100000\njoins_per_server = {{ per_second = 100000, burst = 100000 }}{}",
            relay.entry()
        );
        let front_end = launch(&settings).start().await;
        relay.until_offered_by(&front_end).await;

        let (host, listing) = (
            front_end.from(LOCALHOST).key(KEY).header("x-forwarded-for", "127.0.0.1"),
            format!("/v1/games/{GAME}/servers/7777"),
        );
        host.send("PUT", &listing, json!({"joinable": true})).await.expect(201);
        let joins = host.events(&format!("{listing}/joins")).await;
        let body = json!({"server": "127.0.0.1:7777", "relay": true}).to_string();
        let request = http1::request(
            "POST",
            &format!("/v1/games/{GAME}/joins"),
            "X-Forwarded-For: 127.0.0.1\r\n",
            &body,
        );
        Ok(Self { players: None, relay, front_end, request, joins })
    }

    /// Opens a session, shows each side's pass from its socket, and returns the session's port.
    pub(in crate::compare) async fn open(
        &mut self,
        player: &UdpSocket,
        host: &UdpSocket,
    ) -> Result<SocketAddr> {
        let players = match &mut self.players {
            Some(players) => players,
            none => none.insert(Connection::open(self.front_end.http).await?),
        };
        let offer = players.exchange(&self.request, 201).await;
        let offer: Value = serde_json::from_slice(
            offer.with_context(|| self.front_end.process.log() + &self.relay.process.log())?,
        )?;
        let (_, event) = self.joins.next().await.context("the host's stream has ended")?;
        let port = (LOCALHOST, serde_json::from_value(offer["relay"]["port"].clone())?).into();
        for (socket, message) in [(player, &offer), (host, &event)] {
            socket.send_to(
                &hex::decode(message["relay"]["pass"].as_str().context("no pass")?)?,
                port,
            )?;
            ensure!(socket.recv_from(&mut [0; 8])? == (5, port), "the relay did not accept a pass");
        }
        Ok(port)
    }

    pub(super) async fn gauge(&self, name: &str) -> f64 {
        self.relay.gauge(&self.front_end, name).await
    }
}
