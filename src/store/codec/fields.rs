//! Encodes and decodes the tagged fields of a listing or a patch. The ranges of tags below are repeated in
//! `store/redis/lua/record.lua`.
//!
//! | Tags | Fields | When the server registers again |
//! |---|---|---|
//! | 1–63 | Fields that the server reports about itself | They are replaced |
//! | 64–71 | The digests of its large fields | They are replaced |
//! | 128–191 | Fields that the tracker sets | They are kept |
//! | 192–255 | Fields that the tracker sets once. To change one, a patch clears it first | They are kept |
//!
//! Give a new field the next free tag in its range. Earlier releases preserve a field whose tag they do not
//! know.

use std::sync::Arc;

use arrayvec::ArrayVec;
use bytes::Buf;
use strum::EnumCount;

use super::{read_sized, write_sized};
use crate::model::{
    AnsweredFields, BoundedText, Endpoint, HeldSeats, Hostname, JoinCode, KeyHash, LanAddress,
    LargeField, LargeFieldValue, Markup, MetaPairs, Patch, Publisher, Queried, Reservation,
    ReservationId, SeatHolder, ServerDetails, StableId, Tags, Timestamp, UnknownField,
};

const NAME: u8 = 1;
const MAP: u8 = 2;
const MODE: u8 = 3;
const VERSION: u8 = 4;
const PLAYERS: u8 = 5;
const MAX_PLAYERS: u8 = 6;
const PASSWORD: u8 = 7;
/// The value is a series of keys and values, each prefixed with its two-byte length.
const META: u8 = 8;
const ID: u8 = 9;
/// The value is the 16-byte hash of the publisher's token, followed by the publisher's name.
const PUBLISHER: u8 = 10;
const BOTS: u8 = 11;
/// The value is the server's `tags` (its labels), with a line break after each.
const TAGS: u8 = 12;
const PRIVATE: u8 = 13;
const JOINABLE: u8 = 14;
const LAN: u8 = 15;
const MARKUP: u8 = 16;
const RELAY_ONLY: u8 = 17;
const DRAINING: u8 = 18;
const ACCOUNT: u8 = 19;
const QUERY_PORT: u8 = 20;
const HOSTNAME: u8 = 21;
const FIRST_LARGE: u8 = 64;
const AFTER_LARGE: u8 = FIRST_LARGE + LargeField::COUNT as u8;
const REACHABLE: u8 = UnknownField::FIRST_TRACKER_TAG;
const OUTSIDE_PORT: u8 = 129;
const LAST_PULSE: u8 = 130;
const ROUND_TRIP: u8 = 131;
const FIRST_SEEN: u8 = 132;
/// The value is a series of reservations, each as [`reservation`] encodes it.
const HELD_SEATS: u8 = 133;
/// The value is `answered fields(1) query port(2) hostname`.
const QUERIED: u8 = 134;
const CODE: u8 = 192;

/// Encodes a patch. A field that the patch clears is written with an empty value.
pub(crate) fn patch(patch: &Patch) -> Vec<u8> {
    let mut out = Vec::new();
    for_each_field(patch, &mut |tag, value| write_field(tag, value, &mut out));
    out
}

/// Appends the encoded fields of `details`, omitting those that are empty.
pub(super) fn write(details: &ServerDetails, out: &mut Vec<u8>) {
    for_each_field(&details.to_patch(), &mut |tag, value| {
        if !value.is_empty() {
            write_field(tag, value, out);
        }
    });
    for UnknownField { tag, value } in details.unknown_fields() {
        write_field(*tag, value, out);
    }
}

fn write_field(tag: u8, value: &[u8], out: &mut Vec<u8>) {
    out.push(tag);
    write_sized(value, out);
}

