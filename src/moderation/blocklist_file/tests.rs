//! Tests the block list parser on each supported format and encoding, and on ambiguous or invalid rows.

use super::*;

/// Parses `file` at noon UTC on 1 June 2026.
fn read(file: &[u8], force: bool) -> Result<ParsedBlocklist, Refusal> {
    super::read(file, force, Timestamp(1_780_315_200_000))
}

const EXPECTED: [&str; 3] = ["192.0.2.0/24", "198.51.100.7/32", "2001:db8:bad::/48"];

const SHAPES: [&str; 10] = [
    "network,Subnet mask\n192.0.2.0,255.255.255.0\n198.51.100.7,\n2001:db8:bad::,48\n",
    "cidr,ip\n/24,192.0.2.0\n32,198.51.100.7\n48,2001:db8:bad::/48\n",
    "{\"ip\":\"192.0.2.0\",\"prefix\":24}\n{\"prefix\":\"198.51.100.7/32\"}\n\
     {\"ip\":\"2001:db8:bad::\",\"prefix_length\":48}\n",
    "#\n# a netset\n#\n198.51.100.7\n192.0.2.0/24\n2001:db8:bad::/48\n",
    "; a drop list, from 203.0.113.1\n192.0.2.0/24 ; REF1\n198.51.100.7/32 ; REF2\n2001:db8:bad::/48 ; REF3\n",
    "{\"cidr\":\"192.0.2.0/24\",\"by\":\"203.0.113.1\"}\n{\"ip\":\"198.51.100.7\"}\n{\"cidr\":\"2001:db8:bad::/48\"}\n\
     {\"type\":\"metadata\",\"records\":3}\n",
    "create s hash:net family inet\nadd s 192.0.2.0/24\nadd s 203.0.113.0/28 nomatch\nadd s 198.51.100.7 timeout 60\n\
     add s6 2001:db8:bad::/48\n",
    "allow 203.0.113.1;\n  deny 192.0.2.0/24; deny  198.51.100.7; # floods\ndeny 2001:db8:bad::/48;\ndeny all;\n",
    "# Report\n\"seen\",\"reporter\",\"IP address\",\"note\"\n\"1 May\",\"203.0.113.1\",\"192.0.2.0/24\",\"fakes\"\n\
     \"2 May\",\"203.0.113.1\",\"198.51.100.7\",\"see\n203.0.113.9\"\n,,,\n\"3 May\",\"\",\"2001:db8:bad::/48\",\"\"\n",
    "\n192.0.2.0 - 192.0.2.255  # adverts\n192.0.2.77/24\n192.0.2.0/255.255.255.0\n ::ffff:198.51.100.7\t\n\
     198.51.100.7:27960 the spammer\n2001:DB8:BAD::/48",
];

fn networks(contents: &ParsedBlocklist) -> Vec<String> {
    contents.networks.iter().map(|network| network.to_string()).collect()
}

fn as_people_save_it(text: &str) -> Vec<Vec<u8>> {
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let mut files = vec![
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into_bytes(),
        [b"# caf\xe9\n", text.as_bytes()].concat(),
    ];
    let mut texts = vec![text.to_owned(), text.replace('\n', "\r"), text.replace('\n', " \n\n")];
    if text.contains("reporter") {
        texts.extend([";", "\t", "|"].map(|separator| text.replace(',', separator)));
        texts.push(text.to_uppercase());
    }
    files.extend(texts.into_iter().map(String::into_bytes));
    files
}

#[test]
fn every_shape_gives_the_same_networks_however_it_is_saved() {
    for shape in SHAPES {
        for file in as_people_save_it(shape) {
            let contents = read(&file, false).unwrap();
            assert_eq!(
                (networks(&contents), contents.warnings),
                (EXPECTED.map(String::from).into(), vec![]),
                "{shape}"
            );
        }
        for file in as_people_save_it(&format!("Blocked addresses, December\n\n{shape}")) {
            let contents = read(&file, false).unwrap();
            assert_eq!(
                (networks(&contents), contents.skipped),
                (EXPECTED.map(String::from).into(), 1),
                "{shape}"
            );
        }
    }
}

