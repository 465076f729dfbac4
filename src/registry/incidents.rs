//! Records refused writes, and looks up the refusals and removals that any front end has recorded for a host.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::Registry;
use crate::model::{Game, Host, HostIncidents, Incident, IncidentKind, Ip, Refusal};

impl Registry {
    /// Records a refused write as an incident. `port` and `game` come from the request, and are `None` if
    /// they could not be parsed.
    pub(crate) fn note_refusal(
        &self,
        ip: Ip,
        port: Option<u16>,
        game: Option<Game>,
        why: &Refusal,
    ) {
        let (kind, at) = (IncidentKind::Refusal, self.mirror.clock.now());
        let (code, detail) = (<&str>::from(why.code).into(), why.detail.to_string());
        let cause = why.cause.as_deref().cloned();
        self.mirror.incidents.note(Incident { kind, at, ip, port, game, code, detail, cause });
    }

    /// Returns the latest refusal and the latest removal for each of the host's servers, newest first. It
    /// merges the incidents in the store with this front end's own.
    pub(crate) async fn incidents(&self, host: Host) -> HostIncidents {
        let mut recent = self.store.incidents(host).await;
        let (incidents, mut seen) = (&mut recent.incidents, HashSet::new());
        incidents.extend(self.mirror.incidents.of(host));
        incidents.sort_by_key(|incident| Reverse(incident.at));
        incidents.retain(|it| {
            seen.insert((it.kind as u8, it.is_not_registered(), it.port, it.game.clone()))
        });
        recent
    }
}
