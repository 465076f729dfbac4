//! Shares incidents (refused writes and removed listings) between the front ends through Redis.

use std::sync::Arc;
use std::time::Duration;

use strum::IntoEnumIterator;
use tokio::time::sleep;

use super::client::RedisClient;
use super::flow_control::WorkClass;
use super::node::RedisCommand;
use super::scripts;
use crate::model::{Host, HostIncidents, Incident, IncidentKind, Outage, Shard, Timestamp, json};

const INTERVAL: Duration = Duration::from_millis(500);
const COST: u32 = 16;

/// Writes this front end's incidents to Redis, and reads those of all front ends.
pub(super) struct IncidentSync {
    pub client: Arc<RedisClient>,
}

impl IncidentSync {
    /// Sends this front end's new incidents to Redis twice a second, and never returns. An incident that
    /// cannot be sent is not retried, but stays in this front end's own log.
    pub(super) async fn keep_syncing(&self) {
        let shard = |incident: &Incident| Shard::of(incident.ip);
        loop {
            sleep(INTERVAL).await;
            for kind in IncidentKind::iter() {
                let mut incidents = self.client.mirror.incidents.take_unshared(kind);
                incidents.retain(|incident| self.client.mirror.is_reachable(shard(incident)));
                incidents.sort_by_key(|incident| shard(incident).number());
                for batch in incidents.chunk_by(|a, b| shard(a) == shard(b)) {
                    let (shard, mut script) =
                        (shard(&batch[0]), scripts::STORE_INCIDENTS.prepare_invoke());
                    let key = self.client.layout.key(shard, kind.into());
                    script.key(&key).key(format!("{key}:order"));
                    for incident in batch {
                        script.arg(field(incident.subject())).arg(json::to_bytes(incident));
                    }
                    let command = RedisCommand::Script(script);
                    let _ = self
                        .client
                        .router
                        .query_with_flow_control::<()>(shard, WorkClass::Writes, COST, &command)
                        .await;
                }
            }
        }
    }

    /// Returns the host's incidents from all front ends, and its shard's last outage. Returns `None` if the
    /// shard is unreachable.
    pub(super) async fn read(&self, host: Host) -> Option<HostIncidents> {
        let shard = Shard::of(host.first());
        let fields: Vec<_> = Incident::subjects(host).map(field).collect();
        let mut pipeline = redis::pipe();
        pipeline
            .cmd("HMGET")
            .arg(self.client.layout.key(shard, "lease"))
            .arg(&["outage", "outage_end"]);
        for kind in IncidentKind::iter() {
            pipeline.cmd("HMGET").arg(self.client.layout.key(shard, kind.into())).arg(&fields);
        }
        let primary =
            self.client.router.primary(shard).filter(|_| self.client.mirror.is_reachable(shard))?;
        type StoredIncidents = Vec<Option<Vec<u8>>>;
        let ([length, end], refusals, removals): (
            [Option<u64>; 2],
            StoredIncidents,
            StoredIncidents,
        ) = primary.query(&RedisCommand::Pipeline(pipeline)).await.ok()?;
        let incidents = refusals.into_iter().chain(removals).flatten();
        Some(HostIncidents {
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
