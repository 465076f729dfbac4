//! The limits on open connections, in all and for each host.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Policy;
use crate::metrics::Shed;
use crate::model::{Host, Ip};

#[derive(Default)]
pub(crate) struct Connections(Arc<Mutex<Counts>>);

#[derive(Default)]
struct Counts {
    total: u32,
    hosts: HashMap<Host, u32>,
}

/// The right to keep one connection open, given back when it is dropped.
pub(crate) struct Permit {
    counts: Arc<Mutex<Counts>>,
    host: Option<Host>,
}

impl Connections {
    pub(crate) fn admit(&self, policy: &Policy) -> Result<Permit, Shed> {
        let mut counts = self.0.lock();
        if counts.total >= policy.settings.limits.max_connections.get() {
            return Err(Shed::Full);
        }
        counts.total += 1;
        Ok(Permit { counts: self.0.clone(), host: None })
    }

    pub(crate) fn admit_client(&self, client: Ip, policy: &Policy) -> Result<Permit, Shed> {
        let mut permit = self.admit(policy)?;
        permit.assign(client, policy).map(|()| permit)
    }
}

impl Permit {
    /// Charges the connection to its client, who behind a proxy is known only after the header.
    pub(crate) fn assign(&mut self, client: Ip, policy: &Policy) -> Result<(), Shed> {
        if policy.is_rate_limited(client) && !policy.proxies.trusts(client) {
            let mut counts = self.counts.lock();
            let open = counts.hosts.entry(client.host()).or_default();
            if *open >= policy.settings.limits.connections_per_ip.get() {
                return Err(Shed::PerHost);
            }
            *open += 1;
            self.host = Some(client.host());
        }
        Ok(())
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut counts = self.counts.lock();
        counts.total -= 1;
        if let Some(host) = self.host
            && let Some(open) = counts.hosts.remove(&host).filter(|&open| open > 1)
        {
            counts.hosts.insert(host, open - 1);
        }
    }
}
