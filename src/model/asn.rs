//! The number of a network operator, such as a hosting firm or an internet provider.

use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;

use serde::{Deserialize, Serialize, Serializer};

use super::quoted;

/// An autonomous system number (ASN), which identifies a network operator. It is written like `AS64500`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Asn(NonZeroU32);

impl Asn {
    /// Returns `None` for 0, which databases use for addresses that have no operator.
    pub(crate) fn new(number: u32) -> Option<Self> {
        NonZeroU32::new(number).map(Self)
    }

    pub(crate) fn number(self) -> u32 {
        self.0.get()
    }
}

impl FromStr for Asn {
    type Err = String;

    /// Parses `AS64500` in either letter case, or the number alone.
    fn from_str(text: &str) -> Result<Self, String> {
        let prefixed =
            text.split_at_checked(2).filter(|(start, _)| start.eq_ignore_ascii_case("as"));
        let digits = prefixed.map_or(text, |(_, digits)| digits);
        let number = digits.parse().ok().filter(|_| !digits.starts_with('+'));
        number
            .map(Self)
            .ok_or_else(|| format!("{} is not an operator's number, such as AS64500", quoted(text)))
    }
}

impl TryFrom<String> for Asn {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Asn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AS{}", self.0)
    }
}

impl Serialize for Asn {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
