//! Lists a server over IPv4 and IPv6, where the tracker can be reached over both.
//!
//! A listing is made over whichever family a connection takes. So the first task starts as any client
//! would, and only if the tracker then sees this machine in both families is each task held to one.

use std::future::pending;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use tokio::sync::{oneshot, watch};
use tokio::time::sleep;

use super::task::Task;
use crate::client::{Builder, Client, Error};

/// A machine may gain a family, and the tracker may have been away.
const FIRST_WAIT: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_secs(600);

pub(super) async fn run(
    mut first: Task,
    mut second: Task,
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
        // The first task reports whatever would stop this one.
        let _ = second.stay_listed(false).await;
        pending().await
    };
    tokio::select! {
        Err(error) = first.stay_listed(true) => return Err(error),
        () = other_family => {}
        _ = stopped => {}
    }
    let second = async { if has_second { second.unlist().await } else { Ok(()) } };
    let (first, second) = tokio::join!(first.unlist(), second);
    first.and(second)
}

/// A client for the family in which the server is listed, and one for the other. It returns only once
/// there are both, and the tracker has given the listing an id by which to join them.
async fn split(client: &Client, mut listed_at: watch::Receiver<Option<IpAddr>>) -> [Client; 2] {
    let is_literal = client.host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    if is_literal || client.settings.local_address.is_some() {
        return pending().await;
    }
    let mut wait = FIRST_WAIT;
    loop {
        if listed_at.wait_for(Option::is_some).await.is_ok()
            && let (Some(v4), Some(v6)) = tokio::join!(
                held_to(client, Ipv4Addr::UNSPECIFIED.into()),
                held_to(client, Ipv6Addr::UNSPECIFIED.into())
            )
        {
            let is_ipv6 = listed_at.borrow().is_some_and(|ip| ip.is_ipv6());
            return if is_ipv6 { [v6, v4] } else { [v4, v6] };
        }
        sleep(wait).await;
        wait = LONGEST_WAIT.min(wait * 4);
    }
}

/// A client that connects in the family of `any`, if the tracker sees it in that family. Through a
/// translator or a proxy it may not.
async fn held_to(client: &Client, any: IpAddr) -> Option<Client> {
    let held = Builder::clone(&client.settings).local_address(any).build().ok()?;
    let seen = held.me().await.ok()?.ip;
    (seen.is_ipv4() == any.is_ipv4()).then_some(held)
}
