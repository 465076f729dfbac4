//! Shares each front end's incidents with the others.

use std::time::Duration;

use strum::IntoEnumIterator;
use tokio::time::sleep;

use super::node::Command;
use super::pace::Lane;
use super::{RedisStore, scripts};
use crate::model::{History, Host, Incident, IncidentKind, Outage, Shard, Timestamp, json};

const INTERVAL: Duration = Duration::from_millis(500);
const COST: u32 = 16;

impl RedisStore {
    /// Runs for ever. What cannot be sent is still known to this front end.
    pub(super) async fn share_incidents(&self) {
        let shard = |incident: &Incident| Shard::of(incident.ip);
        loop {
            sleep(INTERVAL).await;
            for kind in IncidentKind::iter() {
                let mut incidents = self.mirror.incidents.take_unshared(kind);
                incidents.retain(|incident| self.mirror.is_reachable(shard(incident)));
                incidents.sort_by_key(|incident| shard(incident).number());
                for batch in incidents.chunk_by(|a, b| shard(a) == shard(b)) {
                    let (shard, mut script) = (shard(&batch[0]), scripts::NOTE.prepare_invoke());
                    let key = self.layout.key(shard, kind.into());
                    script.key(&key).key(format!("{key}:order"));
                    for incident in batch {
                        script.arg(field(incident.subject())).arg(json::to_bytes(incident));
                    }
                    let command = Command::Script(script);
                    let _ = self.router.paced::<()>(shard, Lane::Writes, COST, &command).await;
                }
            }
        }
    }

    /// `None` while the host's shard is out of reach.
    pub(super) async fn read_history(&self, host: Host) -> Option<History> {
        let shard = Shard::of(host.first());
        let fields: Vec<_> = Incident::subjects(host).map(field).collect();
        let mut pipeline = redis::pipe();
        pipeline.cmd("HMGET").arg(self.layout.key(shard, "lease")).arg(&["outage", "outage_end"]);
        for kind in IncidentKind::iter() {
            pipeline.cmd("HMGET").arg(self.layout.key(shard, kind.into())).arg(&fields);
        }
        let primary = self.router.primary(shard).filter(|_| self.mirror.is_reachable(shard))?;
        type Incidents = Vec<Option<Vec<u8>>>;
        let ([length, end], refusals, removals): ([Option<u64>; 2], Incidents, Incidents) =
            primary.query(&Command::Pipeline(pipeline)).await.ok()?;
        let incidents = refusals.into_iter().chain(removals).flatten();
        Some(History {
            incidents: incidents.filter_map(|json| serde_json::from_slice(&json).ok()).collect(),
            outage: length.zip(end).map(|(length, end)| Outage {
                length: Duration::from_millis(length),
                end: Timestamp(end),
            }),
        })
    }
}

fn field((host, slot): (Host, u8)) -> String {
    format!("{} {slot}", host.first())
}
