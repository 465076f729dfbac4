//! The fuzz target for the parsers of Redis replies. It is called through [`crate::fuzz`].

use redis::Value;

use super::locator::SlotRange;
use super::{feed, resharding};
use crate::config::RedisAddress;

pub(crate) fn redis_reply(bytes: &[u8]) {
    feed::FeedEntry::read(bytes);
    feed::published_at(&String::from_utf8_lossy(bytes));
    let asked = RedisAddress { host: "asked".into(), port: 1 };
    match redis::parse_redis_value(bytes) {
        Ok(Value::Array(range)) => drop(SlotRange::read(range, &asked)),
        Ok(Value::ServerError(error)) => drop(resharding::destination(&error.into(), &asked)),
        _ => {}
    }
}
