//! The server browser.

use askama::Template;
use http::StatusCode;
use http::request::Parts;

use super::reply::{self, Reply};
use crate::directory::query::DEFAULT_LIMIT;
use crate::directory::{Counts, Page, Query};
use crate::model::{Game, Refusal};
use crate::tracker::Tracker;

#[derive(Template)]
#[template(path = "home.html")]
struct Home {
    games: Vec<(Game, Counts)>,
}

#[derive(Template)]
#[template(path = "game.html")]
struct Servers {
    page: Page,
    query: Query,
}

pub(super) async fn home(tracker: &Tracker) -> Result<Reply, Refusal> {
    let catalog = tracker.directory.catalog.clone();
    tracker
        .directory
        .in_turn(0, move || html(&Home { games: catalog.largest(DEFAULT_LIMIT).0 }))
        .await
}

pub(super) async fn game(tracker: &Tracker, game: Game, head: &Parts) -> Result<Reply, Refusal> {
    let catalog = tracker.directory.catalog.clone();
    let size = catalog.counts(&game).servers();
    let mut query = Query::new(game).with_parameters(head.uri.query().unwrap_or_default())?;
    query.limit = query.limit.min(100);
    tracker
        .directory
        .in_turn(size, move || html(&Servers { page: catalog.select(&query), query }))
        .await
}

fn html(page: &impl Template) -> Reply {
    reply::bytes(
        StatusCode::OK,
        "text/html; charset=utf-8",
        page.render().expect("text takes every write"),
    )
}
