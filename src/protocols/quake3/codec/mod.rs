//! The master protocol of Quake III and DarkPlaces. Every datagram is four `FF` bytes and text.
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

pub(crate) use self::info::{Dialect, Info};
pub(crate) use self::list::Query;

pub(crate) const MAGIC: &[u8; 4] = &[0xff; 4];
/// The tag of the servers that name their game.
pub(crate) const DARKPLACES: &str = "DarkPlaces";

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Request<'a> {
    Heartbeat { tag: &'a str },
    Info(Info<'a>),
    Query(Query),
}

pub(crate) fn decode(datagram: &[u8]) -> Option<Request<'_>> {
    let message = datagram.strip_prefix(MAGIC)?;
    if let Some(pairs) = message.strip_prefix(b"infoResponse\n") {
        return Info::parse(pairs).map(Request::Info);
    }
    let mut words = str::from_utf8(message)
        .ok()?
        .split([' ', '\n', '\r', '\0'])
        .filter(|word| !word.is_empty());
    match words.next()? {
        "heartbeat" => Some(Request::Heartbeat { tag: words.next()? }),
        "getservers" => Query::parse(words, false).map(Request::Query),
        "getserversExt" => Query::parse(words, true).map(Request::Query),
        _ => None,
    }
}
