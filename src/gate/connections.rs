//! Limits the number of open connections, both in total and for each host. When either limit is reached, an
//! idle connection is closed to make room for the new one. If none is idle, the new one is refused.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use slab::Slab;

use super::AccessPolicy;
use crate::metrics::CloseReason;
use crate::model::{Host, Ip, shrink};
use crate::net::http::ConnectionActivity;

/// A connection that has made no request is not closed to make room until it has been open this long, so that
/// a burst of new connections do not close each other. A connection that has made a request must be idle this
/// long before it is closed to stay within the total limit.
const GRACE: Duration = Duration::from_secs(2);
/// When the total limit is reached, this many slots of the table are sampled to find an idle connection.
const SAMPLE: usize = 64;

#[derive(Default)]
pub(crate) struct ConnectionLimiter(Arc<Mutex<ConnectionTable>>);

#[derive(Default)]
struct ConnectionTable {
    open: Slab<OpenConnection>,
    /// For each host, the keys of its connections in `open`.
    by_host: HashMap<Host, Vec<usize>>,
}

struct OpenConnection {
    activity: ConnectionActivity,
    host: Option<Host>,
}

/// A connection's slot in a [`ConnectionLimiter`]. Dropping the permit frees the slot.
pub(crate) struct ConnectionPermit {
    table: Arc<Mutex<ConnectionTable>>,
    key: usize,
    activity: ConnectionActivity,
}

impl ConnectionLimiter {
    /// Admits a new connection if fewer than `most` are open, or if an idle one can be closed to make room.
    pub(super) fn admit(
        &self,
        most: usize,
        activity: ConnectionActivity,
    ) -> Result<ConnectionPermit, CloseReason> {
        let mut table = self.0.lock();
        if table.open.len() >= most {
            let capacity = table.open.capacity().max(1);
            let first = fastrand::usize(..capacity);
            // Sample evenly across the table. Adjacent slots often hold connections that arrived together, so
            // they tend to be all busy or all idle.
            let keys =
                (0..SAMPLE).map(|step| (first + step * capacity.div_ceil(SAMPLE)) % capacity);
            table.close_idlest(keys, GRACE).ok_or(CloseReason::Full)?;
        }
        let key = table.open.insert(OpenConnection { activity: activity.clone(), host: None });
        Ok(ConnectionPermit { table: self.0.clone(), key, activity })
    }
}

impl ConnectionTable {
    /// Closes the most idle connection among `keys`, or returns `None` if none can be closed.
    ///
    /// The first choice is a connection that has been open for [`GRACE`] without making a request. The second
    /// is the one that has been idle longest, provided that it has been idle for at least `least_idle`.
    fn close_idlest(
        &mut self,
        keys: impl Iterator<Item = usize>,
        least_idle: Duration,
    ) -> Option<()> {
        let idle = keys.filter_map(|key| Some((self.open.get(key)?.activity.idleness()?, key)));
        let closable =
            idle.filter(|(it, _)| it.time >= if it.is_unused { GRACE } else { least_idle });
        let (_, key) = closable.max()?;
        self.remove(key).activity.close(CloseReason::Idle);
        Some(())
    }

    fn remove(&mut self, key: usize) -> OpenConnection {
        let entry = self.open.remove(key);
        if let Some(host) = entry.host
            && let Some(mut keys) = self.by_host.remove(&host)
        {
            keys.retain(|&other| other != key);
            self.by_host.extend((!keys.is_empty()).then_some((host, keys)));
            shrink(&mut self.by_host);
        }
        entry
    }

    /// Returns true if the permit's connection is still in the table. A connection that was closed to make
    /// room has been removed, and another connection may have reused its key.
    fn holds(&self, permit: &ConnectionPermit) -> bool {
        self.open.get(permit.key).is_some_and(|entry| entry.activity == permit.activity)
    }
}

impl ConnectionPermit {
    pub(crate) fn activity(&self) -> &ConnectionActivity {
        &self.activity
    }

    /// Counts the connection against its client's per-host limit. This is a separate step from admission,
    /// because behind a proxy the client is known only after the PROXY header has been read.
    pub(crate) fn assign(&self, client: Ip, policy: &AccessPolicy) -> Result<(), CloseReason> {
        if !policy.is_rate_limited(client) || policy.proxies.trusts(client) {
            return Ok(());
        }
        let (host, mut table) = (client.host(), self.table.lock());
        if !table.holds(self) {
            return Err(CloseReason::Idle);
        }
        let most = policy.settings.limits.connections_per_ip.get() as usize;
        if let Some(keys) = table.by_host.get(&host).filter(|keys| keys.len() >= most).cloned() {
            table.close_idlest(keys.into_iter(), Duration::ZERO).ok_or(CloseReason::PerHost)?;
        }
        table.by_host.entry(host).or_default().push(self.key);
        table.open[self.key].host = Some(host);
        Ok(())
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        let mut table = self.table.lock();
        if table.holds(self) {
            table.remove(self.key);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::time::advance;

    use super::*;

    fn closed(permits: &[ConnectionPermit]) -> Vec<usize> {
        let is_closed =
            |&index: &usize| permits[index].activity.until_closed().now_or_never().is_some();
        (0..permits.len()).filter(is_closed).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn when_all_are_taken_an_unused_one_gives_way_first_and_one_in_use_never() {
        let connections = ConnectionLimiter::default();
        let admit = || connections.admit(3, ConnectionActivity::default());
        let permits = [(); 3].map(|()| admit().unwrap());
        let _request = permits[0].activity.begin_request();
        drop(permits[1].activity.begin_request());
        assert_eq!(admit().err(), Some(CloseReason::Full));

        advance(GRACE).await;
        let mut newcomers = Vec::new();
        for expected in [&[2][..], &[1, 2]] {
            newcomers.push(admit().unwrap());
            assert_eq!(closed(&permits), expected);
        }
        drop(permits);
        assert_eq!(connections.0.lock().open.len(), 2);
    }
}
