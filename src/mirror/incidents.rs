//! The latest refusals and removals that this front end made.

use std::collections::HashMap;

use parking_lot::Mutex;
use quick_cache::sync::Cache;
use strum::EnumCount;

use crate::model::{Host, Incident, IncidentKind};

const KEPT: usize = 16_384;
/// Between two turns of sharing them, so that a flood of refusals is no flood for the store.
const SHARED_AT_ONCE: usize = 64;

/// Each kind is kept apart, so that a mass expiry does not push out the refusals.
#[derive(Default)]
pub(crate) struct Incidents([OfOneKind; IncidentKind::COUNT]);

struct OfOneKind {
    latest: Cache<(Host, u8), Incident>,
    unshared: Mutex<HashMap<(Host, u8), Incident>>,
}

impl Default for OfOneKind {
    fn default() -> Self {
        Self { latest: Cache::new(KEPT), unshared: Mutex::default() }
    }
}

impl Incidents {
    pub(crate) fn note(&self, incident: Incident) {
        let OfOneKind { latest, unshared } = &self.0[incident.kind as usize];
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
