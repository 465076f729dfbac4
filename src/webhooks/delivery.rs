//! Sends one webhook's messages in order, at a pace that a person can read, and tries again when a send fails.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use arc_swap::ArcSwap;
use aws_lc_rs::hmac;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, Request, Response, StatusCode};
use parking_lot::Mutex;
use tokio::sync::{Notify, OnceCell};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::body;
use super::event::Event;
use super::queue::{Message, MessageQueue};
use crate::client::OutsideClient;
use crate::config::WebhookSettings;
use crate::metrics::{Metrics, WebhookResult};
use crate::model::{RandomId, Timestamp, json};
use crate::site::Site;

/// Each event in a message uses up this much of the webhook's time, up to [`LONGEST_COST`] for one message. The
/// next message waits until less than [`BURST`] is outstanding. So a few events are sent at once, and a stream of
/// them gives one summary a minute.
const COST_OF_EVENT: Duration = Duration::from_secs(6);
const LONGEST_COST: Duration = Duration::from_secs(60);
const BURST: Duration = Duration::from_secs(40);
/// The waits between tries double from one second, so ten tries cover about eight minutes.
const TRIES: u32 = 10;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
const SEND_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REPLY_BYTES: usize = 1 << 20;

/// A webhook with its queue, and the task that empties it. Dropping it ends the task.
pub(super) struct Webhook {
    sender: Arc<Sender>,
    _task: AbortOnDropHandle<()>,
}

struct Sender {
    /// The webhook's place in the settings, counted from 1. The log gives this, because the URL is a secret.
    number: AtomicUsize,
    settings: WebhookSettings,
    site: Arc<ArcSwap<Site>>,
    metrics: Arc<Metrics>,
    queue: Mutex<MessageQueue>,
    has_messages: Notify,
    client: OnceCell<OutsideClient>,
}

impl Webhook {
    pub(super) fn start(
        number: usize,
        settings: WebhookSettings,
        site: Arc<ArcSwap<Site>>,
        metrics: Arc<Metrics>,
    ) -> Self {
        let (queue, has_messages, client) = Default::default();
        let sender = Arc::new(Sender {
            number: number.into(),
            settings,
            site,
            metrics,
            queue,
            has_messages,
            client,
        });
        Self { _task: AbortOnDropHandle::new(tokio::spawn(sender.clone().run())), sender }
    }

    pub(super) fn settings(&self) -> &WebhookSettings {
        &self.sender.settings
    }

    pub(super) fn set_number(&self, number: usize) {
        self.sender.number.store(number, Ordering::Relaxed);
    }

    /// Queues the events that this webhook wants.
    pub(super) fn offer(&self, events: &[Event], now: Timestamp) {
        let Sender { settings, queue, metrics, has_messages, .. } = &*self.sender;
        let mut queue = queue.lock();
        for event in events.iter().filter(|event| event.is_wanted_by(settings)) {
            metrics.webhook_messages[WebhookResult::Dropped].inc_by(queue.push(event, now).into());
            has_messages.notify_one();
        }
    }
}

impl Sender {
    async fn run(self: Arc<Self>) {
        let mut paid_until = Instant::now();
        loop {
            let Some(message) = self.queue.lock().pop() else {
                self.has_messages.notified().await;
                continue;
            };
            self.deliver(&message).await;
            let cost = COST_OF_EVENT.saturating_mul(message.count as u32).min(LONGEST_COST);
            paid_until = paid_until.max(Instant::now()) + cost;
            sleep_until(paid_until.checked_sub(BURST).unwrap_or_else(Instant::now)).await;
        }
    }

    async fn deliver(&self, message: &Message) {
        let body = body::write(message, self.settings.format, &self.site.load());
        let (body, results) = (Bytes::from(json::to_bytes(&body)), &self.metrics.webhook_messages);
        for attempt in 1..=TRIES {
            let reply = timeout(SEND_TIMEOUT, self.send(&message.id, body.clone())).await;
            let (why, may_retry, asked_wait) = match reply.context("it did not answer").flatten() {
                Ok(reply) if reply.status().is_success() => {
                    return results[WebhookResult::Delivered].inc();
                }
                Ok(reply) => {
                    let status = reply.status();
                    (
                        format!("it answered {status}"),
                        is_temporary(status),
                        retry_after(reply.headers()),
                    )
                }
                Err(error) => (error.to_string(), true, None),
            };
            if !may_retry || attempt == TRIES {
                let webhook = self.number.load(Ordering::Relaxed);
                tracing::warn!(webhook, why, "gave up a message to a webhook");
                return results[WebhookResult::Failed].inc();
            }
            results[WebhookResult::Retried].inc();
            sleep(Duration::from_secs(1 << (attempt - 1)).max(asked_wait.unwrap_or_default()))
                .await;
        }
    }

    async fn send(&self, id: &RandomId, body: Bytes) -> Result<Response<Bytes>> {
        let (id, now) = (format!("msg_{id}"), Timestamp::from(SystemTime::now()).seconds());
        let mut request = Request::post(self.settings.url.expose())
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", &id)
            .header("webhook-timestamp", now);
        if let Some(key) = self.settings.signing_key()? {
            request = request.header("webhook-signature", signature(&key, &id, now, &body));
        }
        let client = self.client.get_or_try_init(|| OutsideClient::new(None)).await?;
        client.send(request.body(body)?, MAX_REPLY_BYTES).await
    }
}

/// Signs a message as version 1 of the Standard Webhooks specification does.
fn signature(key: &[u8], id: &str, timestamp: u64, body: &[u8]) -> String {
    let signed = [format!("{id}.{timestamp}.").as_bytes(), body].concat();
    format!(
        "v1,{}",
        BASE64_STANDARD.encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), &signed))
    )
}

fn is_temporary(status: StatusCode) -> bool {
    status.is_server_error()
        || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT)
}

/// Reads `Retry-After`, which is a date or a number of seconds. Discord's number may have a fraction.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let until_date =
        || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    Some(seconds.or_else(until_date)?.min(LONGEST_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_a_number_or_a_date_and_is_bounded() {
        let read =
            |text: &str| retry_after(&HeaderMap::from_iter([(RETRY_AFTER, text.parse().unwrap())]));
        assert_eq!(read("1.5"), Some(Duration::from_millis(1500)));
        assert_eq!(read("Fri, 31 Dec 9999 23:59:59 GMT"), Some(LONGEST_RETRY_AFTER));
        assert_eq!(["-1", "NaN", "soon", "Thu, 01 Jan 1970 00:00:00 GMT"].map(read), [None; 4]);
    }
}
