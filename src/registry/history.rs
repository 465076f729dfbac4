//! What the fleet has refused and removed.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::Registry;
use crate::model::{Game, History, Host, Incident, IncidentKind, Ip, Refusal};

impl Registry {
    /// The port and the game are those that the write named, if they could be read.
    pub(crate) fn note_refusal(
        &self,
        ip: Ip,
        port: Option<u16>,
        game: Option<Game>,
        why: &Refusal,
    ) {
        let (kind, at) = (IncidentKind::Refusal, self.mirror.clock.now());
        let (code, detail) = (<&str>::from(why.code).into(), why.detail.to_string());
        self.mirror.incidents.note(Incident { kind, at, ip, port, game, code, detail });
    }

    /// The latest incident of each kind for each of the host's servers, the newest first.
    pub(crate) async fn history(&self, host: Host) -> History {
        let mut history = self.store.history(host).await;
        let (incidents, mut seen) = (&mut history.incidents, HashSet::new());
        incidents.extend(self.mirror.incidents.of(host));
        incidents.sort_by_key(|incident| Reverse(incident.at));
        incidents.retain(|it| seen.insert((it.kind as u8, it.port, it.game.clone())));
        history
    }
}
