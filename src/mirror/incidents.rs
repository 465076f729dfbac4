//! Keeps this front end's latest incidents (refused writes and removed listings) for `muster why`.

use std::collections::HashMap;

use parking_lot::Mutex;
use quick_cache::sync::Cache;
use strum::EnumCount;

use crate::model::{Host, Incident, IncidentKind};

const KEPT: usize = 16_384;
/// The most incidents of one kind that are queued between two uploads to the store. Further ones are kept
/// only locally, so that a flood of refusals does not cause a flood of writes to the store.
const SHARED_AT_ONCE: usize = 64;

/// The latest incidents. Each kind has its own cache, so that a mass expiry does not evict the refusals.
#[derive(Default)]
pub(crate) struct IncidentLog([IncidentsOfKind; IncidentKind::COUNT]);

struct IncidentsOfKind {
    latest: Cache<(Host, u8), Incident>,
    /// The incidents that are waiting to be sent to the store, where other front ends can read them.
    unshared: Mutex<HashMap<(Host, u8), Incident>>,
}

impl Default for IncidentsOfKind {
    fn default() -> Self {
        Self { latest: Cache::new(KEPT), unshared: Mutex::default() }
    }
}

impl IncidentLog {
    pub(crate) fn note(&self, incident: Incident) {
        let IncidentsOfKind { latest, unshared } = &self.0[incident.kind as usize];
        let mut unshared = unshared.lock();
        if unshared.len() < SHARED_AT_ONCE {
            unshared.insert(incident.subject(), incident.clone());
        }
        drop(unshared);
        latest.insert(incident.subject(), incident);
    }

    pub(crate) fn of(&self, host: Host) -> impl Iterator<Item = Incident> {
        self.0.iter().flat_map(move |kind| {
            Incident::subjects(host).filter_map(|subject| kind.latest.peek(&subject))
        })
    }

    pub(crate) fn take_unshared(&self, kind: IncidentKind) -> Vec<Incident> {
        self.0[kind as usize].unshared.lock().drain().map(|(_, incident)| incident).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::net::{IpAddr, Ipv4Addr};

    use super::*;
    use crate::model::{Ip, Timestamp};

    #[test]
    fn the_log_is_limited_for_each_host_in_all_and_in_what_it_shares() {
        let (log, kind) = (IncidentLog::default(), IncidentKind::Refusal);
        let ip = |number: u32| Ip::from(IpAddr::from(Ipv4Addr::from_bits(number)));
        let note = |number, port, code: &str| {
            let (at, code, detail) = (Timestamp(0), code.into(), String::new());
            log.note(Incident {
                kind,
                at,
                ip: ip(number),
                port: Some(port),
                game: None,
                code,
                detail,
                cause: None,
            });
        };
        for port in 1..100 {
            note(0, port, "banned");
            note(0, port, "not_registered");
        }
        assert_eq!(log.of(ip(0).host()).count(), 8 + 1);
        (1..20_000).for_each(|number| note(number, 1, "banned"));
        assert!((16_000..=16_384).contains(&log.0[kind as usize].latest.len()));
        // The incidents are sent twice a second, so this is 128 a second.
        assert_eq!(log.take_unshared(kind).len(), 64);
    }
}
