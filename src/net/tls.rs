//! Loads or generates the TLS certificate, which both HTTPS and HTTP/3 use.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use arc_swap::ArcSwap;
use aws_lc_rs::digest;
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::client::verify_server_name;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use serde::{Deserialize, Serialize};
use yasna::tags::TAG_UTCTIME;
use yasna::{ASN1Error, ASN1ErrorKind, ASN1Result, parse_der};

use super::crypto;
use crate::config::Settings;
use crate::files::{data_dir, secret_file};
use crate::metrics::Metrics;
use crate::model::Timestamp;

/// The ALPN name with which a certificate authority asks for a challenge's certificate.
pub(crate) const ACME_PROTOCOL: &str = "acme-tls/1";
const DAY: Duration = Duration::from_secs(86_400);

/// A certificate chain and a private key that has been verified to match it.
pub(crate) struct CertificateAndKey {
    key: CertifiedKey,
    pub validity: Validity,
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
        let validity = chain.first().and_then(|leaf| Validity::of(leaf).ok());
        let validity =
            validity.with_context(|| format!("{} holds no PEM certificate", cert.display()))?;
        let private = PrivateKeyDer::from_pem_file(&key)
            .with_context(|| format!("cannot read a PEM key from {}", key.display()))?;
        let key = CertifiedKey::from_der(chain, private, &crypto::provider())
            .with_context(|| format!("{} is not the key of {}", key.display(), cert.display()))?;
        Ok(Self { key, validity, generated: settings.tls.cert.is_none().then_some(cert) })
    }

    pub(crate) fn from_pem(chain: &str, key: &str) -> Result<Self> {
        let chain =
            CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<Vec<_>, _>>()?;
        let validity = Validity::of(chain.first().context("there is no certificate")?)?;
        let key = CertifiedKey::from_der(
            chain,
            PrivateKeyDer::from_pem_slice(key.as_bytes())?,
            &crypto::provider(),
        )?;
        Ok(Self { key, validity, generated: None })
    }
}

/// The time for which a certificate is valid.
#[derive(Clone, Copy)]
pub(crate) struct Validity {
    starts_at: Timestamp,
    pub expires_at: Timestamp,
}

impl Validity {
    pub(crate) fn of(certificate: &CertificateDer<'_>) -> Result<Self> {
        let [starts_at, expires_at] = read_validity(certificate)?
            .map(|seconds| Timestamp::from_seconds(seconds.max(0) as u64));
        Ok(Self { starts_at, expires_at })
    }

    pub(crate) fn life(self) -> Duration {
        self.expires_at - self.starts_at
    }
}

/// Returns a DER certificate's `notBefore` and `notAfter`, in seconds since 1970. See RFC 5280, section 4.1.
fn read_validity(certificate: &[u8]) -> ASN1Result<[i64; 2]> {
    let elements = |der: &[u8]| parse_der(der, |it| it.collect_sequence_of(|it| it.read_der()));
    let missing = || ASN1Error::new(ASN1ErrorKind::Eof);
    let signed = elements(elements(certificate)?.first().ok_or_else(missing)?)?;
    // The fields are an optional version, then the serial number, algorithm, issuer and validity period.
    const VERSION_TAG: u8 = 0xa0;
    let mut fields = signed.iter().skip_while(|field| field.starts_with(&[VERSION_TAG]));
    let [start, end] = &elements(fields.nth(3).ok_or_else(missing)?)?[..] else {
        return Err(missing());
    };
    let read = |der| {
        parse_der(der, |time| match time.lookahead_tag()? {
            TAG_UTCTIME => Ok(time.read_utctime()?.datetime().unix_timestamp()),
            _ => Ok(time.read_generalized_time()?.datetime().unix_timestamp()),
        })
    };
    Ok([read(start)?, read(end)?])
}

/// What a certificate authority will ask of a name, to see that the tracker serves it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Challenge {
    pub domain: String,
    pub token: String,
    /// The key authorization of RFC 8555.
    pub answer: String,
}

