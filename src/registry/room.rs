//! Whether the tracker has room for a write.
//!
//! Each front end goes by its own copy, so writes that arrive together can pass a limit by a little.

use super::{Registry, WHEN_FULL};
use crate::model::{Code, Listing, Refusal};

impl Registry {
    /// Whether the tracker takes one more server.
    pub(super) fn check_room(&self, listing: &Listing) -> Result<(), Refusal> {
        if self.gate.is_paused() && listing.publisher().is_none() {
            let detail = "the tracker's admins have paused new registrations; try again later";
            return Err(Refusal::new(Code::RegistrationPaused, detail).retry_after(WHEN_FULL));
        }
        let limits = &self.gate.policy().settings.limits;
        let totals = self.directory.totals();
        if self.directory.count_all() >= limits.max_servers.into() {
            Err(full("max_servers", limits.max_servers.into(), ""))
        } else if !self.proves_address(listing.protocol)
            && totals.servers_of(listing.protocol) >= limits.max_unverified_servers.into()
        {
            Err(full("max_unverified_servers", limits.max_unverified_servers.into(), ""))
        } else {
            Ok(())
        }
    }

    /// Whether a server's large fields may take `bytes` in place of what those of `known` do.
    pub(super) fn check_large_room(
        &self,
        known: Option<&Listing>,
        bytes: usize,
    ) -> Result<(), Refusal> {
        let growth = bytes.saturating_sub(known.map_or(0, |it| it.details.extras().large_bytes()));
        let limit = self.gate.policy().settings.limits.large_field_bytes;
        if growth > 0 && (self.large_bytes() + growth) as u64 > limit {
            let way_out = "leave out description, player_names and mods, or ";
            return Err(full("large_field_bytes", limit, way_out));
        }
        Ok(())
    }

    /// Of the large fields of all servers.
    pub(crate) fn large_bytes(&self) -> usize {
        self.mirror.records.large_bytes()
    }
}

fn full(name: &str, limit: u64, way_out: &str) -> Refusal {
    let detail =
        format!("the tracker has reached limits.{name}, {limit}; {way_out}try again later");
    Refusal::new(Code::Full, detail).retry_after(WHEN_FULL)
}
