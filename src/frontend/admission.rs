//! Applies the per-host connection limit to a new TCP or QUIC connection.

use crate::gate::ConnectionPermit;
use crate::metrics::CloseReason;
use crate::model::Ip;
use crate::tracker::Tracker;

/// Counts the connection against its client's per-host limit. If the host is over the limit, the refusal is
/// logged and recorded as an incident, which `muster why` shows.
pub(super) fn assign(
    permit: &ConnectionPermit,
    client: Ip,
    tracker: &Tracker,
) -> Result<(), CloseReason> {
    let result = permit.assign(client, &tracker.gate().policy());
    if result == Err(CloseReason::PerHost) {
        tracing::info!(%client, "refused a connection, since its host has limits.connections_per_ip in use");
        tracker.registry().note_refusal(client, None, None, &tracker.gate().too_many_connections());
    }
    result
}
