//! The fuzz target for this folder, which [`crate::fuzz`] calls.

use super::keys::KeySet;
use crate::config::AccountSettings;

/// Parses `bytes` as a key set, and as a token. Nobody knows the secret, so no token may pass.
pub(crate) fn keys_and_token(bytes: &[u8]) {
    let keys = KeySet::parse(bytes)
        .ok()
        .into_iter()
        .chain(KeySet::of_secret(&crate::model::Secret::generate()));
    keys.for_each(|keys| assert!(keys.verify(bytes, &AccountSettings::default()).is_err()));
}
