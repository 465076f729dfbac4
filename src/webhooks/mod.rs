//! Webhooks: messages to the operator's URLs when a server goes down or comes up, or a ban is added.
//!
//! This file finds the events, with `presence` for servers. `queue` gathers each webhook's events into messages,
//! `body` writes a message in the webhook's format, and `delivery` paces, signs and sends it.
//!
//! Every front end finds the same events, but only the one that holds the first shard's lease sends them. It first
//! claims each event in the store. The others keep their events for a while, so if the lease passes to one of them,
//! it sends exactly those that nobody has claimed.

mod body;
mod delivery;
mod event;
mod presence;
mod queue;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use arc_swap::ArcSwap;
use futures_util::{StreamExt, stream};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use self::delivery::Webhook;
use self::event::Event;
use self::presence::Presence;
use crate::config::WebhookSettings;
use crate::directory::Directory;
use crate::gate::Gate;
use crate::metrics::Metrics;
use crate::mirror::Mirror;
use crate::model::{Game, RandomId, Shard};
use crate::moderation::{Moderation, RestrictionIndex};
use crate::site::Site;
use crate::store::{Store, WriteError};

/// The shortest time between two searches for events. A search of many servers is followed by a longer pause, so
/// that it takes about 1% of a core.
const SEARCH_INTERVAL: Duration = Duration::from_secs(1);
const PAUSE_PER_SEARCH_TIME: u32 = 100;
/// How long an event is kept by a front end that may yet get the lease, and how long its claim lasts.
const KEPT_FOR: Duration = Duration::from_secs(30);
const CLAIMED_FOR: Duration = Duration::from_secs(120);
const CLAIMS_AT_ONCE: usize = 64;

/// The background task that finds the events and passes them to the webhooks.
#[derive(Clone)]
pub(crate) struct Webhooks {
    pub directory: Arc<Directory>,
    pub gate: Arc<Gate>,
    pub metrics: Arc<Metrics>,
    pub mirror: Arc<Mirror>,
    pub moderation: Arc<Moderation>,
    pub site: Arc<ArcSwap<Site>>,
    pub store: Arc<dyn Store>,
}

/// What the last search found, with which the next one compares. The first search finds no events.
#[derive(Default)]
struct LastSearch {
    webhooks: Vec<WebhookSettings>,
    presence: Option<Presence>,
    bans: Option<(Arc<RestrictionIndex>, HashSet<RandomId>)>,
}

/// An event that this front end has found, and that no front end is known to have sent.
struct Unsent {
    event: Event,
    found_at: Instant,
    /// Whether this front end has tried to claim the event and got no answer, so that the claim may be its own.
    may_be_claimed: bool,
}

impl Webhooks {
    pub(crate) async fn run(self) -> Result<()> {
        self.mirror.until_loaded().await;
        let (mut webhooks, mut last, mut unsent) = (Vec::new(), LastSearch::default(), Vec::new());
        loop {
            if self.gate.policy().settings.webhooks.is_empty() {
                (webhooks, last, unsent) = Default::default();
            }
            let policy = self.gate.until(|it| !it.webhooks.is_empty()).await;
            webhooks = self.adopt(&policy.settings.webhooks, webhooks);
            let started = Instant::now();
            if !self.mirror.is_stale() {
                let this = self.clone();
                let found;
                (found, last) = spawn_blocking(move || {
                    (this.search(&policy.settings.webhooks, &mut last), last)
                })
                .await?;
                unsent.extend(found.into_iter().map(|event| Unsent {
                    event,
                    found_at: Instant::now(),
                    may_be_claimed: false,
                }));
            }
            let pause =
                SEARCH_INTERVAL.max(started.elapsed() * PAUSE_PER_SEARCH_TIME).min(KEPT_FOR / 2);
            unsent.retain(|event| event.found_at.elapsed() < KEPT_FOR);
            if self.store.holds_lease(Shard::FIRST) {
                unsent = self.send(unsent, &webhooks).await;
            }
            sleep(pause).await;
        }
    }