impl Challenge {
    /// Makes the certificate that answers the challenge in a TLS handshake, as RFC 8737 describes.
    fn certificate(&self) -> Result<CertifiedKey> {
        let (mut params, key) =
            (rcgen::CertificateParams::new([self.domain.clone()])?, generate_key()?);
        let hash = digest::digest(&digest::SHA256, self.answer.as_bytes());
        params.custom_extensions.push(rcgen::CustomExtension::new_acme_identifier(hash.as_ref()));
        let certificate = params.self_signed(&key)?.into();
        // `CertifiedKey::from_der` would refuse the certificate, because it does not know that extension.
        Ok(CertifiedKey::new(
            vec![certificate],
            crypto::provider().key_provider.load_private_key(key.into())?,
        ))
    }
}

/// Supplies the current certificate to each new TLS handshake. The certificate can be replaced at run time.
#[derive(Debug)]
pub(crate) struct CertificateResolver {
    current: ArcSwap<CertifiedKey>,
    /// When the current certificate expires, or `None` if Muster has signed it itself.
    trusted_until: Mutex<Option<Timestamp>>,
    challenges: ArcSwap<Vec<(Challenge, Arc<CertifiedKey>)>>,
}

impl CertificateResolver {
    pub(crate) fn new(certificate_and_key: CertificateAndKey, metrics: &Metrics) -> Arc<Self> {
        let CertificateAndKey { key, validity, generated } = certificate_and_key;
        metrics.certificate_expiry.set(validity.expires_at.seconds() as i64);
        Arc::new(Self {
            current: ArcSwap::from_pointee(key),
            trusted_until: generated.is_none().then_some(validity.expires_at).into(),
            challenges: ArcSwap::default(),
        })
    }

    pub(crate) fn replace(&self, certificate_and_key: CertificateAndKey, metrics: &Metrics) {
        let CertificateAndKey { key, validity, generated } = certificate_and_key;
        metrics.certificate_expiry.set(validity.expires_at.seconds() as i64);
        self.current.store(key.into());
        *self.trusted_until.lock() = generated.is_none().then_some(validity.expires_at);
    }

    /// Returns true if a browser would accept the current certificate for this name.
    pub(crate) fn is_good_for(&self, name: &str) -> bool {
        let current = self.current.load();
        let certificate =
            current.cert.first().and_then(|leaf| ParsedCertificate::try_from(leaf).ok());
        let has_name = certificate
            .zip(name.try_into().ok())
            .is_some_and(|(certificate, name)| verify_server_name(&certificate, &name).is_ok());
        has_name && *self.trusted_until.lock() > Some(SystemTime::now().into())
    }

    /// Answers these challenges from now on, both over HTTP and in a TLS handshake.
    pub(crate) fn set_challenges(&self, challenges: &[Challenge]) -> Result<()> {
        let with_certificate = |it: &Challenge| Ok((it.clone(), it.certificate()?.into()));
        self.challenges
            .store(challenges.iter().map(with_certificate).collect::<Result<Vec<_>>>()?.into());
        Ok(())
    }

    pub(crate) fn answer_to(&self, token: &str) -> Option<String> {
        self.challenges
            .load()
            .iter()
            .find(|(it, _)| it.token == token)
            .map(|(it, _)| it.answer.clone())
    }

    /// Returns true if this certificate chain is the one currently being served.
    pub(crate) fn is(&self, certificate_and_key: &CertificateAndKey) -> bool {
        self.current.load().cert == certificate_and_key.key.cert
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
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        if !hello.alpn().is_some_and(|mut offered| offered.any(|it| it == ACME_PROTOCOL.as_bytes()))
        {
            return Some(self.current.load_full());
        }
        let challenges = self.challenges.load();
        challenges
            .iter()
            .find(|(it, _)| Some(&*it.domain) == hello.server_name())
            .map(|(_, key)| key.clone())
    }
}

/// The key is on P-256, because signing with the default curve, P-384, is much slower.
pub(crate) fn generate_key() -> Result<rcgen::KeyPair> {
    Ok(rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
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
        let key = generate_key()?;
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
            assert_eq!(read_validity(certificate.der()).unwrap()[1], seconds);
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
