//! The fuzz target for this folder, which [`crate::fuzz`] calls.

use super::{AsnDatabase, CountryDatabase};
use crate::model::Endpoint;

pub(crate) fn databases(bytes: &[u8]) {
    let addresses = [Endpoint::LOWEST.ip, Endpoint::HIGHEST.ip];
    if let Ok(database) = CountryDatabase::read(bytes.into()) {
        _ = addresses.map(|ip| database.location(ip));
    }
    if let Ok(database) = AsnDatabase::read(bytes.into()) {
        _ = addresses.map(|ip| database.operator(ip));
    }
}
