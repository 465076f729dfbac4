//! Encodes and decodes listings in the binary format that the data directory, Redis and the Lua scripts
//! share. This file handles a record's name (its key in the store) and header, and `fields.rs` handles its
//! tagged fields. Numbers are big-endian, and the sizes in parentheses are in bytes.
//!
//! ```text
//! name     "4c0000207:mygame:1e61"     family and host, game, rest of the address and port
//! record   keys listing
//! keys     '-', or 'K' current(16) previous(16)      the hashes of its keys, if it has any
//! listing  protocol(1) registration(8) registered_at(8) ttl_ms(4) fields
//! fields   any × (tag(1) length(2) bytes)
//! ```
//!
//! A stored listing omits its empty fields. A patch is also encoded as `fields`, and there an empty value
//! means "clear this field".

mod fields;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{LazyLock, Once};

use bytes::Buf;
use quick_cache::sync::Cache;
use strum::IntoEnumIterator;

pub(crate) use self::fields::{patch, reservation};
use crate::model::{
    Endpoint, Game, KeyHash, KeyHashes, LargeField, LargeFieldValue, Listing, ListingId,
    ProtocolNumber, RegistrationId, Timestamp,
};

const WITH_KEYS: u8 = b'K';
const WITHOUT_KEYS: u8 = b'-';

/// Appends the name under which the server's record is stored. Names sort by subnet, then host, then game, so
/// the servers that one quota counts form a contiguous range of names.
pub(crate) fn write_name(id: &ListingId, out: &mut Vec<u8>) {
    let mut write = |family: u8, host: &[u8], interface: &[u8]| {
        out.push(family);
        write_hex(host, out);
        out.push(b':');
        out.extend(id.game.as_str().as_bytes());
        out.push(b':');
        write_hex(interface, out);
        write_hex(&id.endpoint.port.to_be_bytes(), out);
    };
    match id.endpoint.ip.get() {
        IpAddr::V4(ip) => write(b'4', &ip.octets(), &[]),
        IpAddr::V6(ip) => write(b'6', &ip.octets()[..8], &ip.octets()[8..]),
    }
}

fn write_hex(bytes: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + 2 * bytes.len(), 0);
    hex::encode_to_slice(bytes, &mut out[start..]).expect("there is room for two digits a byte");
}

pub(crate) fn name(id: &ListingId) -> Vec<u8> {
    let mut name = Vec::with_capacity(64);
    write_name(id, &mut name);
    name
}

pub(crate) fn read_name(name: &[u8]) -> Option<ListingId> {
    let (family, name) = str::from_utf8(name).ok()?.split_at_checked(1)?;
    let (host, name) = name.split_once(':')?;
    let (game, name) = name.split_once(':')?;
    let (interface, port) = name.split_at_checked(name.len().checked_sub(4)?)?;
    let number = |digits| u64::from_str_radix(digits, 16).ok();
    let ip: IpAddr = match family {
        "4" => Ipv4Addr::from_bits(number(host)?.try_into().ok()?).into(),
        "6" => {
            Ipv6Addr::from_bits(u128::from(number(host)?) << 64 | u128::from(number(interface)?))
                .into()
        }
        _ => return None,
    };
    let endpoint = Endpoint { ip: ip.into(), port: number(port)?.try_into().ok()? };
    Some(ListingId { endpoint, game: shared(game)? })
}

/// Parses a game's name through a cache, so that all the servers of a game share one allocation of the name.
pub(crate) fn shared(name: &str) -> Option<Game> {
    static NAMES: LazyLock<Cache<Game, Game>> = LazyLock::new(|| Cache::new(4096));
    NAMES.get(name).or_else(|| {
        let game: Game = name.parse().ok()?;
        NAMES.insert(game.clone(), game.clone());
        Some(game)
    })
}

pub(crate) fn record(listing: &Listing, keys: Option<KeyHashes>) -> Vec<u8> {
    let mut out = Vec::with_capacity(192);
    out.push(if keys.is_some() { WITH_KEYS } else { WITHOUT_KEYS });
    out.extend(keys.iter().flat_map(|keys| [keys.current.0, keys.previous.0]).flatten());
    out.push(listing.protocol.0);
    out.extend(listing.registration.0);
    out.extend(listing.registered_at.0.to_be_bytes());
    out.extend(listing.ttl_ms.to_be_bytes());
    fields::write(&listing.details, &mut out);
    out
}

/// What a stored record contains: a listing, and the hashes of its keys if it has any.
pub(crate) type RecordContents = (Listing, Option<KeyHashes>);

pub(crate) fn read_record(id: ListingId, mut record: &[u8]) -> Option<RecordContents> {
    let kind = record.try_get_u8().ok()?;
    let mut key = || record.try_get_u128().ok().map(|hash| KeyHash(hash.to_be_bytes()));
    let keys = match kind {
        WITHOUT_KEYS => None,
        WITH_KEYS => Some(KeyHashes { current: key()?, previous: key()? }),
        _ => return None,
    };
    Some((read_listing(id, record)?, keys))
}

/// Decodes a listing. Its large fields have only their digests, and [`with_texts`] attaches the texts.
pub(crate) fn read_listing(id: ListingId, mut bytes: &[u8]) -> Option<Listing> {
    let listing = Listing {
        id,
        protocol: ProtocolNumber(bytes.try_get_u8().ok()?),
        registration: RegistrationId(bytes.try_get_u64().ok()?.to_be_bytes()),
        registered_at: Timestamp(bytes.try_get_u64().ok()?),
        ttl_ms: bytes.try_get_u32().ok()?,
        details: fields::read(bytes)?,
    };
    if listing.protocol.known().is_none() {
        static WARNING: Once = Once::new();
        WARNING.call_once(|| {
            tracing::warn!("the store has servers of a later release's protocol; they are kept, but not listed here");
        });
    }
    Some(listing)
}

