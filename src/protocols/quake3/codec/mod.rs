//! Encodes and decodes the master protocol of Quake III and DarkPlaces. This file identifies a datagram's
//! type, `challenge` builds `getinfo`, `info` parses `infoResponse`, and `list` handles the queries. Every
//! datagram is four `FF` bytes followed by text:
//!
//! ```text
//! server  heartbeat TAG
//! master  getinfo CHALLENGE
//! server  infoResponse\n\key\value\key\value…
//! client  getservers [GAME] PROTOCOL [FILTER…]
//!         getserversExt GAME PROTOCOL [FILTER…]
//! ```

pub(crate) mod challenge;
mod info;
mod list;

pub(crate) use self::info::{GameDialect, InfoResponse};
pub(crate) use self::list::GetServersQuery;

pub(crate) const MAGIC: &[u8; 4] = &[0xff; 4];
/// The heartbeat tag of servers that send their game's name in `infoResponse`, so the tag implies no game.
pub(crate) const DARKPLACES: &str = "DarkPlaces";

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Quake3Request<'a> {
    Heartbeat { tag: &'a str },
    Info(InfoResponse<'a>),
    Query(GetServersQuery),
}

pub(crate) fn decode(datagram: &[u8]) -> Option<Quake3Request<'_>> {
    let message = datagram.strip_prefix(MAGIC)?;
    if let Some(pairs) = message.strip_prefix(b"infoResponse\n") {
        return InfoResponse::parse(pairs).map(Quake3Request::Info);
    }
    let mut words = str::from_utf8(message)
        .ok()?
        .split([' ', '\n', '\r', '\0'])
        .filter(|word| !word.is_empty());
    match words.next()? {
        "heartbeat" => Some(Quake3Request::Heartbeat { tag: words.next()? }),
        "getservers" => GetServersQuery::parse(words, false).map(Quake3Request::Query),
        "getserversExt" => GetServersQuery::parse(words, true).map(Quake3Request::Query),
        _ => None,
    }
}
