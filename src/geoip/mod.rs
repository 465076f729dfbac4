//! Finds the country and the network operator of an IP address, in the MaxMind DB (`.mmdb`) files that the
//! settings name.
//!
//! `countries` reads `geoip.database`, and `operators` reads `geoip.asn_database`. Both open and validate
//! their file with `mmdb`.

mod countries;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod mmdb;
mod operators;

pub(crate) use self::countries::CountryDatabase;
pub(crate) use self::operators::AsnDatabase;
