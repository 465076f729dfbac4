//! A game's servers, and the controls that choose among them.

use askama::Template;
use http::request::Parts;

use super::link::{self, Parameters};
use super::paging::{Pager, Paging};
use super::words::{Server, counted, grouped};
use crate::directory::encode::{Facets, Tally};
use crate::directory::{Document, Findings, Query, Rendering, Sort, parameters};
use crate::frontend::http::lists;
use crate::frontend::http::player::Player;
use crate::model::{Game, Refusal, plain};
use crate::net::http::reply::Reply;

const ROWS: usize = 50;
const MAX_ROWS: usize = 200;
/// Each check box's parameter, its value when ticked, and its label.
const CHECKS: [(&str, &str, &str); 4] = [
    ("not_empty", "true", "Has players"),
    ("not_full", "true", "Has room"),
    ("password", "false", "No password"),
    ("reachable", "true", "Reachable"),
];
const MENUS: [(&str, &str); 5] = [
    ("map", "Map"),
    ("mode", "Mode"),
    ("version", "Version"),
    ("tag", "Tag"),
    ("country", "Country"),
];
const ORDERS: [(&str, &str); 6] = [
    ("address", "Address"),
    ("name", "Name"),
    ("players", "Most players"),
    ("humans", "Most humans"),
    ("near", "Nearest"),
    ("random", "Random"),
];
/// The parameters that say which part of the list is shown. Any change of the list drops them.
const POSITION: [&str; 2] = ["page", "cursor"];

pub(super) async fn page(player: &Player<'_>, game: Game, head: &Parts) -> Result<Reply, Refusal> {
    // Sites add parameters of their own to links, such as `fbclid`.
    let parameters = Parameters::read(head.uri.query().unwrap_or_default())
        .filtered(|name, _| name == "page" || (name != "format" && parameters::is_known(name)));
    let of_list = parameters.filtered(|name, _| name != "page").encode();
    let query = player.query(game, Some(&of_list))?;
    let paging = paging(&parameters)?;
    let limit =
        if query.order.sort == Sort::Random { paging.places().len() } else { paging.places().end };
    let directory = player.tracker.directory();
    if directory.is_loaded() && directory.counts(&query.game).servers() == 0 {
        return deserted(player, query.game).await;
    }
    let rendering = Rendering { context: parameters.encode(), render };
    lists::send(player, Document::Rendered(Query { limit, ..query }, rendering), &head.headers)
        .await
}

fn paging(parameters: &Parameters) -> Result<Paging, Refusal> {
    match parameters.get("limit").parse().unwrap_or(ROWS) {
        rows @ 1..=MAX_ROWS => Paging::read(parameters, rows),
        _ => Err(Refusal::invalid(format_args!(
            "a page shows at most {MAX_ROWS} servers; /v1 gives more"
        ))),
    }
}

#[derive(Template)]
#[template(path = "deserted.html")]
struct Deserted {
    game: Game,
    similar: Vec<Game>,
    is_stale: bool,
}

async fn deserted(player: &Player<'_>, game: Game) -> Result<Reply, Refusal> {
    let directory = player.tracker.directory();
    let (similar, _) = directory.find_games(player, game.as_str(), 0..5).await?;
    let similar = similar.into_iter().map(|(game, _)| game).collect();
    Ok(super::html(&Deserted { game, similar, is_stale: directory.is_stale() }))
}

#[derive(Template)]
#[template(path = "game.html")]
struct Servers<'a> {
    query: &'a Query,
    servers: Vec<Server>,
    total: u64,
    pager: Pager,
    facets: Facets,
    /// Without those of [`POSITION`].
    parameters: Parameters,
    is_stale: bool,
}

struct Menu {
    name: &'static str,
    label: &'static str,
    /// Each value, and how it is shown.
    options: Vec<(String, String)>,
}

