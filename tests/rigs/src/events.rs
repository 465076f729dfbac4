//! Reads server-sent events.

use futures_util::StreamExt;
use serde_json::Value;

use crate::caller::Chunks;

pub struct Events {
    chunks: Chunks,
    unread: Vec<u8>,
}

impl Events {
    pub(crate) fn new(chunks: Chunks) -> Self {
        Self { chunks, unread: Vec::new() }
    }

    /// Returns the next event's name and data, or `None` once the stream has ended.
    pub async fn next(&mut self) -> Option<(String, Value)> {
        tokio::time::timeout(crate::WAIT_TIMEOUT, self.read()).await.expect("an event, or the end")
    }

    async fn read(&mut self) -> Option<(String, Value)> {
        let mut searched = 0;
        loop {
            let Some(end) = self.unread[searched..].windows(2).position(|pair| pair == b"\n\n")
            else {
                searched = self.unread.len().saturating_sub(1);
                self.unread.extend(self.chunks.next().await?.ok()?);
                continue;
            };
            let event = String::from_utf8(
                self.unread.drain(..std::mem::take(&mut searched) + end + 2).collect(),
            )
            .unwrap();
            if let Some((name, data)) =
                event.strip_prefix("event: ").and_then(|rest| rest.split_once("\ndata: "))
            {
                return Some((name.into(), serde_json::from_str(data).unwrap()));
            }
        }
    }
}
