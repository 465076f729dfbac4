//! Asks the tracker, over HTTP, for the ways in which a player may reach a host.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use http::Method;
use serde::Deserialize;
use serde_json::json;

use crate::client::datagrams::{self, RelayPort};
use crate::client::message::ApiRequest;
use crate::client::types::JsonAddress;
use crate::client::{Answer, Client, Error, Server, game_path};

/// How long a join request waits for each URL. It is short, to leave time for another URL, or for a retry that
/// may reach another front end.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);

/// The tracker's reply to a join request.
#[derive(Deserialize)]
struct JoinReply {
    server: Server,
    #[serde(with = "hex")]
    ticket: Vec<u8>,
    addresses: Vec<JsonAddress>,
    relay: Option<RelayPort>,
}

/// The ways to reach a host. At least one of them is present.
pub(super) struct JoinOffer {
    pub server: Server,
    pub direct: Option<DirectWay>,
    pub relay: Option<RelayPort>,
}

/// The host's addresses, and the ticket that the player sends to `tracker` to have the host notified.
pub(super) struct DirectWay {
    pub ticket: Vec<u8>,
    pub tracker: SocketAddr,
    pub addresses: Vec<SocketAddr>,
}

pub(super) struct JoinRequest<'a> {
    pub client: &'a Client,
    pub game: &'a str,
    pub server: &'a str,
    /// The address of the game's socket.
    pub own: SocketAddr,
}

impl JoinRequest<'_> {
    /// Asks for the direct way. If the tracker refuses that, the player and the host may have no IP version in
    /// common, so this asks for a relay at once.
    pub(super) async fn first_offer(&self) -> Result<JoinOffer, Error> {
        let Answer { body: JoinReply { server, ticket, addresses, relay }, head, url } =
            match self.send(false).await {
                Err(refusal) if refusal.code() == Some("not_joinable") => self
                    .send(true)
                    .await
                    .map_err(|error| if error.is_temporary() { error } else { refusal })?,
                answer => answer?,
            };
        if addresses.is_empty() && relay.is_some() {
            return Ok(JoinOffer { server, direct: None, relay });
        }
        let address = self.client.ping_address(url.ping_address(&head.headers));
        let address =
            address.ok_or_else(|| Error::Invalid("the tracker names no UDP port".into()))?;
        let tracker = datagrams::resolve(&address, server.ip).await;
        let tracker =
            tracker.ok_or_else(|| url.unreachable(format!("cannot find {address}").into()))?;
        let direct = DirectWay {
            ticket,
            tracker: datagrams::to_socket_family(self.own, tracker),
            addresses: addresses
                .iter()
                .map(|it| datagrams::to_socket_family(self.own, it.into()))
                .collect(),
        };
        Ok(JoinOffer { server, direct: Some(direct), relay })
    }

    pub(super) async fn relay(&self) -> Result<RelayPort, Error> {
        self.send(true).await?.body.relay.ok_or_else(|| Error::BadReply("it names no relay".into()))
    }

    /// Sends the request from the IP of the game's socket. A dual-stack socket tries IPv6, and then IPv4.
    async fn send(&self, wants_relay: bool) -> Result<Answer<JoinReply>, Error> {
        let mut body = json!({ "server": self.server, "lan": datagrams::lan_address(self.own) });
        if wants_relay {
            body["relay"] = true.into();
        }
        let request = ApiRequest::new(Method::POST, game_path(self.game, "joins")).json(&body);
        let ask_from = async |ip: IpAddr, timeout| {
            Client { timeout, ..self.client.bound_to(ip) }.ask(&request).await
        };
        if !datagrams::is_dual_stack(self.own) {
            return ask_from(self.own.ip(), REQUEST_TIMEOUT).await;
        }
        let over_ipv6 = match ask_from(self.own.ip(), REQUEST_TIMEOUT / 2).await {
            Err(error)
                if error.is_outage()
                    || matches!(error.code(), Some("not_joinable" | "relay_unavailable")) =>
            {
                error
            }
            answer => return answer,
        };
        // A player without IPv4 is better served by the tracker's own refusal than by a failure to connect.
        let over_ipv4 = ask_from(Ipv4Addr::UNSPECIFIED.into(), REQUEST_TIMEOUT).await;
        over_ipv4.map_err(|error| {
            if error.is_outage() && !over_ipv6.is_outage() { over_ipv6 } else { error }
        })
    }
}
