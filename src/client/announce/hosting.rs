//! The host's side of an introduction, for one joinable listing.
//!
//! Two loops run side by side. One sends the tracker a "locate" datagram from the game's socket, which shows
//! the tracker that socket's outside port. The other reads an HTTP event stream, on which the tracker sends
//! the addresses of players who want to join, and the reservations of seats.

use std::convert::Infallible;
use std::future::pending;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use serde::Deserialize;
use tokio::sync::{Notify, watch};
use tokio::time::sleep;

use super::Event;
use super::backoff::Backoff;
use super::shared::{AnnouncerState, Registration};
use crate::client::datagrams::RelayPort;
use crate::client::types::JsonAddress;
use crate::client::{Error, full_body, parse};

/// The delays before the second and third locate datagrams. They are short because the first may be lost, and
/// the announcer cannot tell: the tracker's answer arrives on the game's socket.
const EARLY_LOCATES: [Duration; 2] = [Duration::from_millis(500), Duration::from_millis(1500)];
/// The delay between later locate datagrams. Routers drop a NAT mapping that has been idle for 30 s.
const LOCATE_INTERVAL: Duration = Duration::from_secs(20);
/// The read timeout of the event stream. A working tracker writes to the stream at least every 10 s.
const LONGEST_SILENCE: Duration = Duration::from_secs(25);
const LONGEST_EVENT: usize = 4096;

pub(super) enum HostEvent {
    Join(JoinEvent),
    Reservation(ReservationEvent),
}

#[derive(Deserialize)]
pub(super) struct JoinEvent {
    addresses: Vec<JsonAddress>,
    relay: Option<RelayPort>,
    player_ip: Option<IpAddr>,
}

#[derive(Deserialize)]
pub(super) struct ReservationEvent {
    id: String,
    seats: u16,
    note: String,
}

/// Runs both hosting loops, and restarts them whenever the server registers anew or through another URL.
/// If the server is not joinable and wants no reservations, this does nothing and never returns.
pub(super) async fn run(
    shared: &AnnouncerState,
    mut updates: watch::Receiver<Option<Registration>>,
    unconfirmed: &Notify,
) -> Infallible {
    if shared.hole_puncher.is_none() && !shared.settings.wants_reservations {
        return pending().await;
    }
    let latest = updates.clone();
    loop {
        let stream_of = |registration: &Option<Registration>| {
            registration.as_ref().map(|it| {
                (it.locate.clone().unwrap_or(it.ticket.clone()), Arc::as_ptr(&it.url).addr())
            })
        };
        let current = stream_of(&latest.borrow());
        let host = WaitingHost { shared, latest: &latest, unconfirmed };
        tokio::select! {
            Ok(()) = async { updates.wait_for(|it| stream_of(it) != current).await.map(drop) } => {}
            never = host.locate() => match never {},
            never = host.wait_for_players() => match never {},
        }
    }
}

struct WaitingHost<'a> {
    shared: &'a AnnouncerState,
    latest: &'a watch::Receiver<Option<Registration>>,
    /// Notified when the stream fails, which makes the task write, and so move to another URL if it must.
    unconfirmed: &'a Notify,
}

impl WaitingHost<'_> {
    /// Returns the current registration. If there is none, this never returns, and `run` restarts the loops
    /// once there is one.
    async fn registration(&self) -> Registration {
        let registration = self.latest.borrow().clone();
        match registration {
            Some(registration) => registration,
            None => pending().await,
        }
    }

    async fn locate(&self) -> Infallible {
        let mut early = EARLY_LOCATES.into_iter();
        loop {
            if let Registration { locate: Some(locate), tracker: Some(tracker), .. } =
                self.registration().await
                && let Some(hole_puncher) = &self.shared.hole_puncher
            {
                hole_puncher.send(&locate, tracker);
            }
            sleep(early.next().unwrap_or(LOCATE_INTERVAL)).await;
        }
    }

    async fn wait_for_players(&self) -> Infallible {
        let mut backoff = Backoff::new();
        loop {
            let Err(error) = self.read_stream(&mut backoff).await;
            let wait = backoff.after(&error);
            self.unconfirmed.notify_one();
            self.shared.report(Event::Retrying { error, wait });
            sleep(wait).await;
        }
    }

    async fn read_stream(&self, backoff: &mut Backoff) -> Result<Infallible, Error> {
        let Registration { client, url, path, key, .. } = self.registration().await;
        let request = self.shared.settings.request(
            Method::GET,
            format!("{path}/joins?reservations=true"),
            &key,
        );
        let open = url.open(client.local_address, &request, full_body(""));
        let mut stream = url.within(client.timeout, open).await?.into_body();
        let mut unread = Vec::new();
        loop {
            let part = async {
                let part = stream.next_part().await;
                part.and_then(|part| part.ok_or("the stream of joins has ended".into()))
                    .map_err(|why| url.unreachable(why))
            };
            unread.extend(url.within(LONGEST_SILENCE, part).await?);
            *backoff = Backoff::new();
            take_events(&mut unread)?.into_iter().for_each(|event| self.handle(event));
        }
    }

    fn handle(&self, event: HostEvent) {
        match (event, &self.shared.hole_puncher) {
            (HostEvent::Reservation(ReservationEvent { id, seats, note }), _) => {
                self.shared.report(Event::Reserved { id, seats, note })
            }
            (
                HostEvent::Join(JoinEvent { relay: Some(relay), player_ip: Some(ip), .. }),
                Some(puncher),
            ) => puncher.meet_at_relay(relay, ip),
            (HostEvent::Join(JoinEvent { addresses, .. }), Some(puncher)) => {
                puncher.punch(addresses.iter().map(Into::into).collect())
            }
            (HostEvent::Join(_), None) => {}
        }
    }
}

/// Removes all complete server-sent events from the front of `unread`, and returns those that it knows. An
/// incomplete event stays in the buffer, and is an error if it is longer than `LONGEST_EVENT`.
pub(super) fn take_events(unread: &mut Vec<u8>) -> Result<Vec<HostEvent>, Error> {
    let end = unread.windows(2).rposition(|pair| pair == b"\n\n").map_or(0, |at| at + 2);
    let events = String::from_utf8_lossy(unread.drain(..end).as_slice()).into_owned();
    if unread.len() > LONGEST_EVENT {
        return Err(Error::BadReply("an event has no end".into()));
    }
    let known = events.split("\n\n").filter_map(|event| match event.split_once("\ndata: ")? {
        ("event: join", data) => Some(parse(data.as_bytes()).map(HostEvent::Join)),
        ("event: reservation", data) => Some(parse(data.as_bytes()).map(HostEvent::Reservation)),
        _ => None,
    });
    known.collect()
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
                take_events(&mut unread).unwrap().len()
            };
            assert_eq!(stream.as_bytes().chunks(size).map(count).sum::<usize>(), 2);
        }
        assert!(take_events(&mut vec![b'x'; LONGEST_EVENT + 1]).is_err());
    }
}