#[test]
fn what_is_doubtful_is_reported_by_line_and_never_guessed() {
    for (file, warning) in [
        ("192.0.2.1\r\n192.0.2.256", "line 2: \"192.0.2.256\" is not an address"),
        ("192.0.2.1\n192.0.2.010", "line 2:"),
        ("192.0.2.1\n192.0.2.9 - 192.0.2.5", "line 2:"),
        ("192.0.2.1\n203.0.113.0 24", "line 2:"),
        (
            "192.0.2.1\n203.0.113.1, 203.0.113.2",
            "line 2: \"203.0.113.1, 203.0.113.2\" has several addresses",
        ),
        ("ip,mask\n192.0.2.1,\n203.0.113.0,33", "line 3:"),
        ("192.0.2.1\n0.0.0.0/0", "line 2: \"0.0.0.0/0\" is wider than a /8"),
        ("\r\nip,note\r\n192.0.2.1,\"a\r\nb\"\r\n\r\nnone,c\r\n", "line 6: \"none,c\""),
        ("ip,note\n192.0.2.1,a\n203.0.113.1,\"b\n203.0.113.2,c\n", "line 3:"),
        ("allow 192.0.2.1;\ndeny 192.0.2.1;", "line 1: 192.0.2.1/32 is blocked all the same"),
    ] {
        let contents = read(file.as_bytes(), false).unwrap();
        assert_eq!(networks(&contents), ["192.0.2.1/32"]);
        assert!(contents.warnings[0].starts_with(warning), "{:?}", contents.warnings);
    }
}

#[test]
fn private_and_reserved_networks_are_taken_and_an_ipv6_address_is_its_host() {
    let contents = read(b"10.0.0.0/8\n224.0.0.0/3\n2001:db8::1", false).unwrap();
    assert_eq!(networks(&contents), ["10.0.0.0/8", "224.0.0.0/3", "2001:db8::/64"]);
    assert!(contents.warnings[0].contains("private networks, such as 10.0.0.0/8"));
    assert_eq!(networks(&read(b"0.0.0.0/0", true).unwrap()), ["0.0.0.0/0"]);
}

#[test]
fn a_file_without_a_network_is_refused() {
    for file in [
        &b""[..],
        b"# nothing\n",
        b"<html>Not found</html>",
        b"\x1f\x8b\x08\0\xff",
        b"ip\n",
        b"deny all;",
    ] {
        assert_eq!(read(file, false).unwrap_err().code, ErrorCode::Invalid);
    }
}

#[test]
fn ranges_and_documents_give_the_same_networks_however_they_are_saved() {
    for shape in [
        "192.0.2.0,192.0.2.255,A host,http://example.com/\n198.51.100.7,198.51.100.7,B,\n",
        "Start IP;End IP\n192.0.2.0;192.0.2.255\n198.51.100.7;198.51.100.7\n",
        "ip,end\n192.0.2.0,192.0.2.255\n198.51.100.7,\n",
        "ip,start,end\n192.0.2.0/24,2026-01-01,2026-02-01\n198.51.100.7,May,June\n",
        "start,end,who\n1 May,2 May,192.0.2.0/24\n1 May,2 May,198.51.100.7\n",
        "# worst\nStart\tEnd\tNetblock\tAttacks\n192.0.2.0\t192.0.2.255\t24\t7\n198.51.100.7\t198.51.100.7\t32\t9\n",
        "192.000.002.000 - 192.000.002.255 , 000 , a\n198.051.100.007 - 198.051.100.007 , 100 , b\n\
         203.000.113.000 - 203.000.113.255 , 200 , let in\n",
        "Hosts, Inc: #2:192.0.2.0-192.0.2.255\nflooder:198.51.100.7-198.51.100.7\n",
        "192.0.2.0,24\n198.51.100.7,32\n",
        "192.0.2.0\t255.255.255.0\n198.51.100.7\t3\n",
        "{\"address\": \"192.0.2.0\", \"address_end\": \"192.0.2.255\"}\n{\"ip\": \"198.51.100.7\"}\n",
        "{\n\"token\": \"1\",\n\"prefixes\": [\n{\"ip_prefix\": \"192.0.2.0/24\", \"region\": \"x-1\"},\n\
         {\"ipv4Prefix\": \"198.51.100.7/32\"}],\n\"ipv6_prefixes\": []\n}\n",
        "{\"values\": [{\"name\": \"a\", \"properties\": {\"addressPrefixes\": [\"192.0.2.0/24\"]}}], \
         \"hooks\": [\"198.51.100.7/32\"], \"keys\": [\"ssh\"], \"allowed\": [\"203.0.113.1\"]}",
        "[\n\"192.0.2.0/24\",\n{\"ip\": \"198.51.100.7\", \"by\": {\"ip\": \"203.0.113.1\"}}\n]",
    ] {
        // Skip the variant that starts with a comment, because a JSON document cannot have one before it.
        let is_document = json::document(shape).unwrap().is_some();
        let files = as_people_save_it(shape).into_iter();
        for file in files.filter(|file| !is_document || !file.starts_with(b"#")) {
            let contents = read(&file, false).unwrap();
            assert_eq!(networks(&contents), EXPECTED[..2], "{shape}");
            assert_eq!(contents.warnings, [""; 0], "{shape}");
        }
    }
}

