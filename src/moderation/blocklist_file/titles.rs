//! Guesses what a column contains from its title. JSON keys are treated as titles too.

/// The kinds of value that a column may contain, judging by its title.
#[derive(Clone, Copy, Default)]
pub(super) struct ColumnTitle {
    pub is_address: bool,
    /// The column contains a mask or a prefix length. An ambiguous title, such as `prefix`, sets both this
    /// and `is_address`.
    pub is_mask: bool,
    /// The column contains the first address of a range. A column titled `start` may turn out to contain
    /// dates instead.
    pub is_start: bool,
    pub is_end: bool,
    /// The column contains addresses that must not be blocked, as under the title `allow` or `whitelist`.
    pub is_exception: bool,
    /// The column contains the date at which the row stops applying.
    pub is_expiry: bool,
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

impl ColumnTitle {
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
            is_expiry: has(&["expir"]) || letters.ends_with("until"),
        }
    }
}

/// Strips one of `words` from the start or the end of `letters`. Returns `None` if none of them is there.
fn without<'a>(letters: &'a str, words: &[&str]) -> Option<&'a str> {
    words.iter().find_map(|word| letters.strip_prefix(word).or(letters.strip_suffix(word)))
}

/// Returns whether `letters` is a title for addresses, such as `ip`, `addresses` or `ipv6prefix`.
fn names_addresses(letters: &str) -> bool {
    let singular = [Some(letters), letters.strip_suffix('s'), letters.strip_suffix("es")];
    singular.into_iter().flatten().any(|name| {
        let family = without(name, &["prefix", "cidr"]);
        ADDRESSES.contains(&name) || family.is_some_and(|family| ADDRESSES.contains(&family))
    })
}
