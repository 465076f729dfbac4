//! The checks that reach the tracker as a game does.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use http::Uri;
use rustls::CertificateError;
use tokio::net::{TcpStream, UdpSocket, lookup_host};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::finding::Finding::{self, Failure, Good, Skipped, Warning};
use super::finding::Report;
use crate::client::{self, Builder, Client, Error, PingProbe};
use crate::model::{Ip, Secret, Timestamp};
use crate::net::source_for;
use crate::net::tls::Validity;
use crate::protocols::native::codec::{MAGIC, Pong};

const TIMEOUT: Duration = Duration::from_secs(5);
const PING_TRIES: usize = 3;
const PING_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Target<'a> {
    url: &'a str,
    host: String,
    port: u16,
    is_https: bool,
    trusted_pem: Option<Vec<u8>>,
    source: Option<IpAddr>,
    /// The game in which a private server is listed for a moment, to get a ticket for the ping.
    game: &'a str,
}

impl<'a> Target<'a> {
    pub(super) fn new(
        url: &'a str,
        trusted_pem: Option<Vec<u8>>,
        source: Option<IpAddr>,
        game: &'a str,
    ) -> Result<Self> {
        Client::new(url)?;
        let parsed: Uri = url.parse()?;
        let host = parsed.host().context("the URL has no host")?.trim_matches(['[', ']']).into();
        let is_https = parsed.scheme_str() == Some("https");
        Ok(Self {
            url,
            host,
            port: parsed.port_u16().unwrap_or(if is_https { 443 } else { 80 }),
            is_https,
            trusted_pem,
            source,
            game,
        })
    }

    /// Makes the checks in order, and leaves out those that an earlier failure makes pointless.
    pub(super) async fn check(&self, report: &mut Report) -> Result<()> {
        let (finding, address) = self.dns().await;
        report.add("DNS", finding)?;
        let Some(address) = address else { return Ok(()) };
        if !report.add("Certificate", self.certificate(address).await)? {
            return Ok(());
        }
        let client = self.builder().build()?;
        let seen_as = match client.me().await {
            Ok(caller) => caller.ip,
            Err(error) => return Ok(report.add("HTTP", self.http_failure(error)).map(drop)?),
        };
        report.add("HTTP", Good(format!("{} answers", self.url)))?;
        report.add("HTTP/3", self.http3().await?)?;
        let own = self.socket_to(address).await?.local_addr()?.ip();
        report.add("Addresses", of_addresses(own.into(), seen_as.into(), address.ip().into()))?;
        report.add(
            "UDP ping",
            self.ping(&client).await.unwrap_or_else(|error| self.http_failure(error)),
        )?;
        Ok(())
    }

    async fn dns(&self) -> (Finding, Option<SocketAddr>) {
        let host = &self.host;
        let all =
            Vec::from_iter(lookup_host((host.as_str(), self.port)).await.into_iter().flatten());
        let shown = Vec::from_iter(all.iter().map(|it| it.ip().to_string())).join(" and ");
        let finding = match all.iter().any(|it| Ip::from(it.ip()).is_public()) {
            _ if all.is_empty() => Failure(format!(
                "{host} has no address; give it an A record with the tracker's public IP"
            )),
            _ if host.parse::<IpAddr>().is_ok() => {
                Skipped("the URL has an IP; a game that you release should use a name".into())
            }
            true => Good(format!("{host} is {shown}")),
            false => Warning(format!(
                "{host} is {shown}, which players on the internet cannot reach; check its A record"
            )),
        };
        // IPv4 is checked if the name has it, because most players have nothing else.
        (finding, all.into_iter().min_by_key(SocketAddr::is_ipv6))
    }

    async fn certificate(&self, address: SocketAddr) -> Finding {
        if !self.is_https {
            return Warning("the URL is plain HTTP, which exposes servers' keys; start Muster with --domain, and use https://".into());
        }
        let Ok(Ok(stream)) = timeout(TIMEOUT, TcpStream::connect(address)).await else {
            return Failure(self.closed_port());
        };
        let handshake = async {
            let connector = TlsConnector::from(Arc::new(
                client::tls_config(self.trusted_pem.as_deref(), true).await?,
            ));
            let stream = timeout(TIMEOUT, connector.connect(self.host.clone().try_into()?, stream))
                .await??;
            Validity::of(
                stream
                    .get_ref()
                    .1
                    .peer_certificates()
                    .and_then(<[_]>::first)
                    .context("there is no certificate")?,
            )
        };
        let renew = "renew it, or let Muster do that with --domain";
        let validity = match handshake.await {
            Ok(validity) => validity,
            Err(error) => {
                let inner = error
                    .downcast_ref::<std::io::Error>()
                    .and_then(|it| it.get_ref()?.downcast_ref());
                return Failure(match inner {
                    Some(rustls::Error::InvalidCertificate(why)) => match why {
                        CertificateError::Expired | CertificateError::ExpiredContext { .. } => {
                            format!("it has expired; {renew}")
                        }
                        CertificateError::NotValidForName
                        | CertificateError::NotValidForNameContext { .. } => {
                            format!(
                                "it is not for {}; add that name with --domain, or use the name that it has",
                                self.host
                            )
                        }
                        _ => format!(
                            "games will not trust it ({why}); start Muster with --domain, or put the \
                             whole chain into tls.cert"
                        ),
                    },
                    _ => format!(
                        "{address} does not speak TLS ({error}); use the port of listen.https"
                    ),
                });
            }
        };
        // A renewal is due with a third of the life left, so with a sixth it is well overdue.
        match validity.expires_at - Timestamp::from(SystemTime::now()) < validity.life() / 6 {
            true => Failure(format!("it expires at {}; {renew}", validity.expires_at)),
            false => Good(format!("it is trusted, and lasts until {}", validity.expires_at)),
        }
    }

