//! Writes a database of network operators in the MaxMind DB format, which is specified at
//! <https://maxmind.github.io/MaxMind-DB/>.

use std::collections::HashMap;

use ipnet::IpNet;

/// How a record gives the operator's number.
#[derive(Clone, Copy)]
pub enum AsnLayout {
    /// `autonomous_system_number` is a number, as in the files of MaxMind and DB-IP.
    Number,
    /// `asn` is text such as `AS174`, as in the files of IPinfo.
    Text,
}

/// One of the two branches of a node in the search tree.
#[derive(Clone, Copy)]
enum Branch {
    Empty,
    Node(usize),
    /// The position of a record in the data section.
    Record(usize),
}

const TEXT: u8 = 2 << 5;
const U16: u8 = 5 << 5;
const U32: u8 = 6 << 5;
const MAP: u8 = 7 << 5;
/// The zero bytes between the search tree and the data section.
const SEPARATOR: [u8; 16] = [0; 16];

/// Returns a database in which each network belongs to the operator with its number. The name of operator 7 is
/// "Operator 7". The networks must not overlap.
pub fn asn_database(
    layout: AsnLayout,
    networks: impl IntoIterator<Item = (IpNet, u32)>,
) -> Vec<u8> {
    let (mut nodes, mut data, mut positions) =
        (vec![[Branch::Empty; 2]], Vec::new(), HashMap::new());
    for (network, asn) in networks {
        let position = *positions.entry(asn).or_insert_with(|| {
            let position = data.len();
            data.extend(record(layout, asn));
            position
        });
        // IPv4 networks are stored below ::/96.
        let (bits, length) = match network {
            IpNet::V4(network) => (network.addr().to_bits().into(), 96 + network.prefix_len()),
            IpNet::V6(network) => (network.addr().to_bits(), network.prefix_len()),
        };
        let (side, mut node) = (|depth: u8| (bits >> (127 - depth) & 1) as usize, 0);
        for depth in 0..length - 1 {
            if let Branch::Node(next) = nodes[node][side(depth)] {
                node = next;
            } else {
                nodes[node][side(depth)] = Branch::Node(nodes.len());
                node = nodes.len();
                nodes.push([Branch::Empty; 2]);
            }
        }
        nodes[node][side(length - 1)] = Branch::Record(position);
    }
    let number = |branch: &Branch| match *branch {
        Branch::Empty => nodes.len(),
        Branch::Node(node) => node,
        Branch::Record(position) => nodes.len() + SEPARATOR.len() + position,
    };
    let tree: Vec<_> =
        nodes.as_flattened().iter().map(|it| (number(it) as u32).to_be_bytes()).collect();
    [tree.as_flattened(), &SEPARATOR, &data, b"\xab\xcd\xefMaxMind.com", &metadata(nodes.len())]
        .concat()
}

fn record(layout: AsnLayout, asn: u32) -> Vec<u8> {
    let name = text(&format!("Operator {asn}"));
    match layout {
        AsnLayout::Number => map(&[
            ("autonomous_system_number", number(asn)),
            ("autonomous_system_organization", name),
        ]),
        AsnLayout::Text => map(&[("asn", text(&format!("AS{asn}"))), ("as_name", name)]),
    }
}

fn metadata(nodes: usize) -> Vec<u8> {
    let small = |number: u8| vec![U16 | 1, number];
    let (empty_array, one_as_u64) = (vec![0, 4], vec![1, 2, 1]);
    map(&[
        ("binary_format_major_version", small(2)),
        ("binary_format_minor_version", small(0)),
        ("build_epoch", one_as_u64),
        ("database_type", text("ASN")),
        ("description", map(&[])),
        ("ip_version", small(6)),
        ("languages", empty_array),
        ("node_count", number(nodes as u32)),
        ("record_size", small(32)),
    ])
}

fn number(number: u32) -> Vec<u8> {
    [&[U32 | 4][..], &number.to_be_bytes()].concat()
}

fn text(text: &str) -> Vec<u8> {
    let header = match text.len() as u8 {
        length @ ..29 => vec![TEXT | length],
        length => vec![TEXT | 29, length - 29],
    };
    [&header, text.as_bytes()].concat()
}

fn map(members: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let pairs = members.iter().flat_map(|(key, value)| [text(key), value.clone()].concat());
    std::iter::once(MAP | members.len() as u8).chain(pairs).collect()
}
