//! Finds the real client's address when a request or datagram arrives through a trusted proxy.

use std::collections::HashMap;
use std::net::SocketAddr;

use http::{HeaderMap, HeaderName};
use parking_lot::Mutex;
use proxy_header::{ParseConfig, ProxyHeader};

use crate::config::{self, ProxyMode};
use crate::metrics::HttpTransport;
use crate::model::{Endpoint, Ip, Refusal};
use crate::net::http::{Peer, PeerOrigin};

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

pub(crate) struct TrustedProxies {
    settings: config::ProxySettings,
    /// The number of registration attempts from each private address that is not a trusted proxy. Many
    /// attempts suggest a load balancer that is missing from `proxy.trusted`.
    attempts: Mutex<HashMap<Ip, u32>>,
}

impl TrustedProxies {
    const HINT_AFTER: u32 = 10;
    const MAX_WATCHED: usize = 1024;

    pub(super) fn new(settings: config::ProxySettings) -> Self {
        Self { settings, attempts: Mutex::default() }
    }

    pub(crate) fn trusts(&self, ip: Ip) -> bool {
        self.settings.trusted.iter().any(|network| network.contains(ip))
    }

    /// Returns a datagram's real sender and its payload, removing the PROXY header if the settings expect one
    /// from this peer. Returns `None` if that header is missing, is invalid or names no client.
    pub(crate) fn unwrap_datagram<'a>(
        &self,
        peer: Endpoint,
        datagram: &'a [u8],
    ) -> Option<(Endpoint, &'a [u8])> {
        if self.settings.udp == ProxyMode::None || !self.trusts(peer.ip) {
            return Some((peer, datagram));
        }
        let (header, length) = ProxyHeader::parse(
            datagram,
            ParseConfig { include_tlvs: false, ..ParseConfig::default() },
        )
        .ok()?;
        Some((header.proxied_address()?.source.into(), datagram.get(length..)?))
    }

    /// Returns the IP of the client that sent an HTTP request. Fails if a trusted proxy should have named the
    /// client and did not.
    pub(crate) fn client(&self, peer: &Peer, headers: &HeaderMap) -> Result<Ip, Refusal> {
        let (client, source) = match peer.origin {
            PeerOrigin::Direct(ip) | PeerOrigin::Trusted(ip) => return Ok(ip),
            PeerOrigin::Forwarded => (self.forwarded_client(headers), "X-Forwarded-For"),
            PeerOrigin::Proxied { client, .. } => (client, "a PROXY header"),
        };
        client.ok_or_else(|| {
            Refusal::invalid(format_args!("a trusted proxy must name its client in {source}"))
        })
    }

    /// Returns the right-most address in `X-Forwarded-For` that is not a trusted proxy. Addresses to its left
    /// are ignored, because the client could have forged them. If every address is a trusted proxy, it
    /// returns the left-most one.
    pub(crate) fn forwarded_client(&self, headers: &HeaderMap) -> Option<Ip> {
        let mut client = None;
        for hop in right_to_left(headers, FORWARDED_FOR) {
            let hop = str::from_utf8(hop).ok()?;
            let with_port = || hop.parse::<SocketAddr>().ok().map(|address| address.ip().into());
            let ip = hop.trim_matches(['[', ']']).parse().ok().or_else(with_port)?;
            client = Some(ip);
            if !self.trusts(ip) {
                break;
            }
        }
        client
    }

    /// Counts a registration attempt, and logs a warning when many come from one private address. That
    /// usually means that Muster is behind a load balancer that is not configured as a trusted proxy.
    pub(crate) fn note_registration(&self, ip: Ip) {
        if !ip.is_private() || self.trusts(ip) {
            return;
        }
        let mut attempts = self.attempts.lock();
        if attempts.len() == Self::MAX_WATCHED {
            attempts.clear();
        }
        let count = attempts.entry(ip).or_default();
        *count = count.saturating_add(1);
        if *count == Self::HINT_AFTER {
            tracing::warn!(
                %ip,
                "many registrations come from one private address; if it is a load balancer, add it to \
                 proxy.trusted and set proxy.http, proxy.https or proxy.udp"
            );
        }
    }
}

/// Returns true if the client sent its request over TLS, either to Muster or to a trusted proxy.
pub(crate) fn used_tls(peer: &Peer, headers: &HeaderMap) -> bool {
    peer.transport != HttpTransport::Http
        || match peer.origin {
            PeerOrigin::Direct(_) => false,
            PeerOrigin::Trusted(_) | PeerOrigin::Forwarded => {
                right_to_left(headers, FORWARDED_PROTO)
                    .next()
                    .is_some_and(|scheme| scheme.eq_ignore_ascii_case(b"https"))
            }
            // A PROXY-protocol proxy forwards HTTP headers unchanged, so the client could forge
            // `X-Forwarded-Proto`. Only the TLS flag in the PROXY header is believed.
            PeerOrigin::Proxied { tls, .. } => tls,
        }
}

fn right_to_left(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let lines = headers.get_all(name).into_iter().rev();
    lines.flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_client_is_the_right_most_untrusted_hop() {
        let trusted = vec!["10.0.0.0/8".parse().unwrap()];
        let proxies = TrustedProxies::new(config::ProxySettings { trusted, ..Default::default() });
        for (lines, client) in [
            (&["6.6.6.6, 192.0.2.1 ,10.0.0.2"][..], Some("192.0.2.1")),
            (&["6.6.6.6", "192.0.2.1:5000", "10.0.0.2"], Some("192.0.2.1")),
            (&["rubbish, [2001:db8::1]:443"], Some("2001:db8::1")),
            (&["::ffff:192.0.2.1"], Some("192.0.2.1")),
            (&["10.0.0.3, 10.0.0.2"], Some("10.0.0.3")),
            (&["6.6.6.6, unknown"], None),
            (&[], None),
        ] {
            let mut headers = HeaderMap::new();
            for line in lines {
                headers.append("x-forwarded-for", line.parse().unwrap());
            }
            assert_eq!(
                proxies.forwarded_client(&headers),
                client.map(|ip| ip.parse().unwrap()),
                "{lines:?}"
            );
        }
    }
}
