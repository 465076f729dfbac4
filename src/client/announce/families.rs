//! Lists a server under both its IPv4 and its IPv6 address, if the tracker can be reached over both.
//!
//! The tracker lists the address that a request comes from, so each IP family needs its own task. The first
//! task starts with an ordinary client, which may connect over either family. Only if the tracker turns out
//! to see this machine over both is the second task started, and each task bound to one family.

use std::future::pending;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use tokio::sync::{oneshot, watch};
use tokio::time::sleep;

use super::task::ListingTask;
use crate::client::{Client, Error};

/// The first delay before testing again whether both families work. The test is repeated because the machine
/// may gain an address later, or the tracker may have been unreachable.
const FIRST_WAIT: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_secs(600);

/// Runs `first`, and also `second` once both families work. If `has_one_ip`, the server names its own IP, and
/// `second` never runs.
pub(super) async fn run(
    mut first: ListingTask,
    mut second: ListingTask,
    has_one_ip: bool,
    stopped: oneshot::Receiver<()>,
) -> Result<(), Error> {
    let (first_client, listed_at) = (first.client(), first.listed_at());
    let mut has_second = false;
    let other_family = async {
        let client = first_client.borrow().clone();
        let [own, other] = split(&client, listed_at).await;
        first_client.send_replace(own);
        second.client().send_replace(other);
        has_second = true;
        // This returns only on a permanent error. The first task gets the same error and reports it.
        let _ = second.stay_listed(false).await;
        pending().await
    };
    tokio::select! {
        Err(error) = first.stay_listed(true) => return Err(error),
        () = other_family, if !has_one_ip => {}
        _ = stopped => {}
    }
    let second = async { if has_second { second.unlist().await } else { Ok(()) } };
    let (first, second) = tokio::join!(first.unlist(), second);
    first.and(second)
}

/// Returns two clients: one bound to the family in which the server is already listed, and one bound to the
/// other. This waits until both families work and the listing has an id, which the tracker needs to show the
/// two listings as one server. It never returns if every URL has a literal IP or `local_address` is set.
async fn split(client: &Client, mut listed_at: watch::Receiver<Option<IpAddr>>) -> [Client; 2] {
    if client.urls.iter().all(|url| url.has_literal_ip()) || client.local_address.is_some() {
        return pending().await;
    }
    let mut wait = FIRST_WAIT;
    loop {
        if listed_at.wait_for(Option::is_some).await.is_ok()
            && let (Some(v4), Some(v6)) = tokio::join!(
                bound_to_family(client, Ipv4Addr::UNSPECIFIED.into()),
                bound_to_family(client, Ipv6Addr::UNSPECIFIED.into())
            )
        {
            let is_ipv6 = listed_at.borrow().is_some_and(|ip| ip.is_ipv6());
            return if is_ipv6 { [v6, v4] } else { [v4, v6] };
        }
        sleep(wait).await;
        wait = LONGEST_WAIT.min(wait * 4);
    }
}

/// Returns a client that connects over the IP family of `any`, provided that the tracker sees its requests
/// arrive in that family. Behind an address translator (such as NAT64) or a proxy, they may arrive in the
/// other.
async fn bound_to_family(client: &Client, any: IpAddr) -> Option<Client> {
    let bound = client.bound_to(any);
    let seen = bound.me().await.ok()?.ip;
    (seen.is_ipv4() == any.is_ipv4()).then_some(bound)
}
