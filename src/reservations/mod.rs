//! Quick play, which picks a server for a party and holds seats there until the party arrives.
//!
//! The directory chooses a server from this front end's copy of the listings, which may be a little behind. The
//! store then takes the seats atomically, in the server's own record, or refuses, and the directory chooses again.
//! `model/seats.rs` has the rules by which seats are taken and released.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use crate::directory::{Directory, Ipv6Reach, ListQuery, SeatRequest};
use crate::gate::{Gate, JoinStep, RateLimitKind};
use crate::introductions::{HostEvent, HostNotice, Introductions};
use crate::model::{
    BoundedText, ErrorCode, Game, Ip, Listing, ListingId, ProblemExtension, Refusal, Reservation,
    ReservationId, SeatChange, SeatHolder, Timestamp,
};
use crate::registry::Registry;
use crate::store::Store;

const DEFAULT_TTL: Duration = Duration::from_secs(20);
/// How many servers one reservation tries before it gives up.
const TRIES: usize = 40;
/// How long a caller who was told to host has to list its server, before another is told the same.
const HOSTING_TURN: Duration = Duration::from_secs(5);
/// How long a reservation may take to reach this front end from the one that made it.
const LONGEST_LAG: Duration = Duration::from_millis(500);

pub(crate) struct Reservations {
    pub store: Arc<dyn Store>,
    pub registry: Arc<Registry>,
    pub directory: Arc<Directory>,
    pub gate: Arc<Gate>,
    pub introductions: Arc<Introductions>,
}

/// The players who want to play together.
pub(crate) struct Party {
    pub ip: Ip,
    pub seats: u16,
    /// A text that the host is given with the reservation.
    pub note: BoundedText<256>,
}

impl Reservations {
    /// Holds seats on the server `named`, or else on the best server that matches `query`.
    pub(crate) async fn reserve(
        &self,
        party: Party,
        query: ListQuery,
        named: Option<Listing>,
        now: Timestamp,
    ) -> Result<(Reservation, Listing), Refusal> {
        let mut request = self.request(&party, &query.game, now)?;
        if let Some(named) = named {
            self.gate.admit_join(named.registration, JoinStep::Ask)?;
            // A server that has both IP families keeps its seats in its IPv4 listing, as its row in lists does.
            let other = self.directory.show(&named).second.filter(|other| other.is_ipv4());
            request.named = other.or(Some(named.id.endpoint));
        }
        let listing = self.hold(&party, query, request.clone()).await?;
        let Reservation { id, seats, .. } = request.reservation;
        let event = HostEvent::Reservation { id, seats, note: party.note };
        let notice = HostNotice {
            host: listing.id.endpoint,
            registration: listing.registration,
            join: id.0,
            event,
        };
        // The seats are held whether or not the host hears of them, so a failure to tell it is ignored.
        let _ = self.introductions.tell_host(notice).await;
        Ok((request.reservation, listing))
    }

    pub(crate) async fn release(&self, game: &Game, id: ReservationId) -> Result<(), Refusal> {
        let find = || self.directory.find_reservation(game, id);
        if find().is_none() {
            sleep(LONGEST_LAG).await;
        }
        let listing = find()
            .ok_or_else(|| Refusal::no_such("reservation; it may have expired or been used"))?;
        match self.registry.change_seats(&listing, SeatChange::Release(id)).await {
            // The seats have gone with their server.
            Err(refusal) if is_full_or_gone(&refusal) => Ok(()),
            result => result.map(drop).map_err(without_address),
        }
    }

