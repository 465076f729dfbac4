//! The rules of a listing: the one door for every protocol's writes.

mod enforcement;

use std::sync::Arc;
use std::time::Duration;

use crate::directory::Directory;
use crate::gate::Gate;
use crate::metrics::{Departure, Metrics};
use crate::model::{
    Code, Details, KeyHash, Listing, Patch, Protocol, Quota, Refusal, Registration, ServerId,
};
use crate::store::{Mirror, Store, Update, WriteError};
pub(crate) use crate::store::{Proof, Target};
use crate::wire::native;

const WHEN_FULL: Duration = Duration::from_secs(30);

pub(crate) struct Registry {
    pub store: Arc<dyn Store>,
    pub mirror: Arc<Mirror>,
    pub gate: Arc<Gate>,
    pub directory: Arc<Directory>,
    pub metrics: Arc<Metrics>,
    pub adopting: tokio::sync::Mutex<()>,
}

pub(crate) struct Registered {
    pub listing: Listing,
    /// `false` if the same key had listed the server already.
    pub is_new: bool,
}

impl Registry {
    pub(crate) async fn register(
        &self,
        id: ServerId,
        protocol: Protocol,
        key: Option<KeyHash>,
        details: Arc<Details>,
    ) -> Result<Registered, Refusal> {
        let ip = id.endpoint.ip;
        let result = self.try_register(id, protocol, key, details).await;
        // A datagram's sender is not told, so an admin may be asked.
        result.inspect_err(|refusal| self.gate.refusals.note(ip, refusal, self.mirror.clock.now()))
    }

    async fn try_register(
        &self,
        id: ServerId,
        protocol: Protocol,
        key: Option<KeyHash>,
        details: Arc<Details>,
    ) -> Result<Registered, Refusal> {
        let (ttl_ms, quotas) = {
            let policy = self.gate.policy();
            (policy.ttl_ms(&id.game, protocol), policy.quotas(id.endpoint.ip, Some(&id.game)))
        };
        let registration = Registration::generate();
        let registered_at = self.mirror.clock.now();
        let offered =
            Listing { id: id.clone(), protocol, registration, registered_at, ttl_ms, details };
        self.gate.check_listing(&offered)?;
        if self.mirror.roster.get(&id).is_none() {
            self.check_room(protocol)?;
        }
        let result = self.store.register(offered, key, quotas).await;
        let is_new = result.as_ref().is_ok_and(|listing| listing.registration == registration);
        if is_new || matches!(result, Err(WriteError::Quota(_) | WriteError::AddressTaken { .. })) {
            self.gate.policy().proxies.note_registration(id.endpoint.ip);
        }
        self.metrics.registered.inc_by(is_new.into());
        Ok(Registered { listing: result.map_err(|error| self.explain(error, &id))?, is_new })
    }

    /// Changes the fields given and renews the listing. `new_key` replaces its key.
    pub(crate) async fn heartbeat(
        &self,
        target: &Target,
        patch: Patch,
        new_key: Option<KeyHash>,
    ) -> Result<Listing, Refusal> {
        let ttl_ms = self.gate.policy().ttl_ms(&target.id.game, target.protocol);
        self.update(target, Update { patch, new_key, ttl_ms: Some(ttl_ms) }).await
    }

    /// Changes the fields given, without renewing the listing.
    pub(crate) async fn amend(&self, target: &Target, patch: Patch) -> Result<Listing, Refusal> {
        self.update(target, Update { patch, ..Update::default() }).await
    }

    pub(crate) async fn remove(&self, target: &Target, why: Departure) -> Result<(), Refusal> {
        self.store.remove(target).await.map_err(|error| self.explain(error, &target.id))?;
        self.metrics.removed[why].inc();
        Ok(())
    }

    async fn update(&self, target: &Target, update: Update) -> Result<Listing, Refusal> {
        self.gate.check_write(&target.id, update.patch.texts())?;
        self.store.update(target, update).await.map_err(|error| self.explain(error, &target.id))
    }

    /// Whether the tracker takes one more server.
    fn check_room(&self, protocol: Protocol) -> Result<(), Refusal> {
        if self.gate.sanctions().is_paused {
            let detail = "the tracker's admins have paused new registrations; try again later";
            return Err(Refusal::new(Code::RegistrationPaused, detail).retry_after(WHEN_FULL));
        }
        let policy = self.gate.policy();
        let limits = &policy.settings.limits;
        let totals = self.directory.catalog.totals();
        let (name, limit) = if totals.servers() >= limits.max_servers.into() {
            ("max_servers", limits.max_servers)
        } else if protocol.is_unverified()
            && totals.servers_of(protocol) >= limits.max_unverified_servers.into()
        {
            ("max_unverified_servers", limits.max_unverified_servers)
        } else {
            return Ok(());
        };
        let detail = format!("the tracker has reached limits.{name}, {limit}; try again later");
        Err(Refusal::new(Code::Full, detail).retry_after(WHEN_FULL))
    }

    fn explain(&self, error: WriteError, id: &ServerId) -> Refusal {
        let ServerId { endpoint, game } = id;
        match error {
            WriteError::NotRegistered => Refusal::new(
                Code::NotRegistered,
                format!("{endpoint} is not listed in {game}; register it"),
            ),
            WriteError::NotYours => Refusal::new(
                Code::WrongKey,
                format!(
                    "{endpoint} is listed under another key; use its latest key, or register again"
                ),
            ),
            WriteError::AddressTaken { holder, expires_in } => {
                self.address_taken(&holder, expires_in)
            }
            WriteError::Quota(quota) => {
                let quotas = self.gate.policy().quotas(endpoint.ip, Some(game));
                let (holder, limit, of) = match quota {
                    Quota::ServersPerIp => ("", quotas.servers_per_ip, "server(s) in this game"),
                    Quota::GamesPerIp => ("", quotas.games_per_ip, "game(s) listed"),
                    Quota::ServersPerSubnet => {
                        ("the subnet of ", quotas.servers_per_subnet, "server(s)")
                    }
                };
                let detail = format!(
                    "{holder}{} has reached {quota}, which allows {limit} {of}; unlist some, or ask \
                     the tracker's operator to raise the limit",
                    endpoint.ip
                );
                Refusal::new(Code::QuotaExceeded, detail)
            }
            WriteError::Full => {
                Refusal::new(Code::Full, "the tracker's store is out of memory; try again later")
                    .retry_after(WHEN_FULL)
            }
            WriteError::Unavailable => Refusal::store_unavailable(),
        }
    }

    fn address_taken(&self, holder: &Listing, expires_in: Duration) -> Refusal {
        let endpoint = holder.id.endpoint;
        // A claim is a native datagram, and a listing changes only through its own protocol.
        let refusal = if holder.protocol == Protocol::Native {
            let claim = native::claim(holder, self.mirror.clock.now(), &self.gate.signer());
            let detail = format!(
                "{endpoint} is listed under another key; wait until that listing expires, or send the \
                 bytes of `claim` over UDP from that port"
            );
            Refusal::new(Code::AddressTaken, detail).with("claim", hex::encode(claim))
        } else {
            Refusal::new(
                Code::AddressTaken,
                format!("{endpoint} is already listed; wait until that listing expires"),
            )
        };
        refusal.retry_after(expires_in)
    }
}
