//! The text `\key\value\key\value`, in which a Quake III server describes itself.

use std::str::FromStr;

/// The keys and values of an info string, alternating.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct InfoString<'a>(Vec<&'a [u8]>);

impl<'a> InfoString<'a> {
    pub(crate) fn parse(pairs: &'a [u8]) -> Option<Self> {
        let end = pairs.iter().position(|&byte| byte == 0).unwrap_or(pairs.len());
        let pairs = pairs[..end].trim_ascii_end().strip_prefix(b"\\")?;
        Some(Self(pairs.split(|&byte| byte == b'\\').collect()))
    }

    /// Returns the value of the first of `keys` that is present. Engines use different keys for the same field.
    /// If a key appears twice, its first value is used.
    pub(crate) fn value(&self, keys: &[&str]) -> Option<&'a [u8]> {
        let of = |key: &&str| self.0.as_chunks().0.iter().find(|[name, _]| *name == key.as_bytes());
        keys.iter().find_map(of).map(|&[_, value]| value)
    }

    pub(crate) fn number<T: FromStr>(&self, keys: &[&str]) -> Option<T> {
        str::from_utf8(self.value(keys)?).ok()?.parse().ok()
    }

    /// Returns whether the server needs a password, if it says.
    pub(crate) fn needs_password(&self) -> Option<bool> {
        self.number::<i32>(&["g_needpass", "needpass", "password"]).map(|it| it != 0)
    }
}
