//! The address of a watched server, as a person types it.

use std::fmt;
use std::num::NonZeroU16;
use std::str::FromStr;

use crate::config::QueryProtocol;
use crate::model::{Hostname, Ip, quoted};

/// `HOST[:PORT]`, where the host is an IP or a DNS name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct WatchAddress {
    pub host: WatchHost,
    pub port: Option<NonZeroU16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum WatchHost {
    Ip(Ip),
    Name(Hostname),
}

impl WatchAddress {
    /// Fills in the protocol's usual port, so that one server has one address. A Minecraft name is left without,
    /// because its SRV record may give the port.
    pub(super) fn with_default_port(self, protocol: QueryProtocol) -> Self {
        let may_have_srv = protocol == QueryProtocol::Minecraft && self.hostname().is_some();
        Self {
            port: self.port.or(NonZeroU16::new(protocol.default_port()).filter(|_| !may_have_srv)),
            ..self
        }
    }

    pub(super) fn hostname(&self) -> Option<&Hostname> {
        match &self.host {
            WatchHost::Name(name) => Some(name),
            WatchHost::Ip(_) => None,
        }
    }
}

impl FromStr for WatchAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let read_ip =
            |host: &str| host.trim_start_matches('[').trim_end_matches(']').parse::<Ip>().ok();
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if read_ip(text).is_none() && !port.contains('/') => {
                (host, Some(port))
            }
            _ => (text, None),
        };
        let host = match read_ip(host) {
            Some(ip) => Some(ip)
                .filter(|ip| !ip.get().is_unspecified() && !ip.get().is_multicast())
                .map(WatchHost::Ip),
            None => host.parse().ok().map(WatchHost::Name),
        };
        let usage = || {
            format!(
                "{} is not a server's address; write it as play.example.org or 192.0.2.7:27015",
                quoted(text)
            )
        };
        Ok(Self { host: host.ok_or_else(usage)?, port: port.map(read_port).transpose()? })
    }
}

pub(crate) fn read_port(text: &str) -> Result<NonZeroU16, String> {
    text.trim().parse().map_err(|_| format!("{} is not a port from 1 to 65535", quoted(text)))
}

impl fmt::Display for WatchAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            WatchHost::Ip(ip) if ip.get().is_ipv6() => write!(f, "[{ip}]")?,
            WatchHost::Ip(ip) => ip.fmt(f)?,
            WatchHost::Name(name) => name.fmt(f)?,
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_write_an_address_gives_one_form() {
        let read = |text: &str, protocol| {
            text.parse::<WatchAddress>().map(|it| it.with_default_port(protocol).to_string())
        };
        for (text, for_a2s, for_minecraft) in [
            (" Play.Example.org. ", "play.example.org:27015", "play.example.org"),
            ("play.example.org:1", "play.example.org:1", "play.example.org:1"),
            ("::ffff:192.0.2.7", "192.0.2.7:27015", "192.0.2.7:25565"),
            ("[2001:DB8::1]", "[2001:db8::1]:27015", "[2001:db8::1]:25565"),
            ("[2001:db8::1]:9", "[2001:db8::1]:9", "[2001:db8::1]:9"),
        ] {
            assert_eq!(read(text, QueryProtocol::A2s).unwrap(), for_a2s);
            assert_eq!(read(text, QueryProtocol::Minecraft).unwrap(), for_minecraft);
        }
        for wrong in [
            "",
            "a:0",
            "a:65536",
            "a:",
            "192.0.2",
            "0.0.0.0",
            "224.0.0.1:1",
            "http://a.example",
            "a b",
        ] {
            assert!(read(wrong, QueryProtocol::A2s).is_err(), "{wrong}");
        }
    }
}