    fn request(
        &self,
        &Party { ip, seats, .. }: &Party,
        game: &Game,
        now: Timestamp,
    ) -> Result<SeatRequest, Refusal> {
        let policy = self.gate.policy();
        policy.check_game(game)?;
        let (limits, settings) = (&policy.settings.limits, policy.settings.games.get(game));
        let per_ip = policy.limit_for(ip, limits.held_seats_per_ip);
        let per_subnet = policy.limit_for(ip, limits.held_seats_per_subnet);
        if !(1..=per_ip).contains(&seats.into()) {
            let most = per_ip.min(u16::MAX.into());
            return Err(Refusal::invalid(format_args!(
                "the field \"seats\" must be from 1 to {most} (limits.held_seats_per_ip)"
            )));
        }
        let ttl = settings.and_then(|it| it.reservation_ttl).unwrap_or(DEFAULT_TTL);
        let reservation = Reservation {
            id: ReservationId::generate(),
            seats,
            expires_at: now + ttl,
            holder: SeatHolder::of(ip),
        };
        let reach = match (ip.get().is_ipv4(), settings.is_some_and(|it| it.relay)) {
            (false, _) => Ipv6Reach::Direct,
            (true, true) => Ipv6Reach::Relayed,
            (true, false) => Ipv6Reach::None,
        };
        Ok(SeatRequest { reservation, per_ip, per_subnet, reach, named: None, refused: Vec::new() })
    }

    async fn hold(
        &self,
        party: &Party,
        query: ListQuery,
        mut request: SeatRequest,
    ) -> Result<Listing, Refusal> {
        let requester = self.gate.policy().requester(RateLimitKind::Lists, party.ip);
        for _ in 0..TRIES {
            let Some(pending) =
                self.directory.choose_seats(&requester, query.clone(), request.clone()).await?
            else {
                return Err(self.no_server(&query).await);
            };
            let result = match self
                .registry
                .listing(&ListingId { endpoint: pending.server, game: query.game.clone() })
            {
                Some(listing) => {
                    self.registry
                        .change_seats(&listing, SeatChange::Hold(request.reservation))
                        .await
                }
                None => Err(Refusal::new(ErrorCode::NotRegistered, "the server has just gone")),
            };
            match result {
                Err(refusal) if request.named.is_none() && is_full_or_gone(&refusal) => {
                    request.refused.push(pending.server)
                }
                result => return result.map_err(without_address),
            }
        }
        let detail =
            "other players took the seats first, on every server that was tried; try again";
        Err(Refusal::new(ErrorCode::Full, detail).retry_after(Duration::from_secs(1)))
    }

    /// Returns the refusal for a caller who has found no server. It tells one caller at a time to host, or else
    /// every party would end up alone on a server of its own.
    async fn no_server(&self, query: &ListQuery) -> Refusal {
        // The hash has no random key, because every front end must compute the same one.
        let filters =
            BuildHasherDefault::<DefaultHasher>::new().hash_one((&query.game, &query.filter));
        let refusal = |detail, host| {
            Refusal::new(ErrorCode::NoServer, detail).with(ProblemExtension::NoServer { host })
        };
        match self.store.start_cooldown(filters, HOSTING_TURN).await {
            Ok(true) => refusal(
                "no server has room; host one, and the next players will be sent to it",
                true,
            ),
            Ok(false) => {
                refusal("no server has room; another player was told to host, so try again", false)
                    .retry_after(Duration::from_secs(1))
            }
            Err(_) => Refusal::store_unavailable(),
        }
    }
}

/// Returns true if the store refused the seats because the server has filled up, gone or been replaced.
fn is_full_or_gone(refusal: &Refusal) -> bool {
    matches!(refusal.code, ErrorCode::ServerFull | ErrorCode::NotRegistered | ErrorCode::WrongKey)
}

/// Replaces a message of the store's that names the server's address, which may be hidden from players.
fn without_address(refusal: Refusal) -> Refusal {
    match refusal.code {
        ErrorCode::NotRegistered | ErrorCode::WrongKey => {
            Refusal::new(ErrorCode::NotRegistered, "the server has just gone")
        }
        ErrorCode::Internal => Refusal::internal("the store cannot change this server's seats"),
        _ => refusal,
    }
}
