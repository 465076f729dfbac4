//! The stored form of the fields that format 2 added. `lua/extras.lua` has the same tags.

use std::sync::Arc;

use bytes::Buf;

use super::{read_sized, write_sized};
use crate::model::{
    Endpoint, Extras, JoinCode, KeyHash, Lan, Large, Publisher, StableId, Tags, Text,
};

const ID: u8 = 1;
/// The hash of the token, and then the name.
const PUBLISHER: u8 = 2;
const REACHABLE: u8 = 3;
const BOTS: u8 = 4;
/// Each ends with a line break.
const TAGS: u8 = 5;
/// The digest of the description. Those of the other large fields follow.
const FIRST_LARGE: u8 = 6;
const PRIVATE: u8 = 9;
const JOINABLE: u8 = 10;
const LAN: u8 = 11;
const CODE: u8 = 12;
const OUTSIDE_PORT: u8 = 13;

pub(super) fn write(extras: &Extras, out: &mut Vec<u8>) {
    let mut write = |tag, bytes: &[u8]| {
        out.push(tag);
        write_sized(bytes, out);
    };
    if let Some(id) = extras.id {
        write(ID, &id.0);
    }
    if let Some(publisher) = &extras.publisher {
        write(PUBLISHER, &[&publisher.token.0, publisher.name.as_bytes()].concat());
    }
    if let Some(reachable) = extras.reachable {
        write(REACHABLE, &[reachable.into()]);
    }
    if let Some(bots) = extras.bots {
        write(BOTS, &bots.to_be_bytes()[..if bots == 0 { 0 } else { 2 }]);
    }
    if let Some(tags) = &extras.tags {
        write(TAGS, tags.as_lines().as_bytes());
    }
    for (field, value) in extras.large() {
        write(FIRST_LARGE + field as u8, if value.is_empty() { &[] } else { value.digest() });
    }
    let Some(joining) = &extras.joining else { return };
    for (tag, flag) in [(PRIVATE, joining.private), (JOINABLE, joining.joinable)] {
        if let Some(is_set) = flag {
            write(tag, if is_set { &[1] } else { &[] });
        }
    }
    if let Some(lan) = joining.lan {
        let mut bytes = Vec::new();
        lan.inspect(|lan| lan.get().write(&mut bytes));
        write(LAN, &bytes);
    }
    if let Some(code) = joining.code {
        write(CODE, code.as_bytes());
    }
    if let Some(port) = joining.outside_port {
        write(OUTSIDE_PORT, &port.to_be_bytes());
    }
}

/// An unknown tag is a later release's, and what cannot be read must not be read as empty.
pub(super) fn read(mut bytes: &[u8]) -> Option<Extras> {
    let mut extras = Extras::default();
    while let Ok(tag) = bytes.try_get_u8() {
        let value = read_sized(&mut bytes)?;
        match tag {
            ID => extras.id = Some(StableId(value.try_into().ok()?)),
            PUBLISHER => {
                let (&token, name) = value.split_first_chunk()?;
                let publisher = Publisher { name: Text::cleaned(name), token: KeyHash(token) };
                extras.publisher = Some(Arc::new(publisher));
            }
            REACHABLE => extras.reachable = Some(value == [1]),
            BOTS => extras.bots = Some(u16::from_be_bytes(value.try_into().ok()?)),
            TAGS => {
                let tags: Vec<_> = str::from_utf8(value).ok()?.lines().collect();
                extras.tags = Some(Tags::new(&tags).ok()?);
            }
            PRIVATE => extras.joining_mut().private = Some((value == [1]).then_some(true)?),
            JOINABLE => extras.joining_mut().joinable = Some((value == [1]).then_some(true)?),
            LAN => extras.joining_mut().lan = Some(Some(Lan::new(Endpoint::read(value)?)?)),
            CODE => extras.joining_mut().code = Some(JoinCode::new(value)?),
            OUTSIDE_PORT => {
                extras.joining_mut().outside_port =
                    Some(u16::from_be_bytes(value.try_into().ok()?));
            }
            _ => {
                let field = extras.large.get_mut(usize::from(tag.checked_sub(FIRST_LARGE)?))?;
                *field = Some(Large::without_text(value.try_into().ok()?));
            }
        }
    }
    Some(extras)
}