/// Replaces each of the listing's large fields with the value that `find` returns for it, which should
/// include the text. If `find` returns `None`, the field is cleared.
pub(crate) fn with_texts(
    listing: &mut Listing,
    mut find: impl FnMut(LargeField, &LargeFieldValue) -> Option<LargeFieldValue>,
) {
    if !listing.details.large().is_empty() {
        let mut large = listing.details.large().clone();
        for (field, value) in LargeField::iter().zip(&mut large.0) {
            *value = value.as_ref().and_then(|value| find(field, value));
        }
        listing.details = listing.details.with_large_fields(large);
    }
}

/// Appends a two-byte length and then `bytes`. The limits on fields keep every value below 64 KiB.
pub(crate) fn write_sized(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend((bytes.len() as u16).to_be_bytes());
    out.extend(bytes);
}

pub(crate) fn read_sized<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = bytes.try_get_u16().ok()?;
    bytes.split_off(..length.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{HeldSeats, Reservation, ReservationId, SeatHolder};
    use crate::model::{
        LanAddress, LargeFieldValues, Markup, MetaPairs, Patch, Publisher, Shard, StableId, Tags,
    };
    use crate::testing::{listing, server};

    /// Data that released versions wrote must stay readable, so change the expected bytes in these tests only
    /// together with a migration.
    #[test]
    fn names_are_fixed() {
        for (address, text, shard) in [
            ("192.0.2.7:7777", "4c0000207:my.game:1e61", 44),
            ("[2001:db8:1:2::9]:1", "620010db800010002:my.game:00000000000000090001", 42),
        ] {
            let id = server("my.game", address);
            assert_eq!(name(&id), text.as_bytes());
            assert_eq!(Shard::of(id.endpoint.ip).number(), shard);
            assert_eq!(read_name(text.as_bytes()), Some(id));
        }
    }

    #[test]
    fn records_are_fixed() {
        let patch = Patch {
            name: "é".parse().ok(),
            map: "a".parse().ok(),
            mode: "b".parse().ok(),
            version: "c".parse().ok(),
            players: Some(9),
            max_players: Some(8),
            bots: Some(2),
            password: Some(true),
            markup: Some(Markup::Daemon),
            private: Some(true),
            joinable: Some(true),
            relay_only: Some(true),
            meta: MetaPairs::new(vec![("k", "v")]).ok(),
            tags: Tags::new(&["a", "b"]).ok(),
            large: LargeFieldValues([None, None, Some(LargeFieldValue::stored(b"mod\n"))]),
            lan: LanAddress::parse("10.0.0.1:2").ok(),
            id: Some(StableId([9; 16])),
            publisher: Some(
                Publisher { name: "x".parse().unwrap(), token: KeyHash([7; 16]) }.into(),
            ),
            reachable: Some(false),
            round_trip_ms: Some(4),
            outside_port: Some(3),
            code: "K7QM2XWD".parse().ok(),
            replaces_code: false,
            last_pulse: Some(Timestamp(5)),
            query_port: Some(27016),
            hostname: Some("a.example".parse().ok()),
            queried: Some(Some(
                crate::model::Queried {
                    answered: crate::model::AnsweredFields(5),
                    hostname: "b.example".parse().ok(),
                    query_port: Some(9),
                }
                .into(),
            )),
            first_seen: Some(Timestamp(6)),
            draining: Some(true),
            account: "u".parse().ok(),
            held_seats: Some(HeldSeats::new(vec![Reservation {
                id: ReservationId([1; 8]),
                seats: 2,
                expires_at: Timestamp(3),
                holder: SeatHolder { host: 4, subnet: 5 },
            }])),
        };
        let listing = Listing { details: patch.into_details(), ..listing("g", "192.0.2.7:7777") };
        let keys = Some(KeyHashes { current: KeyHash::of(b"key"), previous: KeyHash([7; 16]) });
        let stored = concat!(
            "4b a31145ff38be14f8710d054ba64b77a1 07070707070707070707070707070707",
            "00 6162636465666768 00000000000003e8 0000ea60",
            "010002c3a9 02000161 03000162 04000163 0500020009 0600020008 07000101 08000600016b000176",
            "09001009090909090909090909090909090909 0a00110707070707070707070707070707070778",
            "0b00020002 0c0004610a620a 0d000101 0e000101 0f00060a0000010002 1000020003 11000101",
            "12000101 13000175 1400026988 150009612e6578616d706c65 420006f5cc225f7c96",
            "80000100 8100020003 8200080000000000000005 8300020004 8400080000000000000006",
            "85001a 0101010101010101 0002 0000000000000003 00000004 00000005",
            "86000c 05 0009 622e6578616d706c65 c000084b37514d32585744",
        );
        let stored = hex::decode(stored.replace(' ', "")).unwrap();
        assert_eq!(hex::encode(record(&listing, keys)), hex::encode(&stored));
        assert_eq!(read_record(listing.id.clone(), &stored), Some((listing, keys)));
    }

    #[test]
    fn an_unknown_field_is_written_back_and_a_damaged_known_one_is_not_read_as_empty() {
        let plain = listing("g", "192.0.2.7:7777");
        let with = |field: &[u8]| [&record(&plain, None), field].concat();
        let (read, _) = read_record(plain.id.clone(), &with(&[63, 0, 1, 7])).unwrap();
        assert_eq!(record(&read, None), with(&[63, 0, 1, 7]));
        assert_eq!(read_record(plain.id.clone(), &with(&[5, 0, 1, 7])), None);
    }
}
