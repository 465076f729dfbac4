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
