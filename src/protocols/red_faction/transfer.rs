//! Sends the list to one Red Faction client in pages, and resends the pages that are not acknowledged.
//!
//! The game never repeats its request, does not remove duplicate servers, and discards any page that arrives
//! after the END datagram. So a page is resent only after a long timeout, and END is sent only once every
//! page has been acknowledged.

use std::time::Duration;

use super::codec::{self, PAGE_SERVERS};
use crate::model::{Endpoint, MonotonicTime};

/// The maximum number of pages that may be unacknowledged at once.
const WINDOW: usize = 4;
const RESEND_AFTER: Duration = Duration::from_millis(750);
const MAX_SENDS: u8 = 6;

/// The progress of sending the list to one client.
pub(crate) struct ListTransfer {
    total: u32,
    last_server: Option<Endpoint>,
    last_sequence: u32,
    stage: TransferStage,
    unacknowledged: Vec<UnacknowledgedDatagram>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum TransferStage {
    Paging,
    PagesSent,
    Ended,
}

struct UnacknowledgedDatagram {
    sequence: u32,
    datagram: Vec<u8>,
    due: MonotonicTime,
    sends: u8,
}

impl ListTransfer {
    /// Starts a transfer of `total` servers. Its sequence numbers count up from `sequence`, which must be
    /// random so that nobody but the client can acknowledge the pages.
    pub(crate) fn new(total: u32, sequence: u32) -> Self {
        Self {
            total,
            last_server: None,
            last_sequence: sequence,
            stage: TransferStage::Paging,
            unacknowledged: Vec::new(),
        }
    }

    /// Marks the datagram with this sequence number as received. Returns false if no such datagram was
    /// awaiting an ACK.
    pub(crate) fn acknowledge(&mut self, sequence: u32) -> bool {
        let position = self.unacknowledged.iter().position(|sent| sent.sequence == sequence);
        position.map(|position| self.unacknowledged.remove(position)).is_some()
    }

    /// Sends new pages, and resends the datagrams whose ACK is overdue. `page_after` must return up to a page
    /// of the servers that follow the given address, or the first page if it is given `None`.
    pub(crate) fn advance(
        &mut self,
        now: MonotonicTime,
        page_after: impl Fn(Option<Endpoint>) -> Vec<Endpoint>,
        mut send: impl FnMut(&[u8]),
    ) {
        if self.unacknowledged.iter().any(|sent| sent.due <= now && sent.sends == MAX_SENDS) {
            self.stage = TransferStage::Ended;
            self.unacknowledged = Vec::new();
        }
        while self.stage == TransferStage::Paging && self.unacknowledged.len() < WINDOW {
            let servers = page_after(self.last_server);
            if servers.len() < PAGE_SERVERS {
                self.stage = TransferStage::PagesSent;
            }
            if let Some(&last) = servers.last() {
                self.last_server = Some(last);
                let total = self.total;
                self.queue(|sequence| codec::page(sequence, total, &servers));
            }
        }
        if self.stage == TransferStage::PagesSent && self.unacknowledged.is_empty() {
            self.stage = TransferStage::Ended;
            self.queue(|sequence| codec::end(sequence).to_vec());
        }
        for sent in self.unacknowledged.iter_mut().filter(|sent| sent.due <= now) {
            sent.due = now + RESEND_AFTER;
            sent.sends += 1;
            send(&sent.datagram);
        }
    }

    pub(crate) fn is_over(&self) -> bool {
        self.stage == TransferStage::Ended && self.unacknowledged.is_empty()
    }

    fn queue(&mut self, encode: impl FnOnce(u32) -> Vec<u8>) {
        self.last_sequence = self.last_sequence.wrapping_add(1);
        let sequence = self.last_sequence;
        self.unacknowledged.push(UnacknowledgedDatagram {
            sequence,
            datagram: encode(sequence),
            due: MonotonicTime(0),
            sends: 0,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::endpoint;

    const PAGE: u8 = 6;
    const END: u8 = 7;

    /// Advances the transfer of a list of `servers` servers to the time `ms`, and returns the operation and
    /// the sequence number of each datagram that it sends.
    fn sent(transfer: &mut ListTransfer, ms: u64, servers: u16) -> Vec<(u8, u8)> {
        let page_after = |last: Option<Endpoint>| {
            (last.map_or(1, |last| last.port + 1)..=servers)
                .take(PAGE_SERVERS)
                .map(|port| Endpoint { port, ..endpoint("192.0.2.1:1") })
                .collect()
        };
        let mut sent = Vec::new();
        transfer.advance(MonotonicTime(ms), page_after, |datagram| {
            sent.push((datagram[2], datagram[4]))
        });
        sent
    }

    #[test]
    fn the_end_waits_for_a_lost_page() {
        let mut transfer = ListTransfer::new(410, 0);
        assert_eq!(sent(&mut transfer, 0, 410), [(PAGE, 1), (PAGE, 2), (PAGE, 3), (PAGE, 4)]);
        assert!([1, 3, 4].iter().all(|&sequence| transfer.acknowledge(sequence)));
        assert_eq!(sent(&mut transfer, 10, 410), [(PAGE, 5)]);
        assert!(transfer.acknowledge(5) && !transfer.acknowledge(5));
        assert_eq!(sent(&mut transfer, 749, 410), []);
        assert_eq!(sent(&mut transfer, 750, 410), [(PAGE, 2)]);
        transfer.acknowledge(2);
        assert_eq!(sent(&mut transfer, 760, 410), [(END, 6)]);
        assert!(!transfer.is_over());
        transfer.acknowledge(6);
        assert!(transfer.is_over());
    }

    #[test]
    fn a_silent_client_is_given_up() {
        let mut transfer = ListTransfer::new(1, 0);
        let all: Vec<_> =
            (0..20).flat_map(|second| sent(&mut transfer, second * 1000, 1)).collect();
        assert_eq!(all, [(PAGE, 1); 6]);
        assert!(transfer.is_over());
    }
}
