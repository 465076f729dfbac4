//! The routes of Luanti's server list.
//!
//! A server has no key, so a listing belongs to the IP that made it. It sends `start` once and acts on no
//! reply, so its text is cleaned rather than refused, and an `update` lists a server that has gone missing.

pub(crate) mod announcement;
pub(crate) mod check;
mod list;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, ORIGIN};
use http::{Method, StatusCode, Uri};
use serde_json::json;

use self::announcement::{Action, Announcement};
use super::http::{HttpAdapter, HttpAnswer, HttpRequest, HttpRoute};
use super::{Spec, Start};
use crate::directory::query::MAX_LIMIT;
use crate::directory::{Filter, Format, Order, Query, Sort};
use crate::gate::Allowance;
use crate::metrics::{Departure, Operation, RequestCounter};
use crate::model::{Code, Details, Endpoint, Game, Ip, Protocol, Refusal, ServerId};
use crate::net::http::reply::{self, Reply, TEXT};
use crate::registry::{ListingTerms, Proof, Target};
use crate::tracker::Tracker;

pub(super) const SPEC: Spec = Spec {
    // Servers announce every 300 s.
    terms: ListingTerms {
        farewell: check::farewell,
        ..ListingTerms::lasting(Duration::from_secs(330))
    },
    settings: None,
    adapter: Start::Http(start),
};

const GAME: Game = Game::built_in(arcstr::literal!("luanti"));

#[derive(Clone, Copy)]
enum Resource {
    Announce,
    List,
    GeoIp,
}

impl Resource {
    fn of(uri: &Uri) -> Option<Self> {
        match uri.path().trim_matches('/') {
            "announce" => Some(Self::Announce),
            "list" => Some(Self::List),
            "geoip" => Some(Self::GeoIp),
            _ => None,
        }
    }
}

struct Luanti {
    tracker: Arc<Tracker>,
    announcements: RequestCounter,
    lists: RequestCounter,
    places: RequestCounter,
}

fn start(tracker: &Arc<Tracker>) -> Box<dyn HttpAdapter> {
    let counter = |operation| tracker.metrics().request_counter("luanti", operation);
    Box::new(Luanti {
        tracker: tracker.clone(),
        announcements: counter(Operation::Register),
        lists: counter(Operation::List),
        places: counter(Operation::Me),
    })
}

#[async_trait]
impl HttpAdapter for Luanti {
    fn route(&self, uri: &Uri) -> Option<HttpRoute<'_>> {
        let (allowance, counter, has_body) = match Resource::of(uri)? {
            Resource::Announce => (Allowance::Writes, &self.announcements, true),
            Resource::List => (Allowance::Lists, &self.lists, false),
            Resource::GeoIp => (Allowance::Lists, &self.places, false),
        };
        Some(HttpRoute { allowance, counter, has_body })
    }

    async fn answer(&self, request: HttpRequest<'_>) -> Result<HttpAnswer, Refusal> {
        let resource = Resource::of(&request.head.uri).ok_or_else(reply::not_found)?;
        match (resource, &request.head.method) {
            (Resource::Announce, &Method::POST) => {
                self.announce(request).await.map(HttpAnswer::Reply)
            }
            (Resource::Announce, _) => Err(reply::wrong_method("POST")),
            (Resource::List, &Method::GET | &Method::HEAD) => Ok(HttpAnswer::List(fullest_first())),
            (Resource::GeoIp, &Method::GET | &Method::HEAD) => {
                Ok(HttpAnswer::Reply(self.place(request.client)))
            }
            _ => Err(reply::wrong_method("GET, HEAD")),
        }
    }

    fn refuses_in_text(&self) -> bool {
        true
    }
}

impl Luanti {
    async fn announce(
        &self,
        HttpRequest { client, head, body }: HttpRequest<'_>,
    ) -> Result<Reply, Refusal> {
        // Any web page can have its visitor's browser post a form, from the visitor's IP.
        if head.headers.contains_key(ORIGIN) {
            return Err(Refusal::invalid("a web page cannot announce a server"));
        }
        let content_type = head.headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
        let announcement = Announcement::from_form(content_type.unwrap_or_default(), body).await?;
        let id = ServerId {
            endpoint: Endpoint { ip: client, port: announcement.port.get() },
            game: GAME,
        };
        let target = Target { id, protocol: Protocol::Luanti, proof: Proof::Address };
        match self.apply(&target, &announcement).await {
            // The server cannot leave out a name, so any player could have it unlisted.
            Err(Refusal { code: Code::TextRefused | Code::Full, .. }) => {
                self.apply(&target, &announcement.without_players()).await?
            }
            result => result?,
        }
        Ok(reply::bytes(StatusCode::OK, TEXT, "ok\n"))
    }

    async fn apply(&self, target: &Target, news: &Announcement) -> Result<(), Refusal> {
        match news.action {
            Action::Start => self.register(target, news, Details::blank()).await,
            Action::Update => self.update(target, news).await,
            Action::Delete => {
                match self.tracker.registry().remove(target, Departure::Unlisted).await {
                    Err(Refusal { code: Code::NotRegistered, .. }) => Ok(()),
                    result => result,
                }
            }
        }
    }

    async fn register(
        &self,
        target: &Target,
        news: &Announcement,
        known: Arc<Details>,
    ) -> Result<(), Refusal> {
        let details = known.patched(news.patch(&known.meta)?);
        let details = details.with_extras(|extras| extras.reachable = None);
        self.tracker
            .registry()
            .register(target.id.clone(), target.protocol, None, details)
            .await
            .map(drop)
    }

    async fn update(&self, target: &Target, news: &Announcement) -> Result<(), Refusal> {
        let registry = self.tracker.registry();
        let known = registry.listing(&target.id).filter(|it| it.protocol == Protocol::Luanti);
        let known = known.map_or_else(Details::blank, |listing| listing.details);
        match registry.heartbeat(target, news.patch(&known.meta)?, None).await {
            // If the store has lost the listing, this front end may still know its mods. If another
            // protocol has the address, registering says so.
            Err(Refusal { code: Code::NotRegistered | Code::WrongKey, .. }) => {
                self.register(target, news, known).await
            }
            result => result.map(drop),
        }
    }

    fn place(&self, client: Ip) -> Reply {
        let continent = self.tracker.directory().place(client).and_then(|place| place.continent);
        let place = reply::json(StatusCode::OK, &json!({ "continent": continent }));
        reply::with(place, [(CACHE_CONTROL, "private, no-cache")])
    }
}

/// Clients rank by the list's order.
fn fullest_first() -> Query {
    Query {
        filter: Filter::of_protocol(Protocol::Luanti),
        order: Order::by(Sort::Players),
        limit: MAX_LIMIT,
        format: Format::Protocol(&list::ENCODER),
        ..Query::new(GAME)
    }
}
