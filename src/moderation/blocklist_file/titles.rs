//! What the title of a column, or the key of a pair, says that its values are.

fn letters(title: &str) -> String {
    title.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

pub(super) fn names_masks(title: &str) -> bool {
    let title = letters(title);
    ["mask", "prefix"].iter().any(|word| title.contains(word))
        || ["cidr", "subnet"].contains(&&*title)
}

pub(super) fn names_addresses(title: &str) -> bool {
    let letters = letters(title);
    let subject = ["source", "src", "client", "remote", "dst"]
        .iter()
        .find_map(|role| letters.strip_prefix(role));
    matches!(
        subject.unwrap_or(&letters),
        "ip" | "ips"
            | "ipv4"
            | "ipv6"
            | "ipaddress"
            | "ipaddr"
            | "iprange"
            | "address"
            | "addr"
            | "cidr"
            | "network"
            | "subnet"
            | "netblock"
            | "range"
            | "prefix"
    )
}
