//! This folder's part of [`crate::fuzz`].

use std::sync::Arc;

use super::Shown;
use super::geoip::GeoIp;
use super::row::{OwnedRow, meta_value};
use crate::model::{Details, Endpoint, Protocol, plain};

/// Whatever a server says, its row's texts are read back as they were meant.
pub(crate) fn row(details: Arc<Details>) {
    for second in [None, Some(Endpoint::HIGHEST)] {
        let shown =
            Shown { endpoint: Endpoint::LOWEST, second, details: details.clone(), place: None };
        let row = OwnedRow::new(Protocol::Native, shown);
        assert_eq!(row.view().shown().second, second);
        for (key, value) in details.meta.pairs() {
            assert_eq!(meta_value(&row.pairs, key), Some(plain(value).as_bytes()));
        }
    }
}

pub(crate) fn country_database(bytes: &[u8]) {
    if let Ok(database) = GeoIp::read(bytes.into()) {
        database.place(Endpoint::LOWEST.ip);
        database.place(Endpoint::HIGHEST.ip);
    }
}
