//! MACs, which let any front end check what another handed out, with no stored state.

use subtle::ConstantTimeEq;

use super::Secret;

/// Keyed BLAKE3 under a list of secrets: the first signs, and all verify.
///
/// Every kind of message starts with a prefix of its own, so that no MAC is good for two purposes.
pub(crate) struct Signer {
    signing: [u8; 32],
    retired: Vec<[u8; 32]>,
}

impl Signer {
    pub(crate) fn new(signing: &Secret, retired: &[Secret]) -> Self {
        let derive =
            |secret: &Secret| blake3::derive_key("muster signer 1", secret.expose().as_bytes());
        Self { signing: derive(signing), retired: retired.iter().map(derive).collect() }
    }

    pub(crate) fn sign<const N: usize>(&self, message: &[u8]) -> [u8; N] {
        mac(&self.signing, message)
    }

    pub(crate) fn verify<const N: usize>(&self, message: &[u8], tag: &[u8; N]) -> bool {
        // As one number, because a constant-time comparison of slices is slow byte by byte.
        let number = |tag: &[u8; N]| tag.iter().fold(0, |sum, &byte| sum << 8 | u128::from(byte));
        let signed_by = |key| number(&mac(key, message)).ct_eq(&number(tag)).into();
        signed_by(&self.signing) || self.retired.iter().any(signed_by)
    }
}

fn mac<const N: usize>(key: &[u8; 32], message: &[u8]) -> [u8; N] {
    const { assert!(N <= 16) };
    let hash = blake3::keyed_hash(key, message);
    std::array::from_fn(|index| hash.as_bytes()[index])
}

#[cfg(test)]
impl Signer {
    pub(crate) fn for_tests() -> Self {
        Self::new(&"a secret for the tests".to_owned().into(), &[])
    }
}
