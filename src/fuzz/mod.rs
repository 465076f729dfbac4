//! Fuzz targets: functions that pass arbitrary bytes to each of Muster's parsers. The top-level `fuzz/` crate
//! runs them under libFuzzer, and the test below runs them on deterministic mutations of the inputs in
//! `fuzz/seeds`. A folder whose parsers are private exposes them through its own `fuzz` module.

#![allow(clippy::unwrap_used)]

use std::net::SocketAddr;

use futures_util::FutureExt;
use http::{HeaderMap, HeaderValue, Method, Uri};

use crate::admin;
use crate::checks::enet;
pub use crate::checks::fuzz_query as query;
use crate::config::{self, RedisUrl, Settings};
use crate::directory::{self, ListQuery, PageCursor, ServerSelector, parameters};
use crate::frontend::http::{fields, fuzz as frontend, route_table, routes};
use crate::gate::AccessPolicy;
use crate::introductions::HostNotice;
use crate::model::{Endpoint, Game, Listing, Signer, Timestamp};
use crate::moderation::blocklist_file;
pub use crate::moderation::fuzz::moderation;
use crate::net::http::reply;
use crate::protocols::native::codec as native;
use crate::protocols::quake3::codec as quake3;
use crate::protocols::red_faction::codec as red_faction;
use crate::protocols::{self, luanti, skullrush};
pub use crate::relay::fuzz::relay;
use crate::store::{self, codec};

fn sender() -> Endpoint {
    SocketAddr::from(([192, 0, 2, 1], 7777)).into()
}

/// Returns an access policy that trusts `sender()` as a proxy, so that the PROXY header parser is reached.
fn policy() -> &'static AccessPolicy {
    static POLICY: std::sync::LazyLock<AccessPolicy> = std::sync::LazyLock::new(|| {
        let proxy = toml::from_str("trusted = ['192.0.2.1']\nudp = 'proxy-protocol'").unwrap();
        AccessPolicy::new(Settings { proxy, ..Settings::default() }, None, None)
    });
    &POLICY
}

/// Fuzzes every datagram protocol's parser. The input may begin with a PROXY header.
pub fn datagram(bytes: &[u8]) {
    let bytes =
        policy().proxies.unwrap_datagram(sender(), bytes).map_or(bytes, |(_, payload)| payload);
    let signer = Signer::new(&"a secret".to_owned().into(), &[]);
    let now = Timestamp(1);
    let forged = native::decode(bytes, sender(), now, &signer);
    assert!(matches!(forged, None | Some(native::NativeRequest::Unverified(_))));
    // Decode again with a valid MAC appended, to reach the parsing that follows the MAC check.
    native::decode(&[bytes, &signer.sign::<16>(bytes)].concat(), sender(), now, &signer);
    native::unverified_endpoint(bytes);
    enet::disconnect(bytes);
    protocols::quake3::fuzz::fair_order_round_trip(bytes);
    luanti::check::make_disconnect(bytes);
    assert!(red_faction::decode(bytes).is_none() || bytes.len() >= red_faction::pong(0).len());
    match quake3::decode(bytes) {
        Some(quake3::Quake3Request::Info(info)) => {
            assert!(!quake3::challenge::verify(
                info.challenge,
                sender(),
                quake3::DARKPLACES,
                now,
                &signer
            ));
            info.game(None, None);
            let dialect = quake3::GameDialect {
                encoding: encoding_rs::WINDOWS_1251,
                clients_excludes_bots: true,
                markup: crate::model::Markup::Daemon,
            };
            assert!(!info.fields(dialect).into_details().name.contains(char::is_control));
        }
        Some(quake3::Quake3Request::Query(query)) => {
            assert_eq!(
                query.answer([sender()].into_iter(), |_| false).concat().len(),
                query.overhead()
            );
        }
        _ => {}
    }
}

/// Fuzzes the parsers of HTTP URLs, header values and bodies, and the client library's parsers of join
/// streams and key files.
pub fn request(bytes: &[u8]) {
    if let Ok(uri) = Uri::try_from(bytes) {
        route_table::find(&Method::POST, &uri, || None);
        skullrush::codec::SkullrushRequest::parse(&uri);
        if let Ok(ListQuery { after: Some(cursor), order, .. }) =
            ListQuery::new(Game::FIRST).with_parameters(uri.query().unwrap_or_default())
        {
            assert_eq!(PageCursor::decode(&cursor.encode(order.sort), order.sort), Some(cursor));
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
    let _ = (text.parse::<ServerSelector>(), parameters::limit_alone(&text));
    let _ = crate::history::HistoryRange::from_parameters(&text);
    frontend::page_address(&text);
    admin::fuzz::cursor(bytes);
    frontend::join_request(bytes);
    crate::client::fuzz::host_input(bytes);
    let form = "multipart/form-data; boundary=b";
    luanti::announcement::Announcement::from_form(form, bytes.to_vec().into()).now_or_never();
    if let Ok(announcement) = luanti::announcement::Announcement::from_json(bytes) {
        announcement.patch(&Default::default()).unwrap();
    }
    let _ = fields::parse(bytes, routes::WriteVerb::Register);
    // Any fields that the API accepts must be unchanged after the store's codec encodes and decodes them.
    if let Ok(fields) = fields::parse(bytes, routes::WriteVerb::Heartbeat) {
        let id = codec::read_name(b"4c0000201:g:0001").unwrap();
        let details = fields.patch.into_details();
        let blank = codec::read_listing(id.clone(), &[0; 21]).unwrap();
        let listing = Listing { details: details.clone(), ..blank };
        assert_eq!(codec::read_record(id, &codec::record(&listing, None)), Some((listing, None)));
        directory::fuzz::row(&details);
    }
}

/// Fuzzes the parsers of block lists and of lists of servers, and checks that what they find can be printed and read
/// back.
pub fn blocklist(bytes: &[u8]) {
    for target in crate::watched::read_list_file(bytes).unwrap_or_default().targets {
        assert_eq!(target.address.to_string().parse(), Ok(target.address));
    }
    if let Ok(contents) = blocklist_file::read(bytes, true, Default::default()) {
        let printed: String =
            contents.networks.iter().map(|network| format!("{network}\n")).collect();
        assert_eq!(
            blocklist_file::read(printed.as_bytes(), true, Default::default()).unwrap().networks,
            contents.networks
        );
    }
}

/// Fuzzes the parsers of stored data, and of what an operator supplies: the settings, the Redis URL and the
/// GeoIP database.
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
    if let Some(introduction) = HostNotice::from_bytes(bytes) {
        assert_eq!(HostNotice::from_bytes(&introduction.to_bytes()), Some(introduction));
    }
    crate::accounts::fuzz::keys_and_token(bytes);
    crate::history::fuzz(bytes);
    store::fuzz::saved_servers(bytes);
    store::fuzz::old_data(bytes);
    store::fuzz::redis_reply(bytes);
    crate::geoip::fuzz::databases(bytes);
    let text = String::from_utf8_lossy(bytes);
    let _ = text.parse::<config::DatabaseUrl>();
    let _ = (text.parse::<RedisUrl>(), config::parse(&text, &protocols::sections()));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{Index, select};

    use crate::testing::seeded_runner;

    /// One mutation of a seed: the position, the number of bytes to remove there, and the bytes to insert.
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
        survives_mutations("query", super::query);
        survives_mutations("relay", super::relay);
        survives_mutations("stored", super::stored);
    }
}
