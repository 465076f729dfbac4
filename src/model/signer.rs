//! Signs and verifies messages with a MAC. Any front end can verify a ticket or claim that another one
//! issued, without storing anything about it.

use subtle::ConstantTimeEq;

use super::Secret;

/// Computes MACs with keyed BLAKE3. It signs with the current secret, and accepts a MAC made with the current
/// secret or with a retired one.
///
/// Each kind of message must start with its own prefix, so that a MAC for one kind is not valid for another.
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
        // Tags are compared as one `u128`, because a constant-time comparison of slices goes byte by byte and
        // is slow.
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
