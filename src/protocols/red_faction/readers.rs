//! The clients that are being sent the list, or lately were.
//!
//! This reads the directory and sends many datagrams, so it runs off the UDP workers, where a ping
//! would wait behind it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::task::consume_budget;

use super::codec::{self, Cookie, PAGE_SERVERS};
use super::transfer::Transfer;
use super::{GAME, PROTOCOL};
use crate::gate::Allowance;
use crate::metrics::Dropped;
use crate::model::{Code, Endpoint, Moment, random_bytes};
use crate::protocols::datagram::{Answer, ReplyPath};
use crate::tracker::Tracker;

const MAX_READERS: usize = 32_768;
const RESEND_CHECK: Duration = Duration::from_millis(100);

pub(super) struct Readers {
    tracker: Arc<Tracker>,
    readers: Mutex<HashMap<Endpoint, Reader>>,
}

struct Reader {
    transfer: Transfer,
    reply_path: ReplyPath,
    /// The cookie that began the transfer, which is spent until the client asks again.
    spent_cookie: Option<u32>,
    cookie_expires: Moment,
}

impl Readers {
    pub(super) fn start(tracker: Arc<Tracker>) -> Arc<Self> {
        let readers = Arc::new(Self { tracker, readers: Mutex::default() });
        tokio::spawn(readers.clone().resend());
        readers
    }

    /// Answers a request for the list with an empty page, whose sequence is a cookie.
    pub(super) async fn invite(self: Arc<Self>, client: Endpoint) -> Answer<Vec<u8>> {
        if let Some(reader) = self.readers.lock().await.get_mut(&client) {
            reader.spent_cookie = None;
        }
        if !self.tracker.directory().is_loaded() {
            return Answer::silent(Some(Code::StoreUnavailable));
        }
        let cookie = Cookie::issue(client, self.tracker.now(), &self.tracker.gate().signer());
        Answer::ok(codec::page(cookie, self.total(), &[]))
    }

    /// The acknowledgement of a cookie begins a transfer, and that of a page moves it on.
    pub(super) async fn acknowledge(
        &self,
        client: Endpoint,
        sequence: u32,
        reply_path: ReplyPath,
    ) -> Result<(), Dropped> {
        let mut readers = self.readers.lock().await;
        if let Some(reader) = readers.get_mut(&client)
            && (reader.transfer.acknowledge(sequence) || reader.spent_cookie == Some(sequence))
        {
            // A proxy may send each datagram from a new port.
            reader.reply_path = reply_path;
            self.advance(reader);
            return Ok(());
        }
        let gate = self.tracker.gate();
        if !Cookie::verify(sequence, client, self.tracker.now(), &gate.signer()) {
            return Err(Dropped::Malformed);
        }
        gate.policy()
            .spend(Allowance::ProvenUdpLists, client.ip)
            .map_err(|_| Dropped::RateLimited)?;
        // Another front end may have issued the cookie while this one is still loading. The game
        // would take a part of the list for all of it.
        if readers.len() >= MAX_READERS || !self.tracker.directory().is_loaded() {
            return Err(Dropped::Overloaded);
        }
        let mut reader = Reader {
            transfer: Transfer::new(self.total(), u32::from_ne_bytes(random_bytes())),
            reply_path,
            spent_cookie: Some(sequence),
            cookie_expires: self.tracker.moment() + Cookie::LIFETIME,
        };
        self.advance(&mut reader);
        readers.insert(client, reader);
        Ok(())
    }

    async fn resend(self: Arc<Self>) {
        loop {
            tokio::time::sleep(RESEND_CHECK).await;
            let mut readers = self.readers.lock().await;
            for reader in readers.values_mut().filter(|reader| !reader.transfer.is_over()) {
                self.advance(reader);
                consume_budget().await;
            }
            let now = self.tracker.moment();
            readers.retain(|_, reader| !reader.transfer.is_over() || now < reader.cookie_expires);
            if readers.is_empty() {
                readers.shrink_to_fit();
            }
            self.tracker.metrics().list_transfers.set(readers.len() as i64);
        }
    }

    fn advance(&self, Reader { transfer, reply_path, .. }: &mut Reader) {
        let tracker = &self.tracker;
        let page =
            |after| tracker.directory().addresses_after(&GAME, PROTOCOL, after, PAGE_SERVERS);
        reply_path.send(tracker.metrics(), |send| transfer.advance(tracker.moment(), page, send));
    }

    fn total(&self) -> u32 {
        self.tracker.directory().counts(&GAME).servers_of(PROTOCOL) as u32
    }
}
