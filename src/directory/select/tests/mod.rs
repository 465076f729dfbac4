//! Checks every filter, sort order and cursor against a simple reference implementation that shares no code
//! with the directory. `seats` does the same for reservations, and `steps` tests how a query is split into steps.

mod seats;
mod steps;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;

use super::*;
use crate::directory::Ranking;
use crate::directory::encode::Facets;
use crate::model::{
    Country, Game, GeoLocation, KeyHash, MetaPairs, Patch, Publisher, StableId, Tags,
};
use crate::scheduler::run_in_steps;
use crate::testing::endpoint;

const WORDS: [&str; 7] = ["dust", "dust 2", "frag", "ab", "ba", "#1", ""];
const COUNTRIES: [&str; 4] = ["DE", "FR", "US", "ZZ"];

/// The reference model of a server. Its texts are clean, while the directory is given the same texts with
/// colour codes and extra spaces added.
#[derive(Clone)]
struct ReferenceServer {
    at: Endpoint,
    name: String,
    /// The server's values, keyed by the name of the URL parameter that filters on them.
    values: BTreeMap<&'static str, Vec<String>>,
    players: u16,
    max_players: u16,
    bots: u16,
}

/// Returns a random word: usually one of a few common ones, and sometimes one that few servers have.
fn word(random: &mut Rng) -> String {
    match random.u8(..8) {
        0 => format!("rare{}", random.u8(..40)),
        _ => WORDS[random.usize(..WORDS.len())].into(),
    }
}

fn number(random: &mut Rng) -> String {
    (f64::from(random.i8(-6..6)) / 2.0).to_string()
}

fn dirty(text: &str, random: &mut Rng) -> String {
    match random.u8(..4) {
        0 => format!("^1{text}^7"),
        1 => format!(" {} ", text.replace(' ', " ^2 ")),
        _ => text.into(),
    }
}

fn location(country: &str) -> GeoLocation {
    let country = Country::new(country).unwrap();
    GeoLocation { country, continent: country.continent() }
}

fn id_of(at: Endpoint) -> StableId {
    StableId::of(&Game::FIRST, &at.to_string())
}

/// Returns the score by which the server at this address is ranked. Many tie, and a score of 0 has no rank.
fn score_of(at: Endpoint) -> u64 {
    id_of(at).0.iter().map(|&byte| u64::from(byte)).sum::<u64>() % 40
}

/// Gives the index a ranking of every address that [`address`] can return, by [`score_of`] or in reverse.
fn rank_all(index: &GameIndex, is_reversed: bool, random: &mut Rng) {
    let all = BTreeSet::from_iter((0..50_000).map(|_| address(random)));
    let score = |at| if is_reversed { 40 - score_of(at) } else { score_of(at) };
    let scores = all.into_iter().flat_map(|at| {
        [IdOrAddress::Id(id_of(at)), IdOrAddress::Address(at)].map(|key| (key, score(at)))
    });
    index.set_ranking(&Game::FIRST, Ranking::of(scores.filter(|it| it.1 > 0)).into());
}

fn address(random: &mut Rng) -> Endpoint {
    endpoint(&format!(
        "{}:{}",
        ["192.0.2.1", "[2001:db8::1]"][random.usize(..2)],
        random.u16(1..900)
    ))
}