/// Calls `visit` with the tag and encoded value of each field that `patch` sets, in tag order. A count of
/// zero and a flag that is `false` are encoded as empty values.
fn for_each_field(patch: &Patch, visit: &mut dyn FnMut(u8, &[u8])) {
    let count = |count: u16| {
        ArrayVec::<u8, 2>::from_iter(count.to_be_bytes().into_iter().filter(|_| count > 0))
    };
    let flag = |is_set: bool| if is_set { &[1][..] } else { &[] };
    let mut field =
        |tag, value: Option<&[u8]>| value.into_iter().for_each(|value| visit(tag, value));
    field(NAME, patch.name.as_deref().map(str::as_bytes));
    field(MAP, patch.map.as_deref().map(str::as_bytes));
    field(MODE, patch.mode.as_deref().map(str::as_bytes));
    field(VERSION, patch.version.as_deref().map(str::as_bytes));
    field(PLAYERS, patch.players.map(count).as_deref());
    field(MAX_PLAYERS, patch.max_players.map(count).as_deref());
    field(PASSWORD, patch.password.map(flag));
    field(META, patch.meta.as_ref().map(meta_bytes).as_deref());
    field(ID, patch.id.as_ref().map(|id| &id.0[..]));
    let publisher = |it: &Publisher| [&it.token.0, it.name.as_bytes()].concat();
    field(PUBLISHER, patch.publisher.as_deref().map(publisher).as_deref());
    field(BOTS, patch.bots.map(count).as_deref());
    field(TAGS, patch.tags.as_ref().map(|tags| tags.as_lines().as_bytes()));
    field(PRIVATE, patch.private.map(flag));
    field(JOINABLE, patch.joinable.map(flag));
    field(LAN, patch.lan.map(lan_bytes).as_deref());
    field(MARKUP, patch.markup.map(|markup| count(markup as u16)).as_deref());
    field(RELAY_ONLY, patch.relay_only.map(flag));
    field(DRAINING, patch.draining.map(flag));
    field(ACCOUNT, patch.account.as_ref().map(|account| account.as_str().as_bytes()));
    field(QUERY_PORT, patch.query_port.map(count).as_deref());
    field(HOSTNAME, patch.hostname.as_ref().map(hostname_bytes));
    for (which, value) in patch.large.iter() {
        field(FIRST_LARGE + which as u8, Some(if value.is_empty() { &[] } else { value.digest() }));
    }
    field(REACHABLE, patch.reachable.map(u8::from).as_ref().map(std::slice::from_ref));
    field(OUTSIDE_PORT, patch.outside_port.map(count).as_deref());
    field(LAST_PULSE, patch.last_pulse.map(|at| at.0.to_be_bytes()).as_ref().map(|it| &it[..]));
    field(ROUND_TRIP, patch.round_trip_ms.map(count).as_deref());
    field(FIRST_SEEN, patch.first_seen.map(|at| at.0.to_be_bytes()).as_ref().map(|it| &it[..]));
    let seats_bytes = |seats: &HeldSeats| Vec::from_iter(seats.all().iter().flat_map(reservation));
    field(HELD_SEATS, patch.held_seats.as_ref().map(seats_bytes).as_deref());
    let queried =
        patch.queried.as_ref().map(|it| it.as_deref().map(queried_bytes).unwrap_or_default());
    field(QUERIED, queried.as_deref());
    field(CODE, patch.replaces_code.then_some(&[]));
    field(CODE, patch.code.as_ref().map(JoinCode::as_bytes));
}

fn meta_bytes(meta: &MetaPairs) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(meta.bytes() + 4 * meta.pairs().count());
    for (key, value) in meta.pairs() {
        write_sized(key.as_bytes(), &mut bytes);
        write_sized(value.as_bytes(), &mut bytes);
    }
    bytes
}

/// Encodes a reservation as `id(8) seats(2) expires_at(8) host(4) subnet(4)`.
pub(crate) fn reservation(&Reservation { id, seats, expires_at, holder }: &Reservation) -> Vec<u8> {
    let (host, subnet) = (holder.host.to_be_bytes(), holder.subnet.to_be_bytes());
    [&id.0[..], &seats.to_be_bytes(), &expires_at.0.to_be_bytes(), &host, &subnet].concat()
}

fn read_held_seats(mut bytes: &[u8]) -> Result<HeldSeats, bytes::TryGetError> {
    let mut reservations = Vec::new();
    while !bytes.is_empty() {
        reservations.push(Reservation {
            id: ReservationId(bytes.try_get_u64()?.to_be_bytes()),
            seats: bytes.try_get_u16()?,
            expires_at: Timestamp(bytes.try_get_u64()?),
            holder: SeatHolder { host: bytes.try_get_u32()?, subnet: bytes.try_get_u32()? },
        });
    }
    Ok(HeldSeats::new(reservations))
}

fn hostname_bytes(hostname: &Option<Hostname>) -> &[u8] {
    hostname.as_deref().unwrap_or_default().as_bytes()
}

fn read_hostname(bytes: &[u8]) -> Option<Hostname> {
    str::from_utf8(bytes).ok()?.parse().ok()
}

fn queried_bytes(Queried { answered, hostname, query_port }: &Queried) -> Vec<u8> {
    [&[answered.0][..], &query_port.unwrap_or(0).to_be_bytes(), hostname_bytes(hostname)].concat()
}

