//! Keeps one joinable listing ready for players: shows the tracker the game's outside port, and waits to
//! be told of them.

use std::convert::Infallible;
use std::future::pending;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::sleep;

use super::Event;
use super::backoff::Backoff;
use super::greeter::Greeter;
use super::writer::Shared;
use crate::client::types::Address;
use crate::client::{Client, Error, parse, whole};

/// After the first locate, which may be lost. Its answer goes to the game.
const EARLY_LOCATES: [Duration; 2] = [Duration::from_millis(500), Duration::from_millis(1500)];
/// Routers forget a quiet flow after 30 s.
const LOCATE_INTERVAL: Duration = Duration::from_secs(20);
/// The tracker writes at least every 10 s.
const LONGEST_SILENCE: Duration = Duration::from_secs(25);
const LONGEST_EVENT: usize = 4096;

/// The listing as it was last written.
#[derive(Clone)]
pub(super) struct Standing {
    pub client: Client,
    pub path: String,
    pub key: String,
    /// It is new with each registration.
    pub locate: Vec<u8>,
    pub tracker: Option<SocketAddr>,
}

#[derive(Deserialize)]
pub(super) struct Join {
    addresses: Vec<Address>,
}

pub(super) async fn run(
    shared: &Shared,
    mut news: watch::Receiver<Option<Standing>>,
) -> Infallible {
    let Some(greeter) = &shared.greeter else { return pending().await };
    let latest = news.clone();
    loop {
        let locate_of = |standing: &Option<Standing>| standing.as_ref().map(|it| it.locate.clone());
        let current = locate_of(&latest.borrow());
        let host = Host { shared, greeter, latest: &latest };
        tokio::select! {
            Ok(()) = async { news.wait_for(|it| locate_of(it) != current).await.map(drop) } => {}
            never = host.locate() => match never {},
            never = host.wait_for_players() => match never {},
        }
    }
}

struct Host<'a> {
    shared: &'a Shared,
    greeter: &'a Arc<Greeter>,
    latest: &'a watch::Receiver<Option<Standing>>,
}

impl Host<'_> {
    async fn standing(&self) -> Standing {
        let standing = self.latest.borrow().clone();
        match standing {
            Some(standing) => standing,
            None => pending().await,
        }
    }

    async fn locate(&self) -> Infallible {
        let mut early = EARLY_LOCATES.into_iter();
        loop {
            if let Standing { locate, tracker: Some(tracker), .. } = self.standing().await {
                self.greeter.send(&locate, tracker);
            }
            sleep(early.next().unwrap_or(LOCATE_INTERVAL)).await;
        }
    }

    async fn wait_for_players(&self) -> Infallible {
        let mut backoff = Backoff::new();
        loop {
            let Err(error) = self.read_stream(&mut backoff).await;
            let wait = backoff.after(&error);
            self.shared.report(Event::Retrying { error, wait });
            sleep(wait).await;
        }
    }

    async fn read_stream(&self, backoff: &mut Backoff) -> Result<Infallible, Error> {
        let Standing { client, path, key, .. } = self.standing().await;
        let request = client.request(Method::GET, &format!("{path}/joins"), Some(&key));
        let mut stream = client.in_time(client.open(request, whole(""))).await?.into_body();
        *backoff = Backoff::new();
        let mut unread = Vec::new();
        loop {
            let part = async {
                let part = stream.next_part().await;
                part.and_then(|part| part.ok_or("the stream of joins has ended".into()))
                    .map_err(|why| client.unreachable(why))
            };
            unread.extend(client.within(LONGEST_SILENCE, part).await?);
            for Join { addresses } in take_joins(&mut unread)? {
                self.greeter.greet(addresses.iter().map(Into::into).collect());
            }
        }
    }
}

/// Removes the whole events from what has been read of the stream.
pub(super) fn take_joins(unread: &mut Vec<u8>) -> Result<Vec<Join>, Error> {
    let whole = unread.windows(2).rposition(|pair| pair == b"\n\n").map_or(0, |at| at + 2);
    let events = String::from_utf8_lossy(unread.drain(..whole).as_slice()).into_owned();
    if unread.len() > LONGEST_EVENT {
        return Err(Error::BadReply("an event has no end".into()));
    }
    let joins = events.split("\n\n").filter_map(|event| event.strip_prefix("event: join\ndata: "));
    joins.map(|data| parse(data.as_bytes())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_may_be_cut_anywhere() {
        let join = "event: join\ndata: {\"addresses\":[{\"ip\":\"192.0.2.1\",\"port\":1}]}\n\n";
        let stream = format!(":\n\n{join}event: other\ndata: 1\n\n{join}");
        for size in 1..=stream.len() {
            let mut unread = Vec::new();
            let count = |part: &[u8]| {
                unread.extend(part);
                take_joins(&mut unread).unwrap().len()
            };
            assert_eq!(stream.as_bytes().chunks(size).map(count).sum::<usize>(), 2);
        }
        assert!(take_joins(&mut vec![b'x'; LONGEST_EVENT + 1]).is_err());
    }
}
