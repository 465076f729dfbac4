//! `Builder`, which collects and checks the settings of a client.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use super::tls::TlsSettings;
use super::tracker_url::TrackerUrl;
use super::{Client, Error};

/// The settings of a [`Client`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    urls: Vec<String>,
    trusted_pem: Option<Vec<u8>>,
    local_address: Option<IpAddr>,
    ping_address: Option<String>,
    timeout: Duration,
    uses_http3: bool,
}

impl Builder {
    pub(super) fn new(url: &str) -> Self {
        Self {
            urls: vec![url.into()],
            trusted_pem: None,
            local_address: None,
            ping_address: None,
            timeout: Duration::from_secs(10),
            uses_http3: false,
        }
    }

    /// Adds a URL to use when the earlier ones fail. It may lead to the same tracker or to a separate one. A
    /// URL that has failed is passed over for a minute, and is then preferred again.
    pub fn fallback(mut self, url: &str) -> Self {
        self.urls.push(url.into());
        self
    }

    /// Trusts the certificates in this PEM text instead of the system's.
    pub fn trust(self, pem: impl Into<Vec<u8>>) -> Self {
        Self { trusted_pem: Some(pem.into()), ..self }
    }

    /// Connects from this address. A server is listed under the address that it connects from.
    pub fn local_address(self, address: IpAddr) -> Self {
        Self { local_address: Some(address), ..self }
    }

    /// Sets the `HOST:PORT` to which UDP datagrams for the tracker are sent. By default the client uses the
    /// address that the tracker's replies name.
    pub fn ping_address(self, address: &str) -> Self {
        Self { ping_address: Some(address.into()), ..self }
    }

    /// Sets how long a request waits for each URL. The default is 10 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Uses HTTP/3, which needs `https` URLs.
    #[cfg(feature = "http3")]
    pub fn http3(self) -> Self {
        Self { uses_http3: true, ..self }
    }

    /// Checks the settings and creates the client. The client does not connect until its first request.
    pub fn build(self) -> Result<Client, Error> {
        let tls = Arc::new(TlsSettings::new(self.trusted_pem.as_deref())?);
        let urls = self.urls.iter().map(|url| TrackerUrl::new(url, tls.clone(), self.uses_http3));
        Ok(Client {
            urls: urls.map(|url| url.map(Arc::new)).collect::<Result<_, _>>()?,
            local_address: self.local_address,
            ping_address: self.ping_address.map(Into::into),
            timeout: self.timeout,
        })
    }
}
