//! The name by which players reach a server, or games a tracker.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

/// A DNS name, in lower case and in its ASCII form, with no dot at the end.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Hostname(Arc<str>);

impl FromStr for Hostname {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const USAGE: &str = "must be a DNS name such as play.example.org";
        // The ASCII form is never shorter than a quarter of the text, so this spares the conversion of a long text.
        let text = Some(text.strip_suffix('.').unwrap_or(text)).filter(|it| it.len() <= 1024);
        let name = idna::domain_to_ascii(text.ok_or(USAGE)?).map_err(|_| USAGE)?;
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        // A name that ends in a number is a mistyped address.
        let is_address =
            name.rsplit('.').next().is_some_and(|last| last.bytes().all(|it| it.is_ascii_digit()));
        (name.len() <= 253 && name.split('.').all(is_label) && !is_address)
            .then(|| Self(name.into()))
            .ok_or(USAGE)
    }
}

impl TryFrom<String> for Hostname {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl Serialize for Hostname {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl Deref for Hostname {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Hostname {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hostname_has_one_form_and_is_never_an_address() {
        let read = |text: &str| text.parse::<Hostname>().ok().map(|name| name.to_string());
        assert_eq!(read("Play.Example.ORG.").unwrap(), "play.example.org");
        assert_eq!(read("bücher.example").unwrap(), "xn--bcher-kva.example");
        let long = format!("{}.org", "a".repeat(64));
        for wrong in
            ["", ".", "a..b", "a b", "a/b", "a:1", "<b>", "192.0.2.1", "192.0.2", "::1", &long]
        {
            assert_eq!(read(wrong), None, "{wrong}");
        }
    }
}
