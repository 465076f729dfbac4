//! The page that lists one game's servers, with controls for filtering and sorting them.

use askama::Template;
use http::request::Parts;

use super::display::{DisplayedServer, counted, grouped};
use super::link::{self, UrlParameters};
use super::paging::{NumberedPage, Pager};
use crate::directory::encode::{FacetCounts, Facets};
use crate::directory::{ListQuery, ListRequest, PageRenderer, RenderInput, Sort, parameters};
use crate::frontend::http::lists;
use crate::frontend::http::player::Player;
use crate::model::{Game, Refusal, plain};
use crate::net::http::reply::Reply;

const ROWS: usize = 50;
const MAX_ROWS: usize = 200;
const MOST_FILTERS_SHOWN: usize = 32;
/// The filter check boxes, each as its URL parameter, the parameter's value when ticked, and its label.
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
/// The URL parameters that select a position in the list. Links that change a filter or the sort order omit
/// them, and so return to the first page.
const POSITION: [&str; 2] = ["page", "cursor"];

pub(super) async fn page(player: &Player<'_>, game: Game, head: &Parts) -> Result<Reply, Refusal> {
    let (query, rendering) =
        player.read_parameters(head.uri.query(), |text| read(game, text)).await?;
    let directory = player.tracker.directory();
    if directory.is_loaded() && directory.counts(&query.game).servers() == 0 {
        return empty_game_page(player, query.game).await;
    }
    lists::send(player, ListRequest::Rendered(player.locate(query), rendering), &head.headers).await
}

fn read(game: Game, parameters: &str) -> Result<(ListQuery, PageRenderer), Refusal> {
    // Ignore unknown parameters, because other sites add their own to links, such as Facebook's `fbclid`.
    let parameters = UrlParameters::read(parameters)
        .filtered(|name, _| name == "page" || (name != "format" && parameters::is_known(name)));
    let of_list = parameters.filtered(|name, _| name != "page").encode();
    let query = ListQuery::new(game).with_parameters(&of_list)?;
    let positions = paging(&parameters)?.positions();
    let limit = if query.order.sort == Sort::Random { positions.len() } else { positions.end };
    let rendering = PageRenderer { context: parameters.encode(), rows: positions.len(), render };
    Ok((ListQuery { limit, ..query }, rendering))
}

fn paging(parameters: &UrlParameters) -> Result<NumberedPage, Refusal> {
    match parameters.get("limit").parse().unwrap_or(ROWS) {
        rows @ 1..=MAX_ROWS => NumberedPage::read(parameters, rows),
        _ => Err(Refusal::invalid(format_args!(
            "a page shows at most {MAX_ROWS} servers; /v1 gives more"
        ))),
    }
}

#[derive(Template)]
#[template(path = "empty_game.html")]
struct EmptyGamePage {
    game: Game,
    similar: Vec<Game>,
    is_stale: bool,
}

async fn empty_game_page(player: &Player<'_>, game: Game) -> Result<Reply, Refusal> {
    let directory = player.tracker.directory();
    let (similar, _) = directory.find_games(&player.requester(), game.as_str(), 0..5).await?;
    let similar = similar.into_iter().map(|(game, _)| game).collect();
    Ok(super::html(&EmptyGamePage { game, similar, is_stale: directory.is_stale() }))
}

#[derive(Template)]
#[template(path = "game.html")]
struct GamePage<'a> {
    query: &'a ListQuery,
    servers: Vec<DisplayedServer>,
    total: u64,
    pager: Pager,
    facets: Facets,
    /// The page's URL parameters, except those in [`POSITION`].
    parameters: UrlParameters,
    is_stale: bool,
}

/// A drop-down menu that filters the list by one field.
struct FilterMenu {
    name: &'static str,
    label: &'static str,
    /// The menu's options, each as a parameter value and the text to display for it.
    options: Vec<(String, String)>,
}

