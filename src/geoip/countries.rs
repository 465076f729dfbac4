//! Looks up the country and continent of an IP address in a MaxMind DB (`.mmdb`) file.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, ensure};
use maxminddb::PathElement::{self, Key};
use serde::de::IgnoredAny;

use super::mmdb::{self, MmdbReader, MmdbRecord};
use crate::model::{Country, GeoLocation, Ip};

type MmdbPaths = &'static [&'static [PathElement<'static>]];

/// The paths at which database vendors store the country code, tried in order. The first is used by MaxMind
/// and DB-IP, the second by ip-location-db and IPinfo Lite, and the third by IPinfo's other databases.
const COUNTRY: MmdbPaths = &[
    &[Key("country"), Key("iso_code")],
    &[Key("country_code")],
    &[Key("country")],
    &[Key("registered_country"), Key("iso_code")],
];
const CONTINENT: MmdbPaths =
    &[&[Key("continent"), Key("code")], &[Key("continent_code")], &[Key("continent")]];

pub(crate) struct CountryDatabase {
    reader: MmdbReader,
    hash: blake3::Hash,
}

impl CountryDatabase {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        Self::read(std::fs::read(path)?)
    }

    pub(crate) fn read(bytes: Vec<u8>) -> Result<Self> {
        let hash = blake3::hash(&bytes);
        let reader = mmdb::open(bytes)?;
        let has_countries = inspect(&reader)?;
        ensure!(has_countries, "it has no countries; use a country or city database");
        Ok(Self { reader, hash })
    }

    pub(crate) fn location(&self, ip: Ip) -> Option<GeoLocation> {
        location(&self.reader.lookup(ip.get()).ok()?)
    }
}

impl PartialEq for CountryDatabase {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

/// Validates the database by decoding every record, and returns whether any record has a country.
fn inspect(reader: &MmdbReader) -> Result<bool> {
    let (mut seen, mut has_countries) = (HashSet::new(), false);
    mmdb::for_each_network(reader, |position, record| {
        if seen.insert(position) {
            record.decode::<IgnoredAny>()?;
            has_countries = has_countries || location(record).is_some();
        }
        Ok(())
    })?;
    Ok(has_countries)
}

fn location(record: &MmdbRecord<'_>) -> Option<GeoLocation> {
    let codes =
        |paths: MmdbPaths| paths.iter().filter_map(|path| record.decode_path::<&str>(path).ok()?);
    let country = codes(COUNTRY).find_map(Country::new)?;
    let continent = codes(CONTINENT).find_map(|code| code.parse().ok());
    Some(GeoLocation { country, continent: continent.or_else(|| country.continent()) })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn encode(value: &Value) -> Vec<u8> {
        let text = |text: &str| [&[0x40 | text.len() as u8], text.as_bytes()].concat();
        match value {
            Value::String(string) => text(string),
            Value::Object(fields) => {
                let pairs =
                    fields.iter().flat_map(|(key, value)| [text(key), encode(value)].concat());
                [0xe0 | fields.len() as u8].into_iter().chain(pairs).collect()
            }
            number => vec![0xa1, number.as_u64().unwrap() as u8],
        }
    }

    /// Builds and loads a database whose only entry maps 0.0.0.0/1 to `record`.
    fn load(record: &Value) -> Result<CountryDatabase> {
        let tree = [0, 0, 17, 0, 0, 1];
        let mut metadata = encode(&json!({
            "binary_format_major_version": 2, "binary_format_minor_version": 0, "ip_version": 4,
            "database_type": "test", "description": {"en": "test"}, "record_size": 24,
        }));
        // `encode` cannot produce these types, so they are given as raw bytes: an empty array, a 64-bit
        // number and a 32-bit number.
        for (key, value) in
            [("languages", &[0, 4][..]), ("build_epoch", &[1, 2, 1]), ("node_count", &[0xc1, 1])]
        {
            metadata[0] += 1;
            metadata.extend([&encode(&json!(key)), value].concat());
        }
        let parts = [&tree[..], &[0; 16], &encode(record), b"\xab\xcd\xefMaxMind.com", &metadata];
        CountryDatabase::read(parts.concat())
    }

    #[test]
    fn every_maker_s_layout_is_read_and_its_continent_comes_before_the_table_s() {
        for (record, continent) in [
            (json!({"country": {"iso_code": "TR"}, "continent": {"code": "EU"}}), "EU"),
            (json!({"registered_country": {"iso_code": "TR"}}), "AS"),
            (json!({"country_code": "TR"}), "AS"),
            (json!({"country": "TR", "continent": "EU"}), "EU"),
            (
                json!({"country": "Turkey", "country_code": "TR", "continent": "Europe", "continent_code": "EU"}),
                "EU",
            ),
        ] {
            let database = load(&record).unwrap();
            let location = |ip: &str| database.location(ip.parse().unwrap());
            let expected = GeoLocation {
                country: Country::new("TR").unwrap(),
                continent: continent.parse().ok(),
            };
            assert_eq!(location("1.2.3.4"), Some(expected), "{record}");
            assert_eq!((location("200.0.0.1"), location("2001:db8::1")), (None, None));
        }
    }

    #[test]
    fn a_database_of_another_kind_is_refused() {
        let error = load(&json!({"asn": 13})).err().unwrap();
        assert!(error.to_string().contains("no countries"), "{error:#}");
    }
}
