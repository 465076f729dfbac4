//! A listing's `meta` field, which holds key-value pairs that the game defines.

use serde::{Serialize, Serializer};

use super::{BoundedText, quoted};

type MetaText = BoundedText<{ MetaPairs::MAX_BYTES }>;

/// Key-value pairs of text that the game defines, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct MetaPairs(Box<[(MetaText, MetaText)]>);

impl MetaPairs {
    pub(crate) const MAX_PAIRS: usize = 16;
    /// The limit on the total size of all keys and values, in UTF-8 bytes.
    pub(crate) const MAX_BYTES: usize = 1024;

    pub(crate) fn new(mut pairs: Vec<(&str, &str)>) -> Result<Self, String> {
        if pairs.len() > Self::MAX_PAIRS {
            return Err(format!("must have at most {} pairs", Self::MAX_PAIRS));
        }
        if pairs.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > Self::MAX_BYTES
        {
            return Err(format!("must have at most {} bytes of keys and values", Self::MAX_BYTES));
        }
        pairs.sort_unstable();
        let pair = |(key, value): (&str, &str)| {
            let parse =
                |text: &str| text.parse().map_err(|why| format!("{why} (see {})", quoted(key)));
            Ok((parse(key)?, parse(value)?))
        };
        pairs.into_iter().map(pair).collect::<Result<_, _>>().map(Self)
    }

    /// The total size of all keys and values, in bytes.
    pub(crate) fn bytes(&self) -> usize {
        self.pairs().map(|(key, value)| key.len() + value.len()).sum()
    }

    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }
}

impl Serialize for MetaPairs {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.pairs())
    }
}