impl ReferenceServer {
    fn new(at: Endpoint, random: &mut Rng) -> Self {
        let country = random.choice(COUNTRIES).filter(|_| random.u8(..5) > 0);
        let continent = country.and_then(|country| location(country).continent).map(<&str>::from);
        let flag = |random: &mut Rng| random.bool().to_string();
        let mut words = |counts: std::ops::RangeInclusive<u8>| -> Vec<_> {
            (0..random.u8(counts)).map(|_| word(random)).collect()
        };
        let mut values = BTreeMap::from([
            ("map", words(1..=1)),
            ("mode", words(1..=1)),
            ("version", words(1..=1)),
            ("tag", words(0..=3)),
            ("publisher", words(0..=1)),
            ("meta.a", words(0..=1)),
            ("meta.aa", words(0..=1)),
            ("meta.n", (0..random.u8(..4).min(1)).map(|_| number(random)).collect()),
            ("country", country.into_iter().map(Into::into).collect()),
            ("continent", continent.into_iter().map(Into::into).collect()),
            ("password", vec![flag(random)]),
            ("reachable", (0..random.u8(..2)).map(|_| flag(random)).collect()),
            ("id", vec![id_of(at).to_string()]),
            ("server", vec![at.to_string()]),
        ]);
        values.entry("tag").or_default().retain(|tag| !tag.is_empty());
        let max_players = [0, 4, 16, 300][random.usize(..4)];
        let players = random.u16(..=if max_players == 0 { 40 } else { max_players });
        let name = format!("{} {}", word(random), word(random)).trim().into();
        Self { at, name, values, players, max_players, bots: random.u16(..=players.min(3)) }
    }

    fn first(&self, name: &str) -> Option<&str> {
        self.values[name].first().map(String::as_str)
    }

    fn public_listing(&self, random: &mut Rng) -> PublicListing {
        let mut all =
            |name| -> Vec<_> { self.values[name].iter().map(|it| dirty(it, random)).collect() };
        let [map, mode, version, tags, publisher, a, aa] =
            ["map", "mode", "version", "tag", "publisher", "meta.a", "meta.aa"].map(&mut all);
        let pairs = a.iter().map(|it| ("a", &**it)).chain(aa.iter().map(|it| ("aa", &**it)));
        let pairs = pairs.chain(self.first("meta.n").map(|it| ("n", it)));
        let publisher = publisher
            .first()
            .map(|name| Publisher { name: name.parse().unwrap(), token: KeyHash::of(b"") });
        let patch = Patch {
            name: dirty(&self.name.to_uppercase(), random).parse().ok(),
            map: map[0].parse().ok(),
            mode: mode[0].parse().ok(),
            version: version[0].parse().ok(),
            players: Some(self.players),
            max_players: Some(self.max_players),
            password: self.first("password").map(|flag| flag == "true"),
            meta: MetaPairs::new(pairs.collect()).ok(),
            id: Some(id_of(self.at)),
            publisher: publisher.map(Arc::new),
            reachable: self.first("reachable").map(|flag| flag == "true"),
            bots: Some(self.bots),
            tags: Tags::new(&tags).ok(),
            ..Patch::default()
        };
        let location = self.first("country").map(location);
        PublicListing { endpoint: self.at, second: None, details: patch.into_details(), location }
    }

    fn meets(&self, name: &str, wanted: &[String]) -> bool {
        let has = |name, value: &String| self.values[name].contains(value);
        let free = if self.max_players == 0 { u16::MAX } else { self.max_players - self.players };
        let searched =
            ["map", "mode", "tag"].iter().flat_map(|name| &self.values[name]).chain([&self.name]);
        match name {
            "tag" => wanted.iter().all(|tag| has("tag", tag)),
            "not_tag" => !wanted.iter().any(|tag| has("tag", tag)),
            "version_prefix" => self.values["version"][0].starts_with(&wanted[0]),
            "q" => self.name.contains(&wanted[0]),
            "search" => wanted[0]
                .split_whitespace()
                .all(|word| searched.clone().any(|it| it.contains(word))),
            "meta_min.n" => self
                .first("meta.n")
                .is_some_and(|it| it.parse::<f64>().ok() >= wanted[0].parse().ok()),
            "meta_max.n" => self
                .first("meta.n")
                .is_some_and(|it| it.parse::<f64>().ok() <= wanted[0].parse().ok()),
            "meta_min.a" => false,
            "has_publisher" => self.first("publisher").is_some().to_string() == wanted[0],
            "not_empty" => self.players > 0,
            "not_full" => free > 0,
            "min_free" => free >= wanted[0].parse().unwrap(),
            "min_humans" => self.players - self.bots >= wanted[0].parse().unwrap(),
            _ => wanted.iter().any(|value| has(name, value)),
        }
    }

