//! The stored form of a listing, which the data directory, Redis and the Lua scripts share.
//! Numbers are big-endian.
//!
//! ```text
//! name     "4c0000207:mygame:1e61"     family and host, game, rest of the address and port
//! record   length(1) keys listing      keys: nothing, or the current hash and the previous one
//! listing  protocol(1) registration(8) registered_at(8) ttl_ms(4) fields
//! fields   8 × (length(2) bytes) extras    in a patch, the length FFFF leaves a field as it is
//! extras   any × (tag(1) length(2) bytes)  format 2 only, by tag. In a patch, length 0 clears one
//! ```
//!
//! `extras.rs` gives the tags.

mod extras;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use bytes::Buf;
use quick_cache::sync::Cache;
use strum::IntoEnumIterator;

use crate::model::{
    Endpoint, Game, KeyHash, Keys, Large, LargeField, Listing, Meta, Patch, Protocol, Registration,
    ServerId, Text, Timestamp,
};

/// Raised by any change that an earlier release could not read.
pub(crate) const FORMAT: u32 = 2;
/// A store begins in this format, which every release reads, and leaves it when it must.
pub(crate) const FIRST_FORMAT: u32 = 1;
const UNCHANGED: u16 = u16::MAX;

pub(crate) fn check_format(stored: u32) -> anyhow::Result<()> {
    anyhow::ensure!(
        stored <= FORMAT,
        "it holds format {stored}, from a newer release; this one reads format {FORMAT}"
    );
    Ok(())
}

