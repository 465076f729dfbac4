//! The messages that wait for one webhook. Events of one kind share a message while it waits, so the queue stays
//! short however many there are.

use std::collections::VecDeque;

use super::event::Event;
use crate::config::WebhookEvent;
use crate::model::{RandomId, Timestamp};

/// The most events that one message describes. It only counts the others.
const MOST_NAMED: usize = 10;
const MOST_MESSAGES: usize = 100;

pub(super) struct Message {
    /// It stays the same when the message is sent again, so that the receiver can drop a repeat.
    pub id: RandomId,
    pub kind: WebhookEvent,
    /// When the first event was found.
    pub at: Timestamp,
    pub named: Vec<Event>,
    /// The number of events, including those in `named`.
    pub count: usize,
}

#[derive(Default)]
pub(super) struct MessageQueue(VecDeque<Message>);

impl MessageQueue {
    /// Adds an event. Returns true if the oldest message was dropped to make room.
    pub(super) fn push(&mut self, event: &Event, at: Timestamp) -> bool {
        // The event must not go before a message about the same server, whose state would then seem to be the last.
        let names_server =
            |message: &Message| message.named.iter().any(|it| it.is_about_same_server(event));
        let mut later = self.0.iter_mut().rev().take_while(|message| !names_server(message));
        if let Some(message) = later.find(|message| message.kind == event.kind()) {
            message.named.extend((message.count < MOST_NAMED).then(|| event.clone()));
            message.count += 1;
            return false;
        }
        let named = vec![event.clone()];
        self.0.push_back(Message {
            id: RandomId::generate(),
            kind: event.kind(),
            at,
            named,
            count: 1,
        });
        self.0.len() > MOST_MESSAGES && self.0.pop_front().is_some()
    }

    pub(super) fn pop(&mut self) -> Option<Message> {
        self.0.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::listing;
    use crate::webhooks::event::{ServerChange, Stability};

    fn push(queue: &mut MessageQueue, port: u16, is_up: bool) -> bool {
        let listing = listing("game", &format!("192.0.2.1:{port}"));
        queue.push(
            &Event::Server(ServerChange { listing, is_up, stability: Stability::Steady }),
            Timestamp(0),
        )
    }

    #[test]
    fn events_share_a_message_unless_that_would_change_a_servers_order() {
        let queue = &mut MessageQueue::default();
        (1..=5000).for_each(|port| _ = push(queue, port, false));
        for (port, is_up) in [(1, true), (6000, false), (1, false), (2, true)] {
            push(queue, port, is_up);
        }
        let messages = queue.0.iter().map(|it| (it.kind, it.count, it.named.len()));
        let (down, up) = (WebhookEvent::ServerDown, WebhookEvent::ServerUp);
        assert_eq!(Vec::from_iter(messages), [(down, 5001, 10), (up, 2, 2), (down, 1, 1)]);
    }

    #[test]
    fn a_full_queue_drops_its_oldest_message() {
        let queue = &mut MessageQueue::default();
        let dropped = (0..150).filter(|turn| push(queue, 1, turn % 2 == 0)).count();
        assert_eq!((dropped, queue.0.len()), (50, MOST_MESSAGES));
    }
}
