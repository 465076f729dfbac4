//! Looks up the network operator (ASN) of an IP address.
//!
//! The file is converted to sorted ranges when it is loaded. They take less memory than the file, and a
//! look-up decodes nothing, which matters when an admin groups a million servers.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ipnet::IpNet;
use maxminddb::PathElement::Key;

use super::mmdb::{self, MmdbRecord};
use crate::config::Settings;
use crate::model::{Asn, BoundedText, Ip, Network};

type OperatorName = BoundedText<100>;

/// The addresses from `first` to `last`, each given as its first 64 bits.
struct OperatorRange {
    first: u64,
    last: u64,
    asn: Asn,
}

#[derive(Default)]
pub(crate) struct AsnDatabase {
    v4: Vec<OperatorRange>,
    v6: Vec<OperatorRange>,
    names: HashMap<Asn, OperatorName>,
}

impl AsnDatabase {
    /// Reads `geoip.asn_database`, if it is set. This may block for seconds.
    pub(crate) fn load(settings: &Settings) -> Result<Option<Arc<Self>>> {
        let Some(path) = &settings.geoip.asn_database else { return Ok(None) };
        let database = std::fs::read(path).map_err(Into::into).and_then(Self::read);
        let context = || format!("geoip.asn_database: cannot use {}", path.display());
        Ok(Some(database.with_context(context)?.into()))
    }

    pub(crate) fn read(bytes: Vec<u8>) -> Result<Self> {
        let (mut database, mut by_position) = (Self::default(), HashMap::new());
        mmdb::for_each_network(&mmdb::open(bytes)?, |position, record| {
            if let Entry::Vacant(unread) = by_position.entry(position) {
                let operator = read_operator(record);
                unread.insert(operator.as_ref().map(|&(asn, _)| asn));
                database.names.extend(operator);
            }
            if let Some(asn) = by_position[&position] {
                let network = record.network()?;
                database.add(IpNet::new(network.ip(), network.prefix())?.into(), asn);
            }
            Ok(())
        })?;
        ensure!(
            !database.names.is_empty(),
            "it has no network operators; use an ASN database, and not a country or city database"
        );
        for ranges in [&mut database.v4, &mut database.v6] {
            ranges.sort_unstable_by_key(|range| range.first);
            ranges.shrink_to_fit();
        }
        Ok(database)
    }

    /// Adds a network, or extends the previous range if the network continues it.
    fn add(&mut self, network: Network, asn: Asn) {
        let first = network.first().leading_bits();
        let last = first | u64::MAX.checked_shr(network.get().prefix_len().into()).unwrap_or(0);
        let ranges = if network.first().get().is_ipv4() { &mut self.v4 } else { &mut self.v6 };
        match ranges.last_mut() {
            Some(range) if range.asn == asn && range.last.checked_add(1) == Some(first) => {
                range.last = last
            }
            _ => ranges.push(OperatorRange { first, last, asn }),
        }
    }

    pub(crate) fn operator(&self, ip: Ip) -> Option<Asn> {
        let (ranges, bits) =
            (if ip.get().is_ipv4() { &self.v4 } else { &self.v6 }, ip.leading_bits());
        let range = ranges[..ranges.partition_point(|range| range.first <= bits)].last()?;
        (bits <= range.last).then_some(range.asn)
    }

    /// Returns the operator's name, which may be empty, or `None` if the database has no address of it.
    pub(crate) fn name(&self, asn: Asn) -> Option<&str> {
        self.names.get(&asn).map(|name| &**name)
    }
}

/// Reads a record in the layout of MaxMind, DB-IP and ip-location-db, where the ASN is a number, or in that of
/// IPinfo, where it is text such as `AS174`.
fn read_operator(record: &MmdbRecord<'_>) -> Option<(Asn, OperatorName)> {
    let text = |key| record.decode_path::<&str>(&[Key(key)]).ok().flatten();
    let number = |key| record.decode_path::<u32>(&[Key(key)]).ok().flatten();
    let asn = match number("autonomous_system_number") {
        Some(number) => Asn::new(number)?,
        None => text("asn")?.parse().ok()?,
    };
    let name = ["autonomous_system_organization", "as_name", "name"].into_iter().find_map(text);
    Some((asn, BoundedText::cleaned(name.unwrap_or_default().as_bytes())))
}

#[cfg(test)]
mod tests {
    use muster_rigs::{AsnLayout, asn_database};

    use super::*;

    #[test]
    fn both_layouts_give_each_address_its_operator() {
        let networks = [
            ("192.0.2.0/25", 1),
            ("192.0.2.128/26", 1),
            ("192.0.3.0/24", 70_000),
            ("2001:db8::/32", 3),
        ];
        for layout in [AsnLayout::Number, AsnLayout::Text] {
            let file = asn_database(
                layout,
                networks.map(|(network, asn)| (network.parse().unwrap(), asn)),
            );
            let database = AsnDatabase::read(file).unwrap();
            for (ip, expected) in [
                ("192.0.1.255", 0),
                ("192.0.2.0", 1),
                ("192.0.2.191", 1),
                ("192.0.2.192", 0),
                ("192.0.3.255", 70_000),
                ("192.0.4.0", 0),
                ("2001:db8:ffff::1", 3),
                ("2001:db9::", 0),
                ("c000:200::", 0),
            ] {
                assert_eq!(database.operator(ip.parse().unwrap()), Asn::new(expected), "{ip}");
            }
            let name = |number| database.name(Asn::new(number).unwrap());
            assert_eq!([name(3), name(4)], [Some("Operator 3"), None]);
        }
    }
}
