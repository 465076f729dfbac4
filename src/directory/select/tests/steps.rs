//! Tests that a query releases the game's lock between short steps, and that its result is correct if servers
//! change between those steps.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::super::*;
use crate::directory::encode::Facets;
use crate::model::{Game, MetaPairs, Patch, Tags, folds_so_far};
use crate::scheduler::run_in_steps;
use crate::testing::endpoint;

const SERVERS: u16 = 2000;

/// Returns a server that is expensive to search: it has 16 tags and a `meta` value that are long, unique and
/// not ASCII. `colour` appears in one of the tags and as the value of `meta.colour`.
fn server(port: u16, colour: &str) -> PublicListing {
    let tags: Vec<_> = (0..16).map(|n| format!("É{port}-{n} {}", "ﷺ".repeat(16))).collect();
    let tags = Tags::new(&[&tags[1..], &[format!("É{colour}")]].concat()).ok();
    let value = format!("{port}{}", "é".repeat(400));
    let meta = MetaPairs::new(vec![("colour", colour), ("a", &value)]).ok();
    let patch = Patch { meta, tags, ..Patch::default() };
    let endpoint = endpoint(&format!("192.0.2.1:{port}"));
    PublicListing { endpoint, second: None, details: patch.into_details(), location: None }
}

fn index() -> GameIndex {
    let index = GameIndex::default();
    for public_listing in (1..=SERVERS).map(|port| server(port, "red")) {
        index.put(public_listing.endpoint, Some(public_listing));
    }
    index
}

fn query(parameters: &str) -> ListQuery {
    ListQuery::new(Game::FIRST).with_parameters(&format!("limit=10000&{parameters}")).unwrap()
}

#[test]
fn a_query_folds_no_server_and_gives_up_the_lock_as_it_reads_their_texts() {
    let index = index();
    let words = Vec::from_iter((1..16).map(|n| format!("-{n}"))).join("+");
    let values = Vec::from_iter((0..99).map(|n| format!("meta.colour={n}"))).join("&");
    for (parameters, least_steps) in
        [(format!("search=ered+{words}"), 64), (format!("{values}&meta.colour=red"), 5)]
    {
        let query = query(&parameters);
        let (folds, mut steps) = (folds_so_far(), 0);
        let page = run_in_steps(index.select(&query, query.limit), || steps += 1);
        assert_eq!((page.total, folds_so_far() - folds), (SERVERS.into(), 0));
        assert!(steps >= least_steps, "{steps} steps for {parameters}");
    }
}

#[test]
fn a_query_is_right_for_its_last_step_whatever_changes_before_that() {
    let (index, random) = (index(), &mut Rng::with_seed(1));
    let mut colours: BTreeMap<_, _> = (1..=SERVERS).map(|port| (port, "red")).collect();
    for parameters in ["search=ered+-9", "meta.colour=red", "search=-3&tag=%C3%89red"].repeat(3) {
        let query = query(parameters);
        let change_some = || {
            for _ in 0..20 {
                let port = random.u16(1..SERVERS + 300);
                let colour = random.choice([None, Some("red"), Some("blue")]).unwrap();
                index.put(server(port, "").endpoint, colour.map(|colour| server(port, colour)));
                colours.remove(&port);
                colours.extend(colour.map(|colour| (port, colour)));
            }
        };
        let page = run_in_steps(index.select(&query, query.limit), change_some);
        let red = colours.iter().filter(|&(_, &colour)| colour == "red").map(|(&port, _)| port);
        assert!(page.servers.iter().map(|it| it.endpoint.port).eq(red), "{parameters}");
    }
}

#[test]
fn an_unpaged_list_has_each_server_that_stays_once_while_others_come_and_go() {
    let (index, mut next_to_go) = (index(), (1..SERVERS).step_by(2));
    for sort in ["address", "players", "name", "random"] {
        let (query, mut steps) = (query(&format!("format=compact&sort={sort}")), 0);
        let remove_one = || {
            steps += 1;
            index.put(server(next_to_go.next().unwrap(), "").endpoint, None);
        };
        let endpoints = run_in_steps(index.endpoints(&query), remove_one);
        let mut even: Vec<_> =
            endpoints.iter().map(|it| it.port).filter(|it| it % 2 == 0).collect();
        even.sort_unstable();
        assert!(steps >= 3 && even.into_iter().eq((2..=SERVERS).step_by(2)), "{sort}");
    }
}

#[test]
fn a_deep_page_copies_only_its_own_rows() {
    let (index, query) = (index(), query(""));
    let ResultPage { servers, skipped, .. } = run_in_steps(index.select(&query, 300), || ());
    assert_eq!((skipped, servers.len(), servers[0].endpoint.port), (1800, 200, 1801));
}

#[test]
fn matches_that_come_late_in_the_order_follow_an_early_one_with_no_repeat() {
    let index = index();
    for public_listing in [5].into_iter().chain(1941..=SERVERS).map(|port| server(port, "blue")) {
        index.put(public_listing.endpoint, Some(public_listing));
    }
    let query = ListQuery { limit: 2, ..query("meta.colour=blue&sort=address") };
    let page = run_in_steps(index.select(&query, query.limit), || ());
    assert_eq!(Vec::from_iter(page.servers.iter().map(|it| it.endpoint.port)), [5, 1941]);
}

#[test]
fn facets_rank_shared_values_before_the_first_of_the_distinct_ones() {
    let Facets { tag, .. } = run_in_steps(Facets::of(&index(), &Game::FIRST), || ());
    assert_eq!((tag.0.len(), &tag.0[0]), (100, &("Éred".into(), SERVERS.into())));
    assert!(tag.0[1].0.starts_with("É1-1 ") && tag.0[1..].is_sorted());
}
