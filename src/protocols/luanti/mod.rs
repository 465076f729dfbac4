//! The HTTP protocol of Luanti's server list. This file handles the routes, `announcement` parses what
//! servers post, `list` encodes the list for clients, and `check` ends a reachability check.
//!
//! A Luanti server has no key, so a listing belongs to the IP that created it. The server sends `start` only
//! once and never acts on a reply. Invalid text is therefore cleaned up instead of refused, and an `update`
//! registers the server again if its listing is gone.

pub(crate) mod announcement;
pub(crate) mod check;
mod list;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, ORIGIN};
use http::{Method, StatusCode, Uri};
use serde_json::json;

use self::announcement::{AnnounceAction, Announcement};
use super::http::{HttpAdapter, HttpAnswer, HttpRequest, HttpRoute};
use super::{AdapterConstructor, ProtocolSpec};
use crate::directory::query::MAX_LIMIT;
use crate::directory::{Filter, ListFormat, ListOrder, ListQuery, Sort};
use crate::gate::RateLimitKind;
use crate::metrics::{Operation, RemovalReason, RequestCounter};
use crate::model::{
    Endpoint, ErrorCode, Game, Ip, ListingId, MetaPairs, Protocol, Refusal, ServerDetails,
};
use crate::net::http::reply::{self, Reply, TEXT};
use crate::registry::{LeftOutFields, OwnershipProof, ProtocolRules, WriteTarget};
use crate::tracker::Tracker;

pub(super) const SPEC: ProtocolSpec = ProtocolSpec {
    // Luanti servers announce every 300 s, so the TTL is a little longer than that.
    rules: ProtocolRules {
        make_disconnect: check::make_disconnect,
        ..ProtocolRules::with_ttl(Duration::from_secs(330))
    },
    settings: None,
    adapter: AdapterConstructor::Http(start),
};

const GAME: Game = Game::built_in(arcstr::literal!("luanti"));

#[derive(Clone, Copy)]
enum LuantiRoute {
    Announce,
    List,
    GeoIp,
}

impl LuantiRoute {
    fn of(uri: &Uri) -> Option<Self> {
        match uri.path().trim_matches('/') {
            "announce" => Some(Self::Announce),
            "list" => Some(Self::List),
            "geoip" => Some(Self::GeoIp),
            _ => None,
        }
    }
}

struct LuantiAdapter {
    tracker: Arc<Tracker>,
    announcements: RequestCounter,
    lists: RequestCounter,
    locations: RequestCounter,
}

fn start(tracker: &Arc<Tracker>) -> Box<dyn HttpAdapter> {
    let counter = |operation| tracker.metrics().request_counter("luanti", operation);
    Box::new(LuantiAdapter {
        tracker: tracker.clone(),
        announcements: counter(Operation::Register),
        lists: counter(Operation::List),
        locations: counter(Operation::Me),
    })
}

#[async_trait]
impl HttpAdapter for LuantiAdapter {
    fn route(&self, uri: &Uri) -> Option<HttpRoute<'_>> {
        let (limit_kind, counter, has_body) = match LuantiRoute::of(uri)? {
            LuantiRoute::Announce => (RateLimitKind::Writes, &self.announcements, true),
            LuantiRoute::List => (RateLimitKind::Lists, &self.lists, false),
            LuantiRoute::GeoIp => (RateLimitKind::Lists, &self.locations, false),
        };
        Some(HttpRoute { limit_kind, counter, has_body })
    }

    async fn answer(&self, request: HttpRequest<'_>) -> Result<HttpAnswer, Refusal> {
        let resource = LuantiRoute::of(&request.head.uri).ok_or_else(reply::not_found)?;
        match (resource, &request.head.method) {
            (LuantiRoute::Announce, &Method::POST) => {
                self.announce(request).await.map(HttpAnswer::Reply)
            }
            (LuantiRoute::Announce, _) => Err(reply::wrong_method("POST")),
            (LuantiRoute::List, &Method::GET | &Method::HEAD) => {
                Ok(HttpAnswer::List(fullest_first().into()))
            }
            (LuantiRoute::GeoIp, &Method::GET | &Method::HEAD) => {
                Ok(HttpAnswer::Reply(self.location(request.client)))
            }
            _ => Err(reply::wrong_method("GET, HEAD")),
        }
    }

    fn refuses_in_text(&self) -> bool {
        true
    }
}

