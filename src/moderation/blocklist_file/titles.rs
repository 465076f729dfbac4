//! What the title of a column, or the key of a pair, says that its values are.

#[derive(Clone, Copy, Default)]
pub(super) struct Title {
    pub is_address: bool,
    /// A mask or a prefix length. Some titles may be that or an address.
    pub is_mask: bool,
    /// Of a range, unless it turns out to be a date.
    pub is_start: bool,
    pub is_end: bool,
    /// It holds what is not to be blocked.
    pub is_exception: bool,
}

const ADDRESSES: [&str; 14] = [
    "ip",
    "ipv4",
    "ipv6",
    "ipaddress",
    "ipaddr",
    "iprange",
    "address",
    "addr",
    "cidr",
    "network",
    "subnet",
    "netblock",
    "range",
    "prefix",
];

impl Title {
    pub(super) fn read(title: &str) -> Self {
        let letters = title.chars().filter(char::is_ascii_alphanumeric);
        let letters: String = letters.map(|c| c.to_ascii_lowercase()).collect();
        let has = |words: &[&str]| words.iter().any(|word| letters.contains(word));
        let subject = without(&letters, &["source", "src", "client", "remote", "dst"]);
        let is_bound = |alone: &str, words| {
            letters == alone || without(&letters, words).is_some_and(names_addresses)
        };
        Self {
            is_address: names_addresses(&letters) || subject.is_some_and(names_addresses),
            is_mask: has(&["mask", "prefix"]) || ["cidr", "subnet", "bits"].contains(&&*letters),
            is_start: is_bound("start", &["start", "first", "begin", "from"]),
            is_end: is_bound("end", &["end", "last", "stop", "to"]),
            is_exception: has(&["allow", "whitelist", "except", "exclu"]),
        }
    }
}

/// What is left of `letters` without one of `words` at its start or its end.
fn without<'a>(letters: &'a str, words: &[&str]) -> Option<&'a str> {
    words.iter().find_map(|word| letters.strip_prefix(word).or(letters.strip_suffix(word)))
}

/// Such as `ip`, `addresses` or `ipv6prefix`.
fn names_addresses(letters: &str) -> bool {
    let singular = [Some(letters), letters.strip_suffix('s'), letters.strip_suffix("es")];
    singular.into_iter().flatten().any(|name| {
        let family = without(name, &["prefix", "cidr"]);
        ADDRESSES.contains(&name) || family.is_some_and(|family| ADDRESSES.contains(&family))
    })
}