    fn http_failure(&self, error: Error) -> Finding {
        Failure(match error {
            Error::Unreachable { source, .. } => format!("{} ({source})", self.closed_port()),
            Error::Refused(_) => format!("the tracker refuses this machine: {error}"),
            _ => format!("{error}; check the URL, and any proxy in front of Muster"),
        })
    }

    fn closed_port(&self) -> String {
        format!(
            "no tracker answers at TCP port {} of {}; check that Muster runs and listens there, and open that port",
            self.port, self.host
        )
    }

    async fn http3(&self) -> Result<Finding> {
        if !self.is_https {
            return Ok(Skipped("it needs an https:// URL".into()));
        }
        Ok(match self.builder().http3().build()?.me().await {
            Ok(_) => Good(format!("UDP port {} answers", self.port)),
            Err(_) => Failure(format!(
                "UDP port {} does not answer; open it, and forward it as you do the TCP port",
                self.port
            )),
        })
    }

    async fn ping(&self, client: &Client) -> Result<Finding, Error> {
        /// The probe's port is never contacted, and any port of the host may send its ticket.
        const PORT: u16 = 9;
        let key = Secret::generate();
        let PingProbe { address, ticket } =
            client.register_probe(self.game, PORT, key.expose()).await?;
        let pong = self.send_ping(address.as_deref().unwrap_or_default(), ticket.as_deref()).await;
        if ticket.is_some() {
            client.unlist_probe(self.game, PORT, key.expose()).await?;
        }
        Ok(match (address, pong) {
            (None, _) => Failure("the tracker names no port for pings; set listen.udp, and let a proxy pass its headers on".into()),
            (Some(address), None) => Failure(format!(
                "{address} does not answer; open that UDP port, or set listen.public_ping_port and \
                 listen.public_ping_host to where pings do arrive"
            )),
            (Some(address), Some(pong)) if pong == Pong::WrongAddress.bytes() => Failure(format!(
                "{address} sees another sender than HTTP does, so a balancer hides one of them; set [proxy], or \
                 use a balancer that keeps addresses"
            )),
            (Some(address), Some(_)) => Good(format!("{address} answers")),
        })
    }

    /// Without a ticket it sends one that is not signed, which is answered too.
    async fn send_ping(&self, address: &str, ticket: Option<&[u8]>) -> Option<[u8; 5]> {
        let address = lookup_host(address).await.ok()?.min_by_key(SocketAddr::is_ipv6)?;
        let (socket, unsigned) =
            (self.socket_to(address).await.ok()?, [&MAGIC[..], b"p", &[0; 48]].concat());
        let mut pong = [0; 5];
        for _ in 0..PING_TRIES {
            socket.send(ticket.unwrap_or(&unsigned)).await.ok()?;
            if matches!(timeout(PING_TIMEOUT, socket.recv(&mut pong)).await, Ok(Ok(_)))
                && pong.starts_with(MAGIC)
            {
                return Some(pong);
            }
        }
        None
    }

    async fn socket_to(&self, address: SocketAddr) -> std::io::Result<UdpSocket> {
        let socket = UdpSocket::bind(source_for(address, self.source)).await?;
        socket.connect(address).await.map(|()| socket)
    }

    fn builder(&self) -> Builder {
        let builder = self
            .trusted_pem
            .iter()
            .cloned()
            .fold(Client::builder(self.url).timeout(TIMEOUT), Builder::trust);
        self.source.into_iter().fold(builder, Builder::local_address)
    }
}

/// Compares this machine's own IP with the one that the tracker has seen.
fn of_addresses(own: Ip, seen_as: Ip, tracker: Ip) -> Finding {
    let advice = "list the proxy in proxy.trusted, and set proxy.http and proxy.https";
    if seen_as == own {
        Good(format!("the tracker sees this machine's IP, {own}"))
    } else if own.is_public() || !seen_as.is_public() {
        Failure(format!(
            "the tracker sees {seen_as} and not {own}, so a proxy hides callers, and they all share one quota; {advice}"
        ))
    } else if seen_as == tracker {
        Warning(format!(
            "the tracker sees its own IP, {seen_as}; run this from another network, and if that stays so, {advice}"
        ))
    } else {
        Warning(format!(
            "this machine is behind a NAT, and the tracker sees {seen_as}; if that is not your public IP, {advice}"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn behind_a_nat_only_a_private_address_shows_a_proxy() {
        let check = |own: &str, seen: &str| {
            of_addresses(
                own.parse().unwrap(),
                seen.parse().unwrap(),
                "198.51.100.1".parse().unwrap(),
            )
        };
        assert!(
            matches!(check("10.0.0.2", "10.0.0.1"), Failure(_))
                && matches!(check("192.0.2.1", "192.0.2.9"), Failure(_))
        );
        assert!(
            matches!(check("10.0.0.2", "198.51.100.1"), Warning(it) if it.contains("its own IP"))
        );
        assert!(
            matches!(check("10.0.0.2", "192.0.2.9"), Warning(it) if it.contains("behind a NAT"))
        );
    }
}
