//! Tracks the Red Faction clients that are downloading the list, or that recently finished.
//!
//! This code reads the directory and sends many datagrams. It runs on the async runtime, because on a UDP
//! worker it would delay pings.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::task::consume_budget;

use super::codec::{self, Cookie, PAGE_SERVERS};
use super::transfer::ListTransfer;
use super::{GAME, PROTOCOL};
use crate::gate::RateLimitKind;
use crate::metrics::DropReason;
use crate::model::{Endpoint, ErrorCode, MonotonicTime, random_bytes};
use crate::protocols::datagram::{DatagramAnswer, ReplyPath};
use crate::tracker::Tracker;

const MAX_READERS: usize = 32_768;
const RESEND_CHECK: Duration = Duration::from_millis(100);

/// The table of list transfers, by the client's address.
pub(super) struct ListTransfers {
    tracker: Arc<Tracker>,
    readers: Mutex<HashMap<Endpoint, ListReader>>,
}

struct ListReader {
    transfer: ListTransfer,
    reply_path: ReplyPath,
    /// The cookie that started this transfer. A duplicate ACK of it does not start another transfer, until
    /// the client requests the list again, which clears this field.
    spent_cookie: Option<u32>,
    cookie_expires: MonotonicTime,
}

impl ListTransfers {
    pub(super) fn start(tracker: Arc<Tracker>) -> Arc<Self> {
        let readers = Arc::new(Self { tracker, readers: Mutex::default() });
        tokio::spawn(readers.clone().resend());
        readers
    }

    /// Answers a list request with an empty page whose sequence number is a [`Cookie`], which the client must
    /// echo.
    pub(super) async fn send_cookie(self: Arc<Self>, client: Endpoint) -> DatagramAnswer<Vec<u8>> {
        if let Some(reader) = self.readers.lock().await.get_mut(&client) {
            reader.spent_cookie = None;
        }
        if !self.tracker.directory().is_loaded() {
            return DatagramAnswer::silent(Some(ErrorCode::StoreUnavailable));
        }
        let cookie = Cookie::issue(client, self.tracker.now(), &self.tracker.gate().signer());
        DatagramAnswer::ok(codec::page(cookie, self.total(), &[]))
    }

    /// Handles an ACK. An ACK of a cookie starts a transfer, and an ACK of a page lets the transfer continue.
    pub(super) async fn acknowledge(
        &self,
        client: Endpoint,
        sequence: u32,
        reply_path: ReplyPath,
    ) -> Result<(), DropReason> {
        let mut readers = self.readers.lock().await;
        if let Some(reader) = readers.get_mut(&client)
            && (reader.transfer.acknowledge(sequence) || reader.spent_cookie == Some(sequence))
        {
            // Reply along the path of the latest ACK, because a proxy may send each datagram from a new port.
            reader.reply_path = reply_path;
            self.advance(reader);
            return Ok(());
        }
        let gate = self.tracker.gate();
        if !Cookie::verify(sequence, client, self.tracker.now(), &gate.signer()) {
            return Err(DropReason::Malformed);
        }
        gate.policy()
            .spend(RateLimitKind::VerifiedUdpLists, client.ip)
            .map_err(|_| DropReason::RateLimited)?;
        // This front end may still be loading, if another one issued the cookie. It must not send the list
        // then, because the game would treat a partial list as complete.
        if readers.len() >= MAX_READERS || !self.tracker.directory().is_loaded() {
            return Err(DropReason::Overloaded);
        }
        let mut reader = ListReader {
            transfer: ListTransfer::new(self.total(), u32::from_ne_bytes(random_bytes())),
            reply_path,
            spent_cookie: Some(sequence),
            cookie_expires: self.tracker.monotonic_now() + Cookie::LIFETIME,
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
            let now = self.tracker.monotonic_now();
            readers.retain(|_, reader| !reader.transfer.is_over() || now < reader.cookie_expires);
            if readers.is_empty() {
                readers.shrink_to_fit();
            }
            self.tracker.metrics().list_transfers.set(readers.len() as i64);
        }
    }

    fn advance(&self, ListReader { transfer, reply_path, .. }: &mut ListReader) {
        let tracker = &self.tracker;
        let page =
            |after| tracker.directory().addresses_after(&GAME, PROTOCOL, after, PAGE_SERVERS);
        reply_path
            .send(tracker.metrics(), |send| transfer.advance(tracker.monotonic_now(), page, send));
    }

    fn total(&self) -> u32 {
        self.tracker.directory().counts(&GAME).servers_of(PROTOCOL) as u32
    }
}