impl LuantiAdapter {
    async fn announce(
        &self,
        HttpRequest { client, head, body }: HttpRequest<'_>,
    ) -> Result<Reply, Refusal> {
        // Refuse requests from browsers, which send `Origin`. Otherwise any web page could post this form
        // from its visitor's browser, and so change the listings at the visitor's IP.
        if head.headers.contains_key(ORIGIN) {
            return Err(Refusal::invalid("a web page cannot announce a server"));
        }
        let content_type = head.headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
        let (content_type, bytes) = (content_type.unwrap_or_default().to_owned(), body.len());
        let parse = async move { Announcement::from_form(&content_type, body).await };
        let announcement = self.tracker.registry().parse(client, bytes, parse).await?;
        let id = ListingId {
            endpoint: Endpoint { ip: client, port: announcement.port.get() },
            game: GAME,
        };
        let target =
            WriteTarget { id, protocol: Protocol::Luanti.into(), proof: OwnershipProof::Address };
        let left_out = self.apply(&target, &announcement).await?;
        let answer = match left_out.join(", ").as_str() {
            "" => "ok\n".to_owned(),
            fields => format!("ok, but the tracker has no room for {fields}\n"),
        };
        Ok(reply::bytes(StatusCode::OK, TEXT, answer))
    }

    async fn apply(
        &self,
        target: &WriteTarget,
        announcement: &Announcement,
    ) -> Result<LeftOutFields, Refusal> {
        match announcement.action {
            AnnounceAction::Start => self.register(target, announcement).await,
            AnnounceAction::Update => self.update(target, announcement).await,
            AnnounceAction::Delete => {
                match self.tracker.registry().remove(target, RemovalReason::Unlisted).await {
                    Ok(()) | Err(Refusal { code: ErrorCode::NotRegistered, .. }) => {
                        Ok(LeftOutFields::new())
                    }
                    Err(refusal) => Err(refusal),
                }
            }
        }
    }

    async fn register(
        &self,
        target: &WriteTarget,
        announcement: &Announcement,
    ) -> Result<LeftOutFields, Refusal> {
        let fields = announcement.patch(&MetaPairs::default())?;
        self.tracker
            .registry()
            .register(target.id.clone(), Protocol::Luanti, None, fields)
            .await
            .map(|written| written.left_out)
    }

    async fn update(
        &self,
        target: &WriteTarget,
        announcement: &Announcement,
    ) -> Result<LeftOutFields, Refusal> {
        let registry = self.tracker.registry();
        let known = registry.listing(&target.id).filter(|it| it.protocol == Protocol::Luanti);
        let known = known.map_or_else(ServerDetails::blank, |listing| listing.details);
        match registry.heartbeat(target, announcement.patch(&known.meta)?.into(), None).await {
            // The listing is gone, so register it again. `WrongKey` means that another protocol has listed
            // this address, in which case `register` returns an error that says so.
            Err(Refusal { code: ErrorCode::NotRegistered | ErrorCode::WrongKey, .. }) => {
                self.register(target, announcement).await
            }
            result => result.map(|written| written.left_out),
        }
    }

    fn location(&self, client: Ip) -> Reply {
        let continent =
            self.tracker.directory().location(client).and_then(|location| location.continent);
        let location = reply::json(StatusCode::OK, &json!({ "continent": continent }));
        reply::with(location, [(CACHE_CONTROL, "private, no-cache")])
    }
}

/// Returns the query for the list, with the most players first. Luanti clients rank servers by the list's
/// order.
fn fullest_first() -> ListQuery {
    ListQuery {
        filter: Filter::of_protocol(Protocol::Luanti),
        order: ListOrder::by(Sort::Players),
        limit: MAX_LIMIT,
        format: ListFormat::Protocol(&list::ENCODER),
        ..ListQuery::new(GAME)
    }
}
