//! The certificate that HTTPS and HTTP/3 share.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use arc_swap::ArcSwap;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::crypto;
use crate::config::Settings;
use crate::files::{data_dir, secret_file};
use crate::metrics::Metrics;

const DAY: Duration = Duration::from_secs(86_400);

/// A certificate chain and its key, checked against each other.
pub(crate) struct Identity {
    key: CertifiedKey,
    expires: i64,
    /// Where the certificate is, if Muster made it.
    pub generated: Option<PathBuf>,
}

impl Identity {
    /// The configured one, or else the data directory's own, made on first use.
    pub(crate) fn load(settings: &Settings) -> Result<Self> {
        let (cert, key) = match settings.tls.cert.clone().zip(settings.tls.key.clone()) {
            Some(paths) => paths,
            None => self_signed(&settings.data_dir).with_context(|| {
                format!("cannot keep a certificate in {}", settings.data_dir.display())
            })?,
        };
        let chain: Vec<_> = CertificateDer::pem_file_iter(&cert)
            .and_then(Iterator::collect)
            .with_context(|| format!("cannot read the certificate {}", cert.display()))?;
        let leaf = chain.first().and_then(|der| x509_parser::parse_x509_certificate(der).ok());
        let (_, leaf) =
            leaf.with_context(|| format!("{} holds no PEM certificate", cert.display()))?;
        let expires = leaf.validity().not_after.timestamp();
        let private = PrivateKeyDer::from_pem_file(&key)
            .with_context(|| format!("cannot read a PEM key from {}", key.display()))?;
        let key = CertifiedKey::from_der(chain, private, &crypto::provider())
            .with_context(|| format!("{} is not the key of {}", key.display(), cert.display()))?;
        Ok(Self { key, expires, generated: settings.tls.cert.is_none().then_some(cert) })
    }
}

/// What every new handshake is given.
#[derive(Debug)]
pub(crate) struct Certificate(ArcSwap<CertifiedKey>);

impl Certificate {
    pub(crate) fn new(identity: Identity, metrics: &Metrics) -> Arc<Self> {
        metrics.certificate_expiry.set(identity.expires);
        Arc::new(Self(ArcSwap::from_pointee(identity.key)))
    }

    pub(crate) fn replace(&self, identity: Identity, metrics: &Metrics) {
        metrics.certificate_expiry.set(identity.expires);
        self.0.store(identity.key.into());
    }

    pub(crate) fn is(&self, identity: &Identity) -> bool {
        self.0.load().cert == identity.key.cert
    }

    pub(crate) fn server_config(self: &Arc<Self>, protocols: &[&str]) -> ServerConfig {
        let mut config = ServerConfig::builder_with_provider(crypto::provider())
            .with_safe_default_protocol_versions()
            .expect("the provider supports the default versions")
            .with_no_client_auth()
            .with_cert_resolver(self.clone());
        config.alpn_protocols =
            protocols.iter().map(|protocol| protocol.as_bytes().to_vec()).collect();
        config
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.load_full())
    }
}

fn self_signed(directory: &Path) -> Result<(PathBuf, PathBuf)> {
    let cert_path = directory.join("cert.pem");
    let key_path = directory.join("key.pem");
    let _lock = data_dir::lock(directory)?;
    if !(cert_path.exists() && key_path.exists()) {
        let hostname = gethostname::gethostname().into_string().ok().filter(|name| name.is_ascii());
        let names: Vec<_> = ["localhost", "127.0.0.1", "::1"]
            .map(String::from)
            .into_iter()
            .chain(hostname)
            .collect();
        let mut params = rcgen::CertificateParams::new(names)?;
        params.distinguished_name.push(rcgen::DnType::CommonName, "Muster (self-signed)");
        params.not_before = (SystemTime::now() - DAY).into();
        params.not_after = (SystemTime::now() + 3650 * DAY).into();
        // P-384, the default, is far slower to sign with.
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        secret_file::write(&key_path, &key.serialize_pem())?;
        fs::write(&cert_path, params.self_signed(&key)?.pem())?;
    }
    Ok((cert_path, key_path))
}

#[cfg(test)]
mod tests {
    use rustls::{ClientConfig, HandshakeKind, NamedGroup, RootCertStore};
    use tokio_rustls::{TlsAcceptor, TlsConnector};

    use super::*;

    #[tokio::test]
    async fn a_browsers_first_key_exchange_is_taken_and_the_older_ones_still_are() {
        let directory = tempfile::tempdir().unwrap();
        let settings = Settings { data_dir: directory.path().into(), ..Settings::default() };
        let identity = Identity::load(&settings).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(identity.key.cert[0].clone()).unwrap();
        let certificate = Certificate::new(identity, &Metrics::new().unwrap());
        let acceptor = TlsAcceptor::from(Arc::new(certificate.server_config(&[])));

        let mut provider = rustls::crypto::aws_lc_rs::default_provider();
        for expected in [NamedGroup::X25519MLKEM768, NamedGroup::secp384r1, NamedGroup::X25519] {
            let config = ClientConfig::builder_with_provider(provider.clone().into());
            let config = config.with_safe_default_protocol_versions().unwrap();
            let config = config.with_root_certificates(roots.clone()).with_no_client_auth();
            let (near, far) = tokio::io::duplex(1 << 16);
            let connecting =
                TlsConnector::from(Arc::new(config)).connect("localhost".try_into().unwrap(), near);
            let (client, _server) = tokio::try_join!(connecting, acceptor.accept(far)).unwrap();
            let session = client.get_ref().1;
            assert_eq!(session.negotiated_key_exchange_group().unwrap().name(), expected);
            assert_eq!(session.handshake_kind(), Some(HandshakeKind::Full));
            provider.kx_groups.retain(|group| group.name() != expected);
        }
    }
}