fn render(
    context: &str,
    RenderInput { query, page, facets, is_stale }: RenderInput<'_>,
) -> Vec<u8> {
    let parameters = UrlParameters::read(context);
    let paging = paging(&parameters).expect("the request was checked");
    // The pager normally uses the total number of matches. After a cursor, we know only how many rows were
    // read and whether more follow, so it uses that count. So does a random sample, which is a single page.
    let known = page.skipped + page.servers.len() + usize::from(page.next.is_some());
    let is_counted = query.after.is_none() && query.order.sort != Sort::Random;
    let pager =
        paging.into_pager(if is_counted { page.total as usize } else { known }, parameters.clone());
    super::render(&GamePage {
        query,
        servers: page.servers.iter().map(DisplayedServer::new).collect(),
        total: page.total,
        pager,
        facets,
        parameters: parameters.filtered(|name, _| !POSITION.contains(&name)),
        is_stale,
    })
    .into()
}

impl GamePage<'_> {
    /// Returns the filter menus that have options. Options are sorted alphabetically instead of by count, so
    /// that they do not move when the counts change.
    fn menus(&self) -> impl Iterator<Item = FilterMenu> {
        let Facets { map, mode, version, tag, country } = &self.facets;
        let menu = |((name, label), FacetCounts(counts)): ((_, _), &FacetCounts)| {
            let option = |(value, count): &(String, _)| {
                (value.clone(), format!("{value} ({})", grouped(count)))
            };
            let mut options: Vec<_> = counts.iter().map(option).collect();
            let chosen = self.parameters.get(name);
            if !chosen.is_empty() && options.iter().all(|(value, _)| value != chosen) {
                options.push((chosen.into(), plain(chosen).into()));
            }
            options.sort_by_cached_key(|(value, _)| value.to_lowercase());
            FilterMenu { name, label, options }
        };
        let menus = MENUS.into_iter().zip([map, mode, version, tag, country]).map(menu);
        menus.filter(|menu| !menu.options.is_empty())
    }

    /// Returns the check boxes to show. `Reachable` is included only if a server on this page has the result
    /// of a reachability check, or if that filter is already in use.
    fn checks(&self) -> impl Iterator<Item = (&str, &str, &str)> {
        let is_checked = self.servers.iter().any(|server| server.reachable.is_some());
        let is_offered = is_checked || !self.parameters.get("reachable").is_empty();
        CHECKS.into_iter().filter(move |&(name, ..)| name != "reachable" || is_offered)
    }

    /// Returns the URL parameters that no form control represents. The form includes them as hidden inputs,
    /// so that submitting it keeps them.
    fn carried(&self) -> Vec<(String, String)> {
        let has_control = |name: &str, value: &str| {
            let is_menu =
                MENUS.iter().any(|&(menu, _)| menu == name) || ["search", "sort"].contains(&name);
            (is_menu && self.parameters.get(name) == value)
                || CHECKS.iter().any(|&(check, ticked, _)| (check, ticked) == (name, value))
        };
        self.parameters.filtered(|name, value| !has_control(name, value)).0
    }

    /// Returns a label for each active filter, with a link to the same list without that filter.
    fn filters(&self) -> Vec<(String, String)> {
        let filters = self.parameters.filtered(|name, _| !["sort", "limit"].contains(&name));
        let mut labels: Vec<_> = filters.0.iter().map(|(name, value)| label(name, value)).collect();
        labels.dedup();
        // Each link repeats all the other parameters, so without this limit the page's size would be
        // quadratic in the number of parameters.
        labels.truncate(MOST_FILTERS_SHOWN);
        let all: Vec<_> =
            self.parameters.0.iter().map(|pair| (label(&pair.0, &pair.1), pair)).collect();
        let with_link = |removed: String| {
            let kept =
                all.iter().filter(|(label, _)| *label != removed).map(|&(_, pair)| pair.clone());
            let link = UrlParameters(kept.collect()).link();
            (removed, link)
        };
        labels.into_iter().map(with_link).collect()
    }

    fn without_filters(&self) -> String {
        self.parameters.filtered(|name, _| ["sort", "limit"].contains(&name)).link()
    }

    fn is_sorted_by(&self, sort: &str) -> bool {
        sort.parse::<Sort>() == Ok(self.query.order.sort)
    }
}

/// Returns the text shown for an active filter. Filters that have the same label are removed by a single
/// link.
fn label(name: &str, value: &str) -> String {
    let check = CHECKS.iter().find(|&&(check, ticked, _)| check == name && ticked == value);
    match (name, check) {
        (_, Some(&(.., label))) => label.into(),
        ("server", _) => "Favourites".into(),
        ("q", _) => format!("name: {}", plain(value)),
        _ => format!("{}: {}", name.replace('_', " "), plain(value)),
    }
}
