//! How players get to a server that is private, or is behind a NAT.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use serde::{Serialize, Serializer};

use super::{Endpoint, random_bytes};

/// As in [`super::Extras`], a listing has `None` for an empty field, and a patch for an unchanged one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Joining {
    pub private: Option<bool>,
    pub joinable: Option<bool>,
    pub lan: Option<Option<Lan>>,
    /// No patch replaces one, so any write may offer one.
    pub code: Option<JoinCode>,
    /// The port from which the game's socket was last heard.
    pub outside_port: Option<u16>,
}

impl Joining {
    pub(super) const NONE: Self =
        Self { private: None, joinable: None, lan: None, code: None, outside_port: None };

    pub(super) fn patched(&self, patch: &Self) -> Self {
        Self {
            private: patch.private.or(self.private).filter(|&is_set| is_set),
            joinable: patch.joinable.or(self.joinable).filter(|&is_set| is_set),
            lan: patch.lan.or(self.lan).filter(Option::is_some),
            code: self.code.or(patch.code),
            outside_port: patch.outside_port.or(self.outside_port),
        }
    }

    pub(crate) fn is_private(&self) -> bool {
        self.private == Some(true)
    }

    pub(crate) fn is_joinable(&self) -> bool {
        self.joinable == Some(true)
    }

    pub(crate) fn needs_code(&self) -> bool {
        self.is_private() || self.is_joinable()
    }

    /// A code that is no longer needed is kept, but finds nothing.
    pub(crate) fn code_in_use(&self) -> Option<JoinCode> {
        self.code.filter(|_| self.needs_code())
    }
}

/// An address in a range that homes and offices use. Loopback and link-local ones are left out, since
/// they name the services of whoever is told to send there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lan(Endpoint);

impl Lan {
    pub(crate) fn new(endpoint: Endpoint) -> Option<Self> {
        let is_private = match endpoint.ip.get() {
            IpAddr::V4(ip) => ip.is_private(),
            IpAddr::V6(ip) => ip.is_unique_local(),
        };
        (is_private && endpoint.port != 0).then_some(Self(endpoint))
    }

    /// Empty text means that there is none.
    pub(crate) fn parse(text: &str) -> Result<Option<Self>, &'static str> {
        let lan = text.parse::<SocketAddr>().ok().and_then(|address| Self::new(address.into()));
        (lan.is_some() || text.is_empty()).then_some(lan).ok_or(
            "must be IP:PORT in 10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16 or fc00::/7, such as \
             192.168.1.5:7777",
        )
    }

    pub(crate) fn get(self) -> Endpoint {
        self.0
    }
}

/// What a host gives to friends: one of 26^8, or about 2 × 10^11, drawn at random.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct JoinCode([u8; 8]);

impl JoinCode {
    /// Without 0, 1, B, G, I, L, O, S, U and Z, each of which looks like another.
    pub(crate) const ALPHABET: &str = "23456789ACDEFHJKMNPQRTVWXY";

    pub(crate) fn generate() -> Self {
        let (alphabet, mut number) =
            (Self::ALPHABET.as_bytes(), u128::from_ne_bytes(random_bytes()));
        let base = alphabet.len() as u128;
        Self(std::array::from_fn(|_| {
            number /= base;
            alphabet[(number % base) as usize]
        }))
    }

    pub(crate) fn new(bytes: &[u8]) -> Option<Self> {
        let is_valid = bytes.iter().all(|byte| Self::ALPHABET.as_bytes().contains(byte));
        bytes.try_into().ok().filter(|_| is_valid).map(Self)
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl FromStr for JoinCode {
    type Err = ();

    /// Chat programs turn a hyphen into any of the dashes.
    fn from_str(text: &str) -> Result<Self, ()> {
        let is_filler =
            |it: char| it.is_whitespace() || matches!(it, '-' | '\u{2010}'..='\u{2015}');
        Self::new(text.replace(is_filler, "").to_ascii_uppercase().as_bytes()).ok_or(())
    }
}

impl fmt::Display for JoinCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.escape_ascii().fmt(f)
    }
}

impl Serialize for JoinCode {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_place_of_a_code_takes_every_character() {
        let codes = std::iter::repeat_with(JoinCode::generate).take(2000);
        let seen: HashSet<_> = codes.flat_map(|code| code.0.into_iter().enumerate()).collect();
        assert_eq!(seen.len(), 8 * 26);
    }

    #[test]
    fn a_code_is_read_as_people_pass_it_on() {
        for typed in ["K7QM2XWD", "k7qm-2xwd", " K7QM 2XWD\n", "k7qm\u{2013}2xwd", "K7QM\u{a0}2XWD"]
        {
            assert_eq!(typed.parse::<JoinCode>().unwrap().to_string(), "K7QM2XWD");
        }
        for wrong in ["", "K7QM2XW", "K7QM2XWDD", "K7QM2XW0", "K7QM2XWé"] {
            assert_eq!(wrong.parse::<JoinCode>(), Err(()));
        }
    }

    #[test]
    fn only_an_address_of_a_home_or_an_office_is_a_lan() {
        let good = "10.0.0.1:1 172.31.0.1:1 192.168.0.1:1 [fd00::1]:1 [::ffff:10.0.0.1]:1";
        assert_eq!(good.split(' ').find(|text| Lan::parse(text).is_err()), None);
        let bad = "192.0.2.1:1 127.0.0.1:1 169.254.0.1:1 172.32.0.1:1 224.0.0.1:1 0.0.0.0:1 10.0.0.1:0 \
                   10.0.0.1 [::1]:1 [fe80::1]:1 [2001:db8::1]:1";
        assert_eq!(bad.split(' ').find(|text| Lan::parse(text).is_ok()), None);
    }
}