    fn rank(&self, sort: &str, origin: Option<&str>) -> impl Ord + use<> {
        let name = self.name.trim_start_matches(['#', ' ']).to_owned();
        let humans = Reverse(self.players - self.bots);
        let continent = |country: Option<&str>| location(country?).continent;
        let (here, there) = (origin, self.first("country"));
        let is_abroad = here.is_none() || here != there;
        let is_overseas =
            is_abroad && (continent(here).is_none() || continent(here) != continent(there));
        (
            (sort == "name").then_some((name.is_empty(), name)),
            (sort == "players").then_some(Reverse(self.players)),
            (sort == "near").then_some((is_abroad, is_overseas, humans)),
            (sort == "humans").then_some(humans),
            (sort == "rank").then_some(Reverse(score_of(self.at))),
            self.at,
        )
    }
}

fn filters(random: &mut Rng) -> BTreeMap<&'static str, Vec<String>> {
    const NAMES: &str = "map mode version publisher meta.a meta.aa tag not_tag country continent id server \
                         password reachable version_prefix q search not_empty not_full min_free min_humans \
                         meta_min.n meta_max.n meta_min.a has_publisher";
    let filter = |_| {
        let name = random.choice(NAMES.split(' ').collect::<Vec<_>>()).unwrap();
        let (several, one) = (random.u8(1..4), 1);
        let (count, value): (_, fn(&mut Rng) -> String) = match name {
            "country" => (several, |it| it.choice(COUNTRIES).unwrap().into()),
            "continent" => (several, |it| it.choice(["EU", "NA", "AS"]).unwrap().into()),
            "id" => (60, |it| id_of(address(it)).to_string()),
            "server" => (60, |it| address(it).to_string()),
            "meta_min.n" | "meta_max.n" | "meta_min.a" => (one, number),
            "password" | "reachable" | "has_publisher" => (one, |it| it.bool().to_string()),
            "not_empty" | "not_full" => (one, |_| "true".into()),
            "min_free" | "min_humans" => {
                (one, |it| it.choice([0, 1, 2, 5, 12, 64, 299, 600]).unwrap().to_string())
            }
            "version_prefix" | "q" => {
                (one, |it| word(it).chars().take(it.usize(1..7)).collect::<String>().trim().into())
            }
            "search" => (one, |it| format!("{} {}", word(it), word(it))),
            _ => (several, word),
        };
        (name, (0..count).map(|_| value(random)).collect())
    };
    let mut filters: BTreeMap<_, _> = (0..3).map(filter).collect();
    // `id` and `server` add to the same set of accepted servers, while the reference model would require both
    // to match. So a query uses only one of them.
    if filters.contains_key("id") {
        filters.remove("server");
    }
    filters.retain(|_, _| random.u8(..3) > 0);
    filters
}

fn select(index: &GameIndex, query: &ListQuery) -> ResultPage {
    run_in_steps(index.select(query, query.limit), || ())
}

