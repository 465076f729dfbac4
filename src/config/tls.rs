//! The `[tls]` section of the settings.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::Settings;
use crate::model::Hostname;

/// The most names that Let's Encrypt puts into one certificate.
const MOST_DOMAINS: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct TlsSettings {
    /// The path of the certificate chain. If unset, and `acme` has no domains, Muster generates a self-signed
    /// certificate in the data directory.
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
    /// Whether to refuse HTTP writes that did not arrive over TLS.
    pub required: bool,
    pub acme: AcmeSettings,
}

/// How Muster gets a certificate by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AcmeSettings {
    pub domains: Vec<Hostname>,
    pub email: Option<String>,
    /// The URL of the certificate authority's ACME directory.
    pub directory: String,
    /// The authority that signed the directory's own certificate. If unset, the system's are trusted.
    pub ca: Option<PathBuf>,
}

impl Default for AcmeSettings {
    fn default() -> Self {
        let directory = "https://acme-v02.api.letsencrypt.org/directory".into();
        Self { domains: Vec::new(), email: None, directory, ca: None }
    }
}

impl AcmeSettings {
    pub(crate) fn is_on(&self) -> bool {
        !self.domains.is_empty()
    }
}

pub(super) fn check(Settings { tls, listen, proxy, .. }: &Settings) -> Result<()> {
    ensure!(
        !tls.required || listen.https.0.is_some() || !proxy.trusted.is_empty(),
        "tls.required would refuse every write: listen.https is false, and proxy.trusted is empty"
    );
    ensure!(tls.cert.is_some() == tls.key.is_some(), "tls.cert and tls.key must be set together");
    let AcmeSettings { domains, email, directory, .. } = &tls.acme;
    if tls.acme.is_on() {
        ensure!(
            tls.cert.is_none(),
            "tls.acme.domains (--domain) gets a certificate, so tls.cert must not be set"
        );
        ensure!(
            listen.https.0.is_some(),
            "tls.acme.domains (--domain) gets a certificate, but listen.https is false"
        );
    }
    ensure!(
        domains.len() <= MOST_DOMAINS,
        "tls.acme.domains may have at most {MOST_DOMAINS} names"
    );
    ensure!(
        directory.starts_with("https://"),
        "tls.acme.directory must be a URL that starts with https://"
    );
    ensure!(
        email.as_ref().is_none_or(|it| it.contains('@') && !it.contains(':')),
        "tls.acme.email must be an e-mail address"
    );
    Ok(())
}
