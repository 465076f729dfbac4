//! The fuzz target for the relay's parsers. [`crate::fuzz`] calls it.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;

use super::channel::{self, Role};
use super::message::{FromRelay, SessionLimits, SessionParties, ToRelay};
use super::pass::{Pass, Side};
use super::session::Session;
use crate::config::Rate;
use crate::model::{Game, Signer};
use crate::net::udp::DatagramPath;

pub(super) const PLAYER: &str = "192.0.2.1:1";
pub(super) const HOST: &str = "[2001:db8::1]:7777";

/// Returns the session with the id 1, between [`PLAYER`] and [`HOST`].
pub(super) fn session(signer: &Signer, now: Instant) -> Session {
    let [player, host] = [PLAYER, HOST].map(address);
    let parties = SessionParties {
        id: 1,
        player: player.ip().into(),
        game: Game::FIRST,
        host: host.into(),
        host_id: None,
        host_account: None,
        host_first_seen: 0,
    };
    let (bytes, idle, life) =
        (Rate::new(1000, 5000), Duration::from_secs(60), Duration::from_secs(3600));
    Session::new(
        parties,
        SessionLimits {
            per_ip: 1,
            per_subnet: 1,
            per_server: 1,
            per_server_and_subnet: 1,
            bytes,
            idle,
            life,
        },
        signer,
        now,
    )
}

fn address(text: &str) -> std::net::SocketAddr {
    text.parse().expect("it is an address")
}

/// Reads `bytes` as a control connection, as one message of each direction, and as a series of datagrams.
pub fn relay(bytes: &[u8]) {
    let (signer, now) = (Arc::new(Signer::new(&"a secret".to_owned().into(), &[])), Instant::now());
    let unsigned = async {
        channel::open((bytes, Vec::new()), &signer, Role::Relay).await?.0.read::<ToRelay>().await
    };
    assert!(unsigned.now_or_never().is_some_and(|result| result.is_err()));
    let _ = serde_json::from_slice::<FromRelay>(bytes);
    let mut session = match serde_json::from_slice(bytes) {
        Ok(ToRelay::Open(parties, limits)) => Session::new(parties, limits, &signer, now),
        _ => session(&signer, now),
    };

    // Each datagram's first byte picks its sender, the time that has passed, and whether it is a real pass.
    let senders = [PLAYER, HOST, "192.0.2.1:2", "198.51.100.1:1"].map(address);
    let passes = [Side::Player, Side::Host]
        .map(|side| Pass::derive(&signer, session.parties.id, side).to_bytes());
    let (verified, mut shown, mut now) =
        ([session.parties.player, session.parties.host.ip], HashSet::new(), now);
    for (&choice, rest) in bytes.split(|&byte| byte == b'\n').filter_map(<[u8]>::split_first) {
        let (peer, side) = (senders[usize::from(choice & 3)], usize::from(choice >> 2 & 3));
        let payload = passes.get(side).map_or(rest, Vec::as_slice);
        if verified
            .get(side)
            .is_some_and(|ip| ip.host() == crate::model::Ip::from(peer.ip()).host())
        {
            shown.insert(peer);
        }
        now += Duration::from_secs((choice >> 4).into());
        if let (_, Some((path, sent))) =
            session.route(DatagramPath { peer, local: None }, payload, now)
        {
            assert!(shown.contains(&peer) && shown.contains(&path.peer));
            assert!(sent.len() <= payload.len() && Pass::read(sent).is_none());
        }
    }
}
