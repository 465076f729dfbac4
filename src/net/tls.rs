//! Loads or generates the TLS certificate, which both HTTPS and HTTP/3 use.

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
use yasna::tags::TAG_UTCTIME;
use yasna::{ASN1Error, ASN1ErrorKind, ASN1Result, parse_der};

use super::crypto;
use crate::config::Settings;
use crate::files::{data_dir, secret_file};
use crate::metrics::Metrics;

const DAY: Duration = Duration::from_secs(86_400);

/// A certificate chain and a private key that has been verified to match it.
pub(crate) struct CertificateAndKey {
    key: CertifiedKey,
    /// The time at which the certificate expires, in seconds since 1970.
    expires: i64,
    /// The path of the certificate file, if it is a self-signed one that Muster generated.
    pub generated: Option<PathBuf>,
}

impl CertificateAndKey {
    /// Loads the certificate named in the settings. If there is none, it loads the self-signed certificate in
    /// the data directory, and generates that first if it does not exist.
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
        let expires = chain.first().and_then(|leaf| expiry_of(leaf).ok());
        let expires =
            expires.with_context(|| format!("{} holds no PEM certificate", cert.display()))?;
        let private = PrivateKeyDer::from_pem_file(&key)
            .with_context(|| format!("cannot read a PEM key from {}", key.display()))?;
        let key = CertifiedKey::from_der(chain, private, &crypto::provider())
            .with_context(|| format!("{} is not the key of {}", key.display(), cert.display()))?;
        Ok(Self { key, expires, generated: settings.tls.cert.is_none().then_some(cert) })
    }
}

/// Returns a DER certificate's expiry time (`notAfter`), in seconds since 1970. See RFC 5280, section 4.1.
fn expiry_of(certificate: &[u8]) -> ASN1Result<i64> {
    let elements = |der: &[u8]| parse_der(der, |it| it.collect_sequence_of(|it| it.read_der()));
    let missing = || ASN1Error::new(ASN1ErrorKind::Eof);
    let signed = elements(elements(certificate)?.first().ok_or_else(missing)?)?;
    // The fields are an optional version, then the serial number, algorithm, issuer and validity period.
    const VERSION_TAG: u8 = 0xa0;
    let mut fields = signed.iter().skip_while(|field| field.starts_with(&[VERSION_TAG]));
    let validity = elements(fields.nth(3).ok_or_else(missing)?)?;
    parse_der(validity.last().ok_or_else(missing)?, |time| match time.lookahead_tag()? {
        TAG_UTCTIME => Ok(time.read_utctime()?.datetime().unix_timestamp()),
        _ => Ok(time.read_generalized_time()?.datetime().unix_timestamp()),
    })
}

/// Supplies the current certificate to each new TLS handshake. The certificate can be replaced at run time.
#[derive(Debug)]
pub(crate) struct CertificateResolver(ArcSwap<CertifiedKey>);

impl CertificateResolver {
    pub(crate) fn new(certificate_and_key: CertificateAndKey, metrics: &Metrics) -> Arc<Self> {
        metrics.certificate_expiry.set(certificate_and_key.expires);
        Arc::new(Self(ArcSwap::from_pointee(certificate_and_key.key)))
    }

    pub(crate) fn replace(&self, certificate_and_key: CertificateAndKey, metrics: &Metrics) {
        metrics.certificate_expiry.set(certificate_and_key.expires);
        self.0.store(certificate_and_key.key.into());
    }

    /// Returns true if this certificate chain is the one currently being served.
    pub(crate) fn is(&self, certificate_and_key: &CertificateAndKey) -> bool {
        self.0.load().cert == certificate_and_key.key.cert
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

impl ResolvesServerCert for CertificateResolver {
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
        // Use P-256, because signing with the default curve, P-384, is much slower.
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

    /// Certificates encode dates before 2050 as `UTCTime`, and later dates as `GeneralizedTime`.
    #[test]
    fn the_expiry_is_read_in_both_forms_of_date() {
        for (year, seconds) in [(2030, 1_893_456_000), (2050, 2_524_608_000)] {
            let mut params = rcgen::CertificateParams::default();
            params.not_after = rcgen::date_time_ymd(year, 1, 1);
            let certificate = params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap();
            assert_eq!(expiry_of(certificate.der()), Ok(seconds));
        }
    }

    #[tokio::test]
    async fn a_browsers_first_key_exchange_is_taken_and_the_older_ones_still_are() {
        let directory = tempfile::tempdir().unwrap();
        let settings = Settings { data_dir: directory.path().into(), ..Settings::default() };
        let certificate_and_key = CertificateAndKey::load(&settings).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(certificate_and_key.key.cert[0].clone()).unwrap();
        let certificate = CertificateResolver::new(certificate_and_key, &Metrics::new().unwrap());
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
