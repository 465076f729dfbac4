//! Parses a client's `getservers` or `getserversExt` query, and builds the datagrams that answer it.

use super::MAGIC;
use crate::model::{Endpoint, Game};

const LONGEST: usize = 1400;
const END: &[u8] = b"\\EOT\0\0\0";

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct GetServersQuery {
    pub game: Option<Game>,
    pub protocol: i32,
    pub gametype: Option<String>,
    pub wants_empty: bool,
    pub wants_full: bool,
    is_extended: bool,
    wants_ipv4: bool,
    wants_ipv6: bool,
}

impl GetServersQuery {
    pub(super) fn parse<'a>(
        mut words: impl Iterator<Item = &'a str>,
        is_extended: bool,
    ) -> Option<Self> {
        let first = words.next()?;
        let (game, protocol) = match first.parse() {
            Ok(protocol) if !is_extended => (None, protocol),
            _ => (Some(first.parse().ok()?), words.next()?.parse().ok()?),
        };
        let mut query = Self { game, protocol, is_extended, ..Self::default() };
        for filter in words {
            let gametype = match filter {
                "ffa" => Some("0"),
                "tourney" => Some("1"),
                "team" => Some("3"),
                "ctf" => Some("4"),
                _ => filter.strip_prefix("gametype="),
            };
            query.gametype = gametype.map(String::from).or(query.gametype);
            query.wants_empty |= filter == "empty";
            query.wants_full |= filter == "full";
            query.wants_ipv4 |= filter == "ipv4";
            query.wants_ipv6 |= filter == "ipv6";
        }
        // Plain `getservers` can list only IPv4 servers. A `getserversExt` query that names neither address
        // family gets both.
        if !is_extended || !(query.wants_ipv4 || query.wants_ipv6) {
            (query.wants_ipv4, query.wants_ipv6) = (true, is_extended);
        }
        Some(query)
    }

    fn header(&self) -> &'static [u8] {
        if self.is_extended { b"getserversExtResponse" } else { b"getserversResponse" }
    }

    /// Returns the size in bytes of a reply that lists no servers.
    pub(crate) fn overhead(&self) -> usize {
        MAGIC.len() + self.header().len() + END.len()
    }

    /// Builds the reply's datagrams. `pay` is called with the bytes that each server adds, and the list ends
    /// when it returns false. The caller must already have paid for the first datagram's [`Self::overhead`].
    pub(crate) fn answer(
        &self,
        servers: impl Iterator<Item = Endpoint>,
        mut pay: impl FnMut(usize) -> bool,
    ) -> Vec<Vec<u8>> {
        let start = || [MAGIC, self.header()].concat();
        let (mut datagrams, mut datagram) = (Vec::new(), start());
        for server in servers
            .filter(|server| if server.is_ipv4() { self.wants_ipv4 } else { self.wants_ipv6 })
        {
            let (mark, size) = if server.is_ipv4() {
                (b'\\', 1 + Endpoint::IPV4_BYTES)
            } else {
                (b'/', 1 + Endpoint::IPV6_BYTES)
            };
            let fits = datagram.len() + size + END.len() <= LONGEST;
            if !pay(if fits { size } else { size + self.overhead() }) {
                break;
            }
            if !fits {
                // End the full datagram with a separator, because clients accept an entry only if one follows
                // it.
                datagram.push(b'\\');
                datagrams.push(std::mem::replace(&mut datagram, start()));
            }
            datagram.push(mark);
            server.write(&mut datagram);
        }
        datagram.extend(END);
        datagrams.push(datagram);
        datagrams
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocols::quake3::codec::{Quake3Request, decode};
    use crate::testing::endpoint;

    fn query(text: &str) -> Option<GetServersQuery> {
        match decode(&[MAGIC, text.as_bytes()].concat())? {
            Quake3Request::Query(query) => Some(query),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn only_a_whole_number_is_a_protocol_and_a_line_feed_costs_no_filter() {
        let bare = query("getservers 68 empty unknown ctf full\n").unwrap();
        assert_eq!(
            (bare.game, bare.protocol, bare.wants_empty, bare.wants_full),
            (None, 68, true, true)
        );
        assert_eq!(bare.gametype.as_deref(), Some("4"));
        assert_eq!(query("getservers 3DGame 7\0").unwrap().game.unwrap().as_str(), "3DGame");
        assert_eq!(
            [
                query("getservers"),
                query("getservers Game"),
                query("getserversExt 68"),
                query("GetServers 68")
            ],
            [const { None }; 4]
        );
    }

    #[test]
    fn an_answer_is_never_longer_than_what_was_paid() {
        let query = query("getserversExt Game 1").unwrap();
        let servers =
            || ["192.0.2.1:1", "[2001:db8::1]:1"].map(endpoint).into_iter().cycle().take(1000);
        for (budget, count) in [(0, 1), (500, 1), (5000, 4), (20_000, 10)] {
            let mut left: usize = budget;
            let datagrams = query.answer(servers(), |bytes| {
                left.checked_sub(bytes).map(|rest| left = rest).is_some()
            });
            let (last, others) = datagrams.split_last().unwrap();
            assert!(
                datagrams.concat().len() <= budget + query.overhead() && datagrams.len() == count
            );
            assert!(
                last.ends_with(END)
                    && others
                        .iter()
                        .all(|datagram| datagram.len() <= LONGEST && datagram.ends_with(b"\\"))
            );
        }
    }
}