fn check_a_query(index: &GameIndex, known: &BTreeMap<Endpoint, ReferenceServer>, random: &mut Rng) {
    let (filters, origin) =
        (filters(random), random.choice(COUNTRIES).filter(|_| random.u8(..5) > 0));
    let sort =
        random.choice(["address", "name", "players", "humans", "near", "random", "rank"]).unwrap();
    let limit = random.choice([1, 7, 50, 2000]).unwrap();
    let mut url = form_urlencoded::Serializer::new(format!("sort={sort}&limit={limit}"));
    for (name, values) in &filters {
        let is_text = ["map", "mode", "version", "tag", "meta.a", "q", "search"].contains(name);
        url.extend_pairs(
            values.iter().map(|it| (name, if is_text { dirty(it, random) } else { it.clone() })),
        );
    }
    let url = url.finish();
    let is_match =
        |server: &&ReferenceServer| filters.iter().all(|(name, wanted)| server.meets(name, wanted));
    let mut expected: Vec<_> = known.values().filter(is_match).collect();
    expected.sort_by_cached_key(|server| server.rank(sort, origin));
    let expected: Vec<_> = expected.iter().map(|server| server.at).collect();

    let ask = |more: &str| {
        let query = ListQuery::new(Game::FIRST).with_parameters(&format!("{url}&{more}"));
        query.unwrap().asked_from(|| origin.map(location))
    };
    if sort == "random" {
        let ResultPage { servers, total, next, .. } = select(index, &ask(""));
        let drawn: BTreeSet<_> = servers.iter().map(|it| it.endpoint).collect();
        assert_eq!(
            (drawn.len(), total, next),
            (limit.min(expected.len()), expected.len() as u64, None),
            "{url}"
        );
        return assert!(drawn.iter().all(|at| expected.contains(at)), "{url}");
    }
    assert_eq!(run_in_steps(index.endpoints(&ask("format=compact")), || ()), expected, "{url}");
    let mut cursor = String::new();
    for page in 0..12 {
        let query = ask(&format!("cursor={cursor}"));
        let ResultPage { servers, total, next, .. } = select(index, &query);
        let wanted: Vec<_> = expected.iter().copied().skip(page * limit).take(limit).collect();
        assert_eq!(
            servers.iter().map(|it| it.endpoint).collect::<Vec<_>>(),
            wanted,
            "{url}, page {page}"
        );
        assert_eq!(
            (total, next.is_some()),
            (expected.len() as u64, (page + 1) * limit < expected.len()),
            "{url}"
        );
        let Some(next) = next else { break };
        cursor = next.encode(query.order.sort);
    }
}

fn check_facets(index: &GameIndex, known: &BTreeMap<Endpoint, ReferenceServer>) {
    let Facets { map, mode, version, tag, country } =
        run_in_steps(Facets::of(index, &Game::FIRST), || ());
    for (name, counts) in
        [("map", map), ("mode", mode), ("version", version), ("tag", tag), ("country", country)]
    {
        let values =
            known.values().flat_map(|server| &server.values[name]).filter(|it| !it.is_empty());
        let count =
            |value: &String| known.values().filter(|it| it.values[name].contains(value)).count();
        let values: BTreeSet<_> = values.collect();
        let mut expected: Vec<_> =
            values.into_iter().map(|value| (value.clone(), count(value))).collect();
        expected.sort_by_key(|&(_, count)| Reverse(count));
        assert_eq!(counts.0, expected, "{name}");
    }
}

#[test]
fn queries_agree_with_a_plain_scan_while_servers_come_change_and_go() {
    let (index, mut known, random) =
        (GameIndex::default(), BTreeMap::new(), &mut Rng::with_seed(1));
    let mut held = Vec::new();
    // The game grows well past the size at which it gets an index, shrinks until it loses the index, and
    // grows again.
    for (changes, share_listed) in [(100, 1.0), (3000, 0.9), (3000, 0.4), (9000, 0.01), (1000, 0.8)]
    {
        rank_all(&index, true, random);
        rank_all(&index, false, random);
        for change in 1..=changes {
            let at = address(random);
            let server = (random.f64() < share_listed).then(|| ReferenceServer::new(at, random));
            index.put(at, server.as_ref().map(|server| server.public_listing(random)));
            known.remove(&at);
            known.extend(server.map(|server| (at, server)));
            if change % (changes / 100) == 0 {
                (0..3).for_each(|_| check_a_query(&index, &known, random));
                (0..3).for_each(|_| seats::check_a_reservation(&index, &known, &mut held, random));
            }
        }
        check_facets(&index, &known);
    }
}
