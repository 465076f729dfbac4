//! Every parser that Muster has, as functions of arbitrary bytes. `fuzz/` runs them under libFuzzer,
//! and the tests run them on seeded mutations of the same examples. A folder whose parsers are private
//! has a `fuzz` module of its own.

#![allow(clippy::unwrap_used)]

use std::net::SocketAddr;

use futures_util::FutureExt;
use http::{HeaderMap, HeaderValue, Method, Uri};

use crate::admin;
use crate::checks::enet;
use crate::config::{self, RedisUrl, Settings};
use crate::directory::{self, Cursor, Query, Sought, parameters};
use crate::frontend::http::{fields, fuzz as frontend, routes};
use crate::gate::Policy;
use crate::introductions::Introduction;
use crate::model::{Endpoint, Game, Signer, Timestamp};
use crate::moderation::blocklist_file;
pub use crate::moderation::fuzz::moderation;
use crate::net::http::reply;
use crate::protocols::native::codec as native;
use crate::protocols::quake3::codec as quake3;
use crate::protocols::red_faction::codec as red_faction;
use crate::protocols::{self, luanti, skullrush};
use crate::store::{self, codec};

fn sender() -> Endpoint {
    SocketAddr::from(([192, 0, 2, 1], 7777)).into()
}

/// One that trusts the sender as a proxy.
fn policy() -> &'static Policy {
    static POLICY: std::sync::LazyLock<Policy> = std::sync::LazyLock::new(|| {
        let proxy = toml::from_str("trusted = ['192.0.2.1']\nudp = 'proxy-protocol'").unwrap();
        Policy::new(Settings { proxy, ..Settings::default() })
    });
    &POLICY
}

/// Every datagram protocol, with and without a PROXY header.
pub fn datagram(bytes: &[u8]) {
    let bytes =
        policy().proxies.unwrap_datagram(sender(), bytes).map_or(bytes, |(_, payload)| payload);
    let signer = Signer::new(&"a secret".to_owned().into(), &[]);
    let now = Timestamp(1);
    let forged = native::decode(bytes, sender(), now, &signer);
    assert!(matches!(forged, None | Some(native::Request::Unproven(_))));
    // With a good MAC, to reach what lies behind it.
    native::decode(&[bytes, &signer.sign::<16>(bytes)].concat(), sender(), now, &signer);
    native::unverified_endpoint(bytes);
    enet::disconnect(bytes);
    protocols::quake3::fuzz::spread_list(bytes);
    luanti::check::farewell(bytes);
    assert!(red_faction::decode(bytes).is_none() || bytes.len() >= red_faction::pong(0).len());
    match quake3::decode(bytes) {
        Some(quake3::Request::Info(info)) => {
            assert!(!quake3::challenge::verify(
                info.challenge,
                sender(),
                quake3::DARKPLACES,
                now,
                &signer
            ));
            info.game(None, None);
            let dialect =
                quake3::Dialect { encoding: encoding_rs::WINDOWS_1251, has_bots_apart: true };
            assert!(!info.fields(dialect).into_details().name.contains(char::is_control));
        }
        Some(quake3::Request::Query(query)) => {
            assert_eq!(
                query.answer([sender()].into_iter(), |_| false).concat().len(),
                query.overhead()
            );
        }
        _ => {}
    }
}