/// Names sort by subnet, host and game, so each quota counts one range of them.
pub(crate) fn write_name(id: &ServerId, out: &mut Vec<u8>) {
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

pub(crate) fn name(id: &ServerId) -> Vec<u8> {
    let mut name = Vec::with_capacity(64);
    write_name(id, &mut name);
    name
}

pub(crate) fn read_name(name: &[u8]) -> Option<ServerId> {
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
    Some(ServerId { endpoint, game: shared(game)? })
}

/// The servers of a game share one allocation of its name.
pub(crate) fn shared(name: &str) -> Option<Game> {
    static NAMES: LazyLock<Cache<Game, Game>> = LazyLock::new(|| Cache::new(4096));
    NAMES.get(name).or_else(|| {
        let game: Game = name.parse().ok()?;
        NAMES.insert(game.clone(), game.clone());
        Some(game)
    })
}

pub(crate) fn record(listing: &Listing, keys: Option<Keys>) -> Vec<u8> {
    let keys = keys.map(|keys| [keys.current.0, keys.previous.0].concat()).unwrap_or_default();
    [
        &[keys.len() as u8],
        keys.as_slice(),
        &[listing.protocol as u8],
        &listing.registration.0,
        &listing.registered_at.0.to_be_bytes(),
        &listing.ttl_ms.to_be_bytes(),
        &fields(&listing.details.to_patch()),
    ]
    .concat()
}

pub(crate) fn read_record(id: ServerId, record: &[u8]) -> Option<(Listing, Option<Keys>)> {
    let (&length, record) = record.split_first()?;
    let (keys, listing) = record.split_at_checked(length.into())?;
    let keys = match keys.as_chunks() {
        ([], []) => None,
        (&[current, previous], []) => {
            Some(Keys { current: KeyHash(current), previous: KeyHash(previous) })
        }
        _ => return None,
    };
    Some((read_listing(id, listing)?, keys))
}

/// Its large fields come without their texts: see [`with_texts`].
pub(crate) fn read_listing(id: ServerId, mut bytes: &[u8]) -> Option<Listing> {
    Some(Listing {
        id,
        protocol: Protocol::from_repr(bytes.try_get_u8().ok()?)?,
        registration: Registration(bytes.try_get_u64().ok()?.to_be_bytes()),
        registered_at: Timestamp(bytes.try_get_u64().ok()?),
        ttl_ms: bytes.try_get_u32().ok()?,
        details: read_fields(bytes)?.into_details(),
    })
}

/// Puts in place of each large field what `find` gives for it.
pub(crate) fn with_texts(
    listing: &mut Listing,
    mut find: impl FnMut(LargeField, &Large) -> Option<Large>,
) {
    if listing.details.extras().large().next().is_some() {
        listing.details = listing.details.with_extras(|extras| {
            for (field, value) in LargeField::iter().zip(&mut extras.large) {
                *value = value.as_ref().and_then(|value| find(field, value));
            }
        });
    }
}

pub(crate) fn fields(patch: &Patch) -> Vec<u8> {
    let meta = patch.meta.as_ref().map(|meta| {
        let mut pairs = Vec::new();
        for (key, value) in meta.pairs() {
            write_sized(key.as_bytes(), &mut pairs);
            write_sized(value.as_bytes(), &mut pairs);
        }
        pairs
    });
    let mut out = Vec::with_capacity(128);
    let mut write = |field: Option<&[u8]>| match field {
        Some(bytes) => write_sized(bytes, &mut out),
        None => out.extend(UNCHANGED.to_be_bytes()),
    };
    for text in [
        patch.name.as_deref(),
        patch.map.as_deref(),
        patch.mode.as_deref(),
        patch.version.as_deref(),
    ] {
        write(text.map(str::as_bytes));
    }
    for count in [patch.players, patch.max_players] {
        write(count.map(u16::to_be_bytes).as_ref().map(|bytes| &bytes[..]));
    }
    write(patch.password.map(u8::from).as_ref().map(std::slice::from_ref));
    write(meta.as_deref());
    extras::write(&patch.extras, &mut out);
    out
}

fn read_fields(mut bytes: &[u8]) -> Option<Patch> {
    let mut next = || read_sized(&mut bytes);
    Some(Patch {
        name: Some(Text::cleaned(next()?)),
        map: Some(Text::cleaned(next()?)),
        mode: Some(Text::cleaned(next()?)),
        version: Some(Text::cleaned(next()?)),
        players: Some(next()?.try_get_u16().ok()?),
        max_players: Some(next()?.try_get_u16().ok()?),
        password: Some(next()? == [1]),
        meta: Some(read_meta(next()?)?),
        extras: extras::read(bytes)?,
    })
}

fn read_meta(mut bytes: &[u8]) -> Option<Meta> {
    let mut pairs = Vec::new();
    while !bytes.is_empty() {
        let mut text = || str::from_utf8(read_sized(&mut bytes)?).ok();
        pairs.push((text()?, text()?));
    }
    Meta::new(pairs).ok()
}

/// Appends `bytes` after their length. The limits on fields keep everything below 64 KiB.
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
    use std::sync::Arc;

    use super::*;
    use crate::model::{Extras, Joining, Lan, Publisher, Shard, StableId, Tags};
    use crate::testing::{listing, server};

    /// Released data must keep opening: change these bytes only along with a migration.
    #[test]
    fn format_1_is_fixed() {
        for (address, text, shard) in [
            ("192.0.2.7:7777", "4c0000207:my.game:1e61", 44),
            ("[2001:db8:1:2::9]:1", "620010db800010002:my.game:00000000000000090001", 42),
        ] {
            let id = server("my.game", address);
            assert_eq!(name(&id), text.as_bytes());
            assert_eq!(Shard::of(id.endpoint.ip).number(), shard);
            assert_eq!(read_name(text.as_bytes()), Some(id));
        }

        let patch = Patch {
            name: "é".parse().ok(),
            players: Some(9),
            max_players: Some(8),
            password: Some(true),
            meta: Meta::new(vec![("k", "v")]).ok(),
            ..Patch::default()
        };
        let listing = Listing { details: patch.into_details(), ..listing("g", "192.0.2.7:7777") };
        let keys = Some(Keys { current: KeyHash::of(b"key"), previous: KeyHash([7; 16]) });
        let stored = concat!(
            "20a31145ff38be14f8710d054ba64b77a107070707070707070707070707070707",
            "00616263646566676800000000000003e80000ea60",
            "0002c3a90000000000000002000900020008000101000600016b000176",
        );
        assert_eq!(hex::encode(record(&listing, keys)), stored);
        assert_eq!(
            read_record(listing.id.clone(), &hex::decode(stored).unwrap()),
            Some((listing, keys))
        );
    }

    #[test]
    fn the_extras_of_format_2_are_fixed_and_a_later_one_is_not_passed_over() {
        let extras = Extras {
            id: Some(StableId([9; 16])),
            publisher: Some(
                Publisher { name: "x".parse().unwrap(), token: KeyHash([7; 16]) }.into(),
            ),
            reachable: Some(false),
            bots: Some(2),
            tags: Tags::new(&["a", "b"]).ok(),
            large: [None, None, Some(Large::stored(b"mod\n"))],
            joining: Some(Arc::new(Joining {
                private: Some(true),
                joinable: Some(true),
                lan: Lan::parse("10.0.0.1:2").ok(),
                code: "K7QM2XWD".parse().ok(),
                outside_port: Some(3),
            })),
        };
        let details = Patch { extras, ..Patch::default() }.into_details();
        let plain = listing("g", "192.0.2.7:7777");
        let listing = Listing { details, ..plain.clone() };
        let extras = concat!(
            "01001009090909090909090909090909090909",
            "0200110707070707070707070707070707070778",
            "03000100 0400020002 050004610a620a 080006f5cc225f7c96",
            "09000101 0a000101 0b00060a0000010002 0c00084b37514d32585744 0d00020003",
        );
        let stored = [record(&plain, None), hex::decode(extras.replace(' ', "")).unwrap()].concat();
        assert_eq!(hex::encode(record(&listing, None)), hex::encode(&stored));
        assert_eq!(read_record(plain.id.clone(), &stored), Some((listing, None)));
        assert_eq!(read_record(plain.id, &[&stored[..], &[14, 0, 0]].concat()), None);
    }
}
