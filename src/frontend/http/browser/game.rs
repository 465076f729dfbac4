//! The page that lists one game's servers.

use std::sync::Arc;

use askama::Template;
use http::request::Parts;

use super::display::{DisplayedServer, counted, grouped};
use super::filters::FilterControls;
use super::frame::Frame;
use super::link::UrlParameters;
use super::paging::{NumberedPage, Pager};
use crate::directory::parameters::{self, MOST_WORDS};
use crate::directory::{ListQuery, ListRequest, PageRenderer, RenderInput, Sort};
use crate::frontend::http::lists;
use crate::frontend::http::player::Player;
use crate::model::{Game, Refusal, searchable};
use crate::net::http::reply::{self, Reply};
use crate::site::{self, Site};

const ROWS: usize = 50;
const MAX_ROWS: usize = 200;
const ORDERS: [(&str, &str); 7] = [
    ("players", "Most players"),
    ("humans", "Most humans"),
    ("rank", "Rank"),
    ("name", "Name"),
    ("address", "Address"),
    ("near", "Nearest"),
    ("random", "Random"),
];
/// The URL parameters that a page takes and a list does not. `favourites=true` asks for the visitor's
/// favourites, which only the visitor's browser knows. When its script fetches the page, it adds each of them as
/// a value of `starred`.
const OF_PAGE: [&str; 3] = ["page", "favourites", "starred"];
/// The URL parameters that select a position in the list. Links that change a filter or the sort order omit
/// them, and so return to the first page.
const POSITION: [&str; 2] = ["page", "cursor"];
/// An address that no server has. A query with no `server` parameter would match every server.
const NO_SERVER: &str = "0.0.0.0:0";

pub(super) async fn page(player: &Player<'_>, game: Game, head: &Parts) -> Result<Reply, Refusal> {
    let site = player.tracker.site();
    let (query, rendering, is_personal) =
        player.read_parameters(head.uri.query(), |text| read(game, text, site)).await?;
    let directory = player.tracker.directory();
    if directory.is_loaded() && directory.counts(&query.game).servers() == 0 {
        return empty_game_page(player, query.game).await;
    }
    let request = ListRequest::Rendered(player.locate(query), rendering);
    let page = lists::send(player, request, &head.headers).await?;
    Ok(if is_personal { reply::uncached(page) } else { page })
}

/// Parses a page's URL parameters. The last result is true if they name the visitor's own favourites.
fn read(
    game: Game,
    parameters: &str,
    site: Arc<Site>,
) -> Result<(ListQuery, PageRenderer, bool), Refusal> {
    // Ignore unknown parameters, because other sites add their own to links, such as Facebook's `fbclid`.
    let parameters = UrlParameters::read(parameters).filtered(|name, _| {
        OF_PAGE.contains(&name) || (name != "format" && parameters::is_known(name))
    });
    let query = ListQuery::new(game).with_parameters(&of_list(&parameters).encode())?;
    let positions = paging(&parameters)?.positions();
    let limit = if query.order.sort == Sort::Random { positions.len() } else { positions.end };
    let (context, is_personal) = (parameters.encode(), !parameters.get("starred").is_empty());
    let render = Arc::new(move |input: RenderInput<'_>| render(&parameters, &site, input));
    Ok((
        ListQuery { limit, ..query },
        PageRenderer { context, rows: positions.len(), render },
        is_personal,
    ))
}

/// Converts a page's parameters to those of the list that it shows.
fn of_list(parameters: &UrlParameters) -> UrlParameters {
    let shows_favourites = parameters.get("favourites") == "true";
    let is_replaced =
        |name: &str| name == "search" || (shows_favourites && ["server", "id"].contains(&name));
    let mut list = parameters.filtered(|name, _| !OF_PAGE.contains(&name) && !is_replaced(name));
    // A search with too many words uses the first ones, so that the visitor keeps the page and can edit it.
    let search = searchable(parameters.get("search"));
    list.add("search", &Vec::from_iter(search.split(' ').take(MOST_WORDS)).join(" "));
    if shows_favourites {
        let starred = parameters.filtered(|name, _| name == "starred").0;
        starred.iter().for_each(|(_, server)| list.add("server", server));
        if starred.is_empty() {
            list.add("server", NO_SERVER);
        }
    }
    // A cursor with no `sort` comes from a list in the API's default order.
    if list.get("sort").is_empty() && list.get("cursor").is_empty() {
        list.add("sort", "players");
    }
    list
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
    frame: Frame,
}

async fn empty_game_page(player: &Player<'_>, game: Game) -> Result<Reply, Refusal> {
    let directory = player.tracker.directory();
    let (similar, _) = directory.find_games(&player.requester(), game.as_str(), 0..5).await?;
    let similar = similar.into_iter().map(|(game, _)| game).collect();
    let frame = Frame::of(player.tracker, player.tracker.site().title(&game));
    let frame = frame.with_preview(&site::game_path(&game), "No server is up right now.".into());
    Ok(super::html(&EmptyGamePage { game, similar, frame }))
}

#[derive(Template)]
#[template(path = "game.html")]
struct GamePage<'a> {
    query: &'a ListQuery,
    servers: Vec<DisplayedServer>,
    total: u64,
    pager: Pager,
    controls: FilterControls,
    has_starred: bool,
    frame: Frame,
}

fn render(
    parameters: &UrlParameters,
    site: &Arc<Site>,
    RenderInput { query, page, menus, is_checked, is_stale }: RenderInput<'_>,
) -> Vec<u8> {
    let has_starred = !parameters.get("starred").is_empty();
    // Links leave `starred` out, so that a bookmark always shows the favourites of the moment.
    let parameters = parameters.filtered(|name, _| name != "starred");
    let paging = paging(&parameters).expect("the request was checked");
    // The pager normally uses the total number of matches. After a cursor, we know only how many rows were
    // read and whether more follow, so it uses that count. So does a random sample, which is a single page.
    let known = page.skipped + page.servers.len() + usize::from(page.next.is_some());
    let is_counted = query.after.is_none() && query.order.sort != Sort::Random;
    let pager =
        paging.into_pager(if is_counted { page.total as usize } else { known }, parameters.clone());
    let parameters = parameters.filtered(|name, _| !POSITION.contains(&name));
    let description = format!("{} to play on.", counted(page.total, "server"));
    let frame = Frame::new(site.clone(), site.title(&query.game), is_stale);
    super::render(&GamePage {
        query,
        servers: page
            .servers
            .iter()
            .map(|server| DisplayedServer::new(server, &query.game, site))
            .collect(),
        total: page.total,
        pager,
        controls: FilterControls { parameters, menus, is_checked },
        has_starred,
        frame: frame.with_preview(&site::game_path(&query.game), description),
    })
    .into()
}

impl GamePage<'_> {
    fn is_sorted_by(&self, sort: &str) -> bool {
        sort.parse::<Sort>() == Ok(self.query.order.sort)
    }

    fn orders(&self) -> impl Iterator<Item = (&str, &str)> {
        let has_ranks = self.frame.site.has_history(&self.query.game);
        ORDERS.into_iter().filter(move |&(sort, _)| sort != "rank" || has_ranks)
    }

    fn has_too_many_words(&self) -> bool {
        searchable(self.controls.parameters.get("search")).split(' ').count() > MOST_WORDS
    }
}