fn read_queried(bytes: &[u8]) -> Option<Queried> {
    let (&[answered, high, low], name) = bytes.split_first_chunk()?;
    Some(Queried {
        answered: AnsweredFields(answered),
        hostname: if name.is_empty() { None } else { Some(read_hostname(name)?) },
        query_port: Some(u16::from_be_bytes([high, low])).filter(|&port| port > 0),
    })
}

fn lan_bytes(lan: Option<LanAddress>) -> Vec<u8> {
    let mut bytes = Vec::new();
    lan.inspect(|lan| lan.get().write(&mut bytes));
    bytes
}

/// Decodes a listing's fields. Returns `None` if a known field is malformed, so that a damaged field is never
/// mistaken for an empty one.
pub(super) fn read(mut bytes: &[u8]) -> Option<Arc<ServerDetails>> {
    let (mut patch, mut unknown) = (Patch::default(), Vec::new());
    while let Ok(tag) = bytes.try_get_u8() {
        let value = read_sized(&mut bytes)?;
        let count = || value.try_into().ok().map(u16::from_be_bytes);
        let flag = || (value == [1]).then_some(true);
        match tag {
            NAME => patch.name = Some(BoundedText::cleaned(value)),
            MAP => patch.map = Some(BoundedText::cleaned(value)),
            MODE => patch.mode = Some(BoundedText::cleaned(value)),
            VERSION => patch.version = Some(BoundedText::cleaned(value)),
            PLAYERS => patch.players = Some(count()?),
            MAX_PLAYERS => patch.max_players = Some(count()?),
            PASSWORD => patch.password = Some(flag()?),
            META => patch.meta = Some(read_meta(value)?),
            ID => patch.id = Some(StableId(value.try_into().ok()?)),
            PUBLISHER => {
                let (&token, name) = value.split_first_chunk()?;
                let publisher =
                    Publisher { name: BoundedText::cleaned(name), token: KeyHash(token) };
                patch.publisher = Some(publisher.into());
            }
            BOTS => patch.bots = Some(count()?),
            TAGS => {
                let tags: Vec<_> = str::from_utf8(value).ok()?.lines().collect();
                patch.tags = Some(Tags::new(&tags).ok()?);
            }
            PRIVATE => patch.private = Some(flag()?),
            JOINABLE => patch.joinable = Some(flag()?),
            LAN => patch.lan = Some(Some(LanAddress::new(Endpoint::read(value)?)?)),
            // A later release may know more kinds of markup. Their codes are then shown as text.
            MARKUP => patch.markup = u8::try_from(count()?).ok().and_then(Markup::from_repr),
            RELAY_ONLY => patch.relay_only = Some(flag()?),
            DRAINING => patch.draining = Some(flag()?),
            ACCOUNT => patch.account = Some(str::from_utf8(value).ok()?.parse().ok()?),
            QUERY_PORT => patch.query_port = Some(count()?),
            HOSTNAME => patch.hostname = Some(Some(read_hostname(value)?)),
            FIRST_LARGE..AFTER_LARGE => {
                let digest = value.try_into().ok()?;
                patch.large.0[usize::from(tag - FIRST_LARGE)] =
                    Some(LargeFieldValue::without_text(digest));
            }
            REACHABLE => patch.reachable = Some(value == [1]),
            OUTSIDE_PORT => patch.outside_port = Some(count()?),
            LAST_PULSE => {
                patch.last_pulse = Some(Timestamp(u64::from_be_bytes(value.try_into().ok()?)))
            }
            ROUND_TRIP => patch.round_trip_ms = Some(count()?),
            FIRST_SEEN => {
                patch.first_seen = Some(Timestamp(u64::from_be_bytes(value.try_into().ok()?)))
            }
            HELD_SEATS => patch.held_seats = Some(read_held_seats(value).ok()?),
            QUERIED => patch.queried = Some(Some(read_queried(value)?.into())),
            CODE => patch.code = Some(JoinCode::new(value)?),
            _ => unknown.push(UnknownField { tag, value: value.into() }),
        }
    }
    Some(patch.into_details().with_unknown_fields(unknown))
}

fn read_meta(mut bytes: &[u8]) -> Option<MetaPairs> {
    let mut pairs = Vec::new();
    while !bytes.is_empty() {
        let mut text = || str::from_utf8(read_sized(&mut bytes)?).ok();
        pairs.push((text()?, text()?));
    }
    MetaPairs::new(pairs).ok()
}
