//! The things that webhooks are told about.

use std::sync::Arc;

use crate::config::{WebhookEvent, WebhookSettings};
use crate::model::{IdOrAddress, Listing};
use crate::moderation::{Ban, BanTarget};

#[derive(Clone)]
pub(super) enum Event {
    Server(ServerChange),
    Ban(Arc<Ban>),
}

#[derive(Clone)]
pub(super) struct ServerChange {
    /// The server as players last saw it.
    pub listing: Listing,
    pub is_up: bool,
    pub stability: Stability,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stability {
    Steady,
    /// The server keeps going down and coming back, so its next changes will not be sent.
    Flapping,
    /// The server has stopped flapping, after this many changes.
    Settled(u32),
}

impl Event {
    pub(super) fn kind(&self) -> WebhookEvent {
        match self {
            Self::Server(ServerChange { is_up: true, .. }) => WebhookEvent::ServerUp,
            Self::Server(_) => WebhookEvent::ServerDown,
            Self::Ban(_) => WebhookEvent::BanAdded,
        }
    }

    /// Returns a number that is the same for this event on every front end.
    pub(super) fn claim_id(&self) -> u64 {
        let text = match self {
            Self::Server(ServerChange { listing, is_up, stability }) => {
                let has_settled = matches!(stability, Stability::Settled(_));
                format!("{} {is_up} {has_settled}", hex::encode(listing.registration.0))
            }
            Self::Ban(ban) => ban.id.to_string(),
        };
        let hash = blake3::hash(text.as_bytes());
        u64::from_be_bytes(std::array::from_fn(|index| hash.as_bytes()[index]))
    }

    pub(super) fn is_wanted_by(&self, webhook: &WebhookSettings) -> bool {
        let game = match self {
            Self::Server(change) => Some(&change.listing.id.game),
            Self::Ban(ban) => ban.game.as_ref(),
        };
        // A flapping server's later changes of either kind are not sent, so the notice goes to all who want one.
        let is_about_flapping =
            matches!(self, Self::Server(change) if change.stability != Stability::Steady);
        (webhook.wants_event(self.kind()) || (is_about_flapping && webhook.wants_servers()))
            && game.is_none_or(|game| webhook.wants_game(game))
            && webhook
                .servers
                .as_ref()
                .is_none_or(|servers| servers.iter().any(|&it| self.concerns(it)))
    }

    fn concerns(&self, server: IdOrAddress) -> bool {
        match (self, server) {
            (Self::Server(change), IdOrAddress::Id(id)) => change.listing.stable_id() == Some(id),
            (Self::Server(change), IdOrAddress::Address(address)) => {
                change.listing.id.endpoint == address
            }
            (Self::Ban(ban), IdOrAddress::Id(id)) => ban.target == BanTarget::Id(id),
            (Self::Ban(ban), IdOrAddress::Address(address)) => {
                BanTarget::Server(address).is_within(&ban.target)
            }
        }
    }

    pub(super) fn is_about_same_server(&self, other: &Self) -> bool {
        let server = |change: &ServerChange| {
            (change.listing.id.game.clone(), change.listing.id_or_address())
        };
        matches!((self, other), (Self::Server(own), Self::Server(others)) if server(own) == server(others))
    }
}