#[test]
fn a_row_is_never_narrowed_or_widened_in_silence() {
    for (row, blocked, warning) in [
        ("192.0.2.77,24", 2, "blocks one address"),
        ("192.0.2.0,256", 2, "blocks one address"),
        ("{\"ip\": \"192.0.2.0\", \"size\": 256}", 2, "blocks one address"),
        ("{\"ip\": \"192.0.2.0\", \"until\": \"192.0.2.255\"}", 2, "blocks one address"),
        ("192.0.2.5,192.0.2.200", 1, "has several addresses"),
        ("192.0.2.4,203.0.113.7", 1, "has several addresses"),
        ("{\"start\": \"192.0.2.9\", \"end\": \"192.0.2.1\"}", 1, "no start that is before it"),
    ] {
        let contents = read(format!("198.51.100.7\n{row}").as_bytes(), false).unwrap();
        assert_eq!(contents.networks.len(), blocked, "{row}");
        assert!(contents.warnings[0].contains(warning), "{row}: {:?}", contents.warnings);
    }
}

#[test]
fn a_compressed_file_and_half_a_document_are_named() {
    for (file, cause) in [
        (&b"\x1f\x8b\x08\0\n192.0.2.1"[..], "compressed with gzip"),
        (b"PK\x03\x04\n192.0.2.1", "compressed with zip"),
        (b"{\n\"prefixes\": [\n\"192.0.2.0/24\",\n", "not whole JSON"),
    ] {
        assert!(read(file, false).unwrap_err().detail.contains(cause));
    }
}

#[test]
fn the_ban_files_of_game_servers_are_read() {
    let source =
        "addip 0 198.51.100.7\nADDIP 0.000000 \"198.51.100.8\"\nbanip 30 198.51.100.9 // spam\n";
    let samp = "198.51.100.7 [02/03/20 | 10:00:00] Name - BANNED\n192.0.*.* [02/03/20 | 10:00:01] NONE - 10.0.0.1\n";
    for (file, expected) in [
        (source, &["198.51.100.7/32", "198.51.100.8/32", "198.51.100.9/32"][..]),
        (samp, &["192.0.0.0/16", "198.51.100.7/32"]),
    ] {
        let contents = read(file.as_bytes(), false).unwrap();
        assert_eq!(networks(&contents), expected);
        assert_eq!(contents.warnings, [""; 0]);
    }
}

#[test]
fn an_entry_that_has_expired_is_left_out() {
    let expired =
        ["2026-06-01 13:59:00 +0200", "2026-06-01T11:59:59.5Z", "2026-05-31", "1700000000"];
    let in_force =
        ["forever", "2026-06-01 11:00:00 -0130", "2026-06-01T12:00:01Z", "2026-06-01", "0", ""];
    let rows = || (1..).zip(expired.iter().chain(&in_force));
    let entry = |(n, end)| serde_json::json!({"ip": format!("192.0.2.{n}"), "created": "2020-01-01 10:00:00 +0000", "expires": end});
    let minecraft = serde_json::Value::from_iter(rows().map(entry)).to_string();
    let table: String = rows().map(|(n, end)| format!("192.0.2.{n},{end}\n")).collect();
    for file in [minecraft, format!("ip,Expires at\n{table}")] {
        let contents = read(file.as_bytes(), false).unwrap();
        assert_eq!(
            networks(&contents),
            Vec::from_iter((5..=10).map(|n| format!("192.0.2.{n}/32")))
        );
        assert_eq!(contents.warnings, ["entries that have expired were left out: 4"]);
    }
}

#[test]
fn a_file_has_at_most_2_000_000_networks_and_a_json_document_32_mib() {
    let (mut reader, network) = (BlocklistReader::default(), "192.0.2.0/24".parse().unwrap());
    assert!(reader.take(1, LineMeaning::Block(vec![network; 2_000_000]), "").is_ok());
    assert_eq!(
        reader.take(2, LineMeaning::Block(vec![network]), "").unwrap_err().code,
        ErrorCode::TooLarge
    );

    // The document is cut short at once, so that parsing it takes no time.
    let code =
        |bytes: usize| json::document(&format!("[{{\n{}", "x".repeat(bytes - 3))).unwrap_err().code;
    assert_eq!([code(32 << 20), code((32 << 20) + 1)], [ErrorCode::Invalid, ErrorCode::TooLarge]);
}