/// A URL, a header's value or a body; and what the client reads.
pub fn request(bytes: &[u8]) {
    if let Ok(uri) = Uri::try_from(bytes) {
        routes::Route::parse(&Method::POST, &uri, || None);
        skullrush::codec::Request::parse(&uri);
        if let Ok(Query { after: Some(cursor), order, .. }) =
            Query::new(Game::FIRST).with_parameters(uri.query().unwrap_or_default())
        {
            assert_eq!(Cursor::decode(&cursor.encode(order.sort), order.sort), Some(cursor));
        }
    }
    if let Ok(value) = HeaderValue::from_bytes(bytes) {
        let names =
            ["x-forwarded-for", "accept-encoding", "if-none-match", "authorization", "origin"];
        let mut headers =
            HeaderMap::from_iter(names.map(|name| (name.parse().unwrap(), value.clone())));
        headers.insert("host", HeaderValue::from_static("admin.example.org"));
        policy().proxies.forwarded_client(&headers);
        frontend::list_headers(&headers);
        reply::bearer(&headers);
        admin::fuzz::origin(&headers);
    }
    let text = String::from_utf8_lossy(bytes);
    let _ = (text.parse::<Sought>(), parameters::limit_alone(&text));
    frontend::page_address(&text);
    admin::fuzz::cursor(bytes);
    frontend::join_request(bytes);
    crate::client::fuzz::host_input(bytes);
    let form = "multipart/form-data; boundary=b";
    luanti::announcement::Announcement::from_form(form, bytes.to_vec().into()).now_or_never();
    if let Ok(announcement) = luanti::announcement::Announcement::from_json(bytes) {
        announcement.patch(&Default::default()).unwrap();
    }
    let _ = fields::parse(bytes, routes::Verb::Register);
    // Whatever is accepted must come back from the store as it went in.
    if let Ok(fields) = fields::parse(bytes, routes::Verb::Heartbeat) {
        let stored =
            [[0; 21].as_slice(), &codec::fields(&fields.patch.clone().into_details().to_patch())]
                .concat();
        let id = codec::read_name(b"4c0000201:g:0001").unwrap();
        let details = fields.patch.into_details();
        assert_eq!(codec::read_listing(id, &stored).unwrap().details, details);
        directory::fuzz::row(details);
    }
}

/// A block-list file.
pub fn blocklist(bytes: &[u8]) {
    if let Ok(contents) = blocklist_file::read(bytes, true) {
        let printed: String =
            contents.networks.iter().map(|network| format!("{network}\n")).collect();
        assert_eq!(
            blocklist_file::read(printed.as_bytes(), true).unwrap().networks,
            contents.networks
        );
    }
}

/// What a store holds, and what an operator types.
pub fn stored(bytes: &[u8]) {
    let (name, record) =
        bytes.split_at(bytes.iter().position(|&byte| byte == b' ').unwrap_or(bytes.len()));
    if let Some(id) = codec::read_name(name) {
        assert_eq!(codec::read_name(&codec::name(&id)), Some(id.clone()));
        if let Some((listing, keys)) =
            codec::read_record(id.clone(), record.get(1..).unwrap_or_default())
        {
            assert_eq!(
                codec::read_record(id, &codec::record(&listing, keys)),
                Some((listing, keys))
            );
        }
    }
    if let Some(introduction) = Introduction::from_bytes(bytes) {
        assert_eq!(Introduction::from_bytes(&introduction.to_bytes()), Some(introduction));
    }
    store::fuzz::saved_servers(bytes);
    store::fuzz::redis_reply(bytes);
    directory::fuzz::country_database(bytes);
    let text = String::from_utf8_lossy(bytes);
    let _ = (text.parse::<RedisUrl>(), config::parse(&text, &protocols::sections()));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{Index, select};

    use crate::testing::seeded_runner;

    /// Where, how many bytes go, and which come in their place.
    type Splice = (Index, usize, Vec<u8>);

    fn survives_mutations(name: &str, target: fn(&[u8])) {
        let folder = format!("{}/fuzz/seeds/{name}", env!("CARGO_MANIFEST_DIR"));
        let mut paths: Vec<_> =
            std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        let seeds: Vec<_> = paths.iter().map(|path| std::fs::read(path).unwrap()).collect();
        let byte = prop_oneof![any::<u8>(), select(b"\0\n\r\t \"#%,-./019:;=\\^{}".to_vec())];
        let splice = (any::<Index>(), 0..4usize, proptest::collection::vec(byte, 0..3));
        let cases = (select(seeds), proptest::collection::vec(splice, 0..4));
        let check = |(mut bytes, splices): (Vec<u8>, Vec<Splice>)| {
            for (at, removed, inserted) in splices {
                let at = at.index(bytes.len() + 1);
                bytes.splice(at..bytes.len().min(at + removed), inserted);
            }
            target(&bytes);
            Ok(())
        };
        seeded_runner(3000).run(&cases, check).unwrap();
    }

    #[test]
    fn every_parser_survives_mutated_examples() {
        survives_mutations("datagram", super::datagram);
        survives_mutations("request", super::request);
        survives_mutations("blocklist", super::blocklist);
        survives_mutations("moderation", super::moderation);
        survives_mutations("stored", super::stored);
    }
}
