//! Join codes and LAN addresses, which let players reach a server that is private or behind a NAT.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use serde::{Serialize, Serializer};

use super::{Endpoint, random_bytes};

/// A server's address on its local network, in a private IPv4 range, in 100.64.0.0/10 (which carriers and
/// mesh VPNs use) or in fc00::/7. Loopback and link-local addresses are rejected, because they would make a
/// player send packets to the player's own services.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LanAddress(Endpoint);

impl LanAddress {
    pub(crate) fn new(endpoint: Endpoint) -> Option<Self> {
        let is_private = match endpoint.ip.get() {
            IpAddr::V4(ip) => ip.is_private() || matches!(ip.octets(), [100, 64..128, ..]),
            IpAddr::V6(ip) => ip.is_unique_local(),
        };
        (is_private && endpoint.port != 0).then_some(Self(endpoint))
    }

    /// Parses `IP:PORT`. Empty text gives `Ok(None)`, which means that the server has no LAN address.
    pub(crate) fn parse(text: &str) -> Result<Option<Self>, &'static str> {
        let lan = text.parse::<SocketAddr>().ok().and_then(|address| Self::new(address.into()));
        (lan.is_some() || text.is_empty()).then_some(lan).ok_or(
            "must be IP:PORT in 10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 100.64.0.0/10 or \
             fc00::/7, such as 192.168.1.5:7777",
        )
    }

    pub(crate) fn get(self) -> Endpoint {
        self.0
    }
}

/// A random 8-character code that a server's owner gives to friends so that they can find the server. There
/// are 26^8 codes, or about 2 × 10^11.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct JoinCode([u8; 8]);

impl JoinCode {
    /// The characters of a code. 0, 1, B, G, I, L, O, S, U and Z are left out, because each is easily
    /// mistaken for another character.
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

    /// Parses a code, ignoring case, white space and hyphens. Unicode dashes are ignored too, because chat
    /// programs substitute them for hyphens.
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
        let good = "10.0.0.1:1 172.31.0.1:1 192.168.0.1:1 100.64.1.2:1 100.127.0.1:1 [fd00::1]:1 \
                    [::ffff:10.0.0.1]:1";
        assert_eq!(good.split(' ').find(|text| LanAddress::parse(text).is_err()), None);
        let bad = "192.0.2.1:1 127.0.0.1:1 169.254.0.1:1 172.32.0.1:1 224.0.0.1:1 0.0.0.0:1 10.0.0.1:0 \
                   10.0.0.1 100.128.0.1:1 [::1]:1 [fe80::1]:1 [2001:db8::1]:1";
        assert_eq!(bad.split(' ').find(|text| LanAddress::parse(text).is_ok()), None);
    }
}