fn render(context: &str, Findings { query, page, facets, is_stale }: Findings<'_>) -> Vec<u8> {
    let parameters = Parameters::read(context);
    let paging = paging(&parameters).expect("the request was checked");
    // What follows a cursor is known only as far as it was read, and a draw has one page.
    let known = page.servers.len() + usize::from(page.next.is_some());
    let is_counted = query.after.is_none() && query.order.sort != Sort::Random;
    let pager =
        paging.among(if is_counted { page.total as usize } else { known }, parameters.clone());
    let shown = page.servers.iter().skip(pager.paging.places().start);
    super::render(&Servers {
        query,
        servers: shown.map(Server::new).collect(),
        total: page.total,
        pager,
        facets,
        parameters: parameters.filtered(|name, _| !POSITION.contains(&name)),
        is_stale,
    })
    .into()
}

impl Servers<'_> {
    /// In the order of the alphabet, so that an option keeps its place as the counts change.
    fn menus(&self) -> impl Iterator<Item = Menu> {
        let Facets { map, mode, version, tag, country } = &self.facets;
        let menu = |((name, label), Tally(counts)): ((_, _), &Tally)| {
            let option = |(value, count): &(String, _)| {
                (value.clone(), format!("{value} ({})", grouped(count)))
            };
            let mut options: Vec<_> = counts.iter().map(option).collect();
            let chosen = self.parameters.get(name);
            if !chosen.is_empty() && options.iter().all(|(value, _)| value != chosen) {
                options.push((chosen.into(), plain(chosen).into()));
            }
            options.sort_by_cached_key(|(value, _)| value.to_lowercase());
            Menu { name, label, options }
        };
        let menus = MENUS.into_iter().zip([map, mode, version, tag, country]).map(menu);
        menus.filter(|menu| !menu.options.is_empty())
    }

    /// `Reachable` is offered only in a game that is checked.
    fn checks(&self) -> impl Iterator<Item = (&str, &str, &str)> {
        let is_checked = self.servers.iter().any(|server| server.reachable.is_some());
        let is_offered = is_checked || !self.parameters.get("reachable").is_empty();
        CHECKS.into_iter().filter(move |&(name, ..)| name != "reachable" || is_offered)
    }

    /// The parameters that the form's controls do not hold.
    fn carried(&self) -> Vec<(String, String)> {
        let has_control = |name: &str, value: &str| {
            let is_menu =
                MENUS.iter().any(|&(menu, _)| menu == name) || ["search", "sort"].contains(&name);
            (is_menu && self.parameters.get(name) == value)
                || CHECKS.iter().any(|&(check, ticked, _)| (check, ticked) == (name, value))
        };
        self.parameters.filtered(|name, value| !has_control(name, value)).0
    }

    /// Each filter in words, and the link that removes it.
    fn filters(&self) -> Vec<(String, String)> {
        let filter = |(name, value): &(String, String)| {
            let check = CHECKS.iter().find(|&&(check, ticked, _)| check == name && ticked == value);
            let (label, is_same): (_, &dyn Fn(&str) -> bool) = match (&**name, check) {
                (_, Some(&(.., label))) => (label.into(), &|_| true),
                ("server", _) => ("Favourites".into(), &|_| true),
                ("q", _) => (format!("name: {}", plain(value)), &|_| true),
                _ => (format!("{}: {}", name.replace('_', " "), plain(value)), &|other| {
                    other == value
                }),
            };
            (label, self.parameters.filtered(|other, its| other != name || !is_same(its)).link())
        };
        let filters = self.parameters.filtered(|name, _| !["sort", "limit"].contains(&name));
        let mut filters: Vec<_> = filters.0.iter().map(filter).collect();
        filters.dedup();
        filters
    }

    fn without_filters(&self) -> String {
        self.parameters.filtered(|name, _| ["sort", "limit"].contains(&name)).link()
    }

    fn is_sorted_by(&self, sort: &str) -> bool {
        sort.parse::<Sort>() == Ok(self.query.order.sort)
    }
}