    /// Returns a webhook for each of `settings`. One whose settings a reload has left alone keeps its queue.
    fn adopt(&self, settings: &[WebhookSettings], mut old: Vec<Webhook>) -> Vec<Webhook> {
        let adopt = |(number, settings): (usize, &WebhookSettings)| {
            let kept = old.extract_if(.., |it| it.settings() == settings).next();
            kept.inspect(|it| it.set_number(number)).unwrap_or_else(|| {
                Webhook::start(number, settings.clone(), self.site.clone(), self.metrics.clone())
            })
        };
        (1..).zip(settings).map(adopt).collect()
    }

    /// Returns the events since the last search that some webhook wants.
    fn search(&self, webhooks: &[WebhookSettings], last: &mut LastSearch) -> Vec<Event> {
        let wants = |webhooks: &[WebhookSettings], game: &Game| {
            webhooks.iter().any(|it| it.wants_servers() && it.wants_game(game))
        };
        let servers = self.directory.census(|game| wants(webhooks, game));
        let (is_first, before) =
            (last.presence.is_none(), std::mem::replace(&mut last.webhooks, webhooks.to_vec()));
        let now = self.mirror.clock.monotonic_now();
        let changes = match &mut last.presence {
            Some(presence) => {
                // The servers of a game that a reload has just added are not news.
                let is_new_game = |game: &Game| !wants(&before, game);
                presence.update(
                    servers,
                    |game, key| {
                        self.directory.find_counted(game, key).filter(|_| wants(webhooks, game))
                    },
                    is_new_game,
                    now,
                )
            }
            none => {
                *none = Some(Presence::of(servers));
                Vec::new()
            }
        };
        // A server that a ban or a rule has unlisted has not gone down, and its name may be why it was refused.
        let allowed =
            changes.into_iter().filter(|it| !self.gate.is_restricted(|| it.listing.clone()));
        let mut events: Vec<_> = allowed.map(Event::Server).chain(self.new_bans(last)).collect();
        events.retain(|event| webhooks.iter().any(|webhook| event.is_wanted_by(webhook)));
        if is_first {
            tracing::info!(webhooks = webhooks.len(), "webhooks are on");
        }
        events
    }

    fn new_bans(&self, last: &mut LastSearch) -> Vec<Event> {
        let restrictions = Arc::clone(&self.moderation.restrictions());
        if last.bans.as_ref().is_some_and(|(old, _)| Arc::ptr_eq(old, &restrictions)) {
            return Vec::new();
        }
        let bans = self.moderation.bans();
        let old =
            last.bans.replace((restrictions, bans.iter().map(|ban| ban.id.clone()).collect()));
        let new = bans
            .into_iter()
            .filter(|ban| old.as_ref().is_some_and(|(_, ids)| !ids.contains(&ban.id)));
        new.map(Event::Ban).collect()
    }

    /// Queues each event that no front end has claimed. Returns those for which the store could not be asked.
    async fn send(&self, events: Vec<Unsent>, webhooks: &[Webhook]) -> Vec<Unsent> {
        let claims =
            events.iter().map(|it| self.store.start_cooldown(it.event.claim_id(), CLAIMED_FOR));
        let claims: Vec<_> =
            stream::iter(Vec::from_iter(claims)).buffered(CLAIMS_AT_ONCE).collect().await;
        let (mut claimed, mut unasked) = (Vec::new(), Vec::new());
        for (unsent, claim) in events.into_iter().zip(claims) {
            match claim {
                Ok(false) if !unsent.may_be_claimed => {}
                Err(WriteError::Unavailable) => {
                    unasked.push(Unsent { may_be_claimed: true, ..unsent })
                }
                _ => claimed.push(unsent.event),
            }
        }
        webhooks.iter().for_each(|webhook| webhook.offer(&claimed, self.mirror.clock.now()));
        unasked
    }
}
