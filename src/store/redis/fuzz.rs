//! This folder's part of [`crate::fuzz`].

use redis::Value;

use super::locator::SlotRange;
use super::{feed, glance, migration};
use crate::config::Address;

pub(crate) fn redis_reply(bytes: &[u8]) {
    feed::Change::read(bytes);
    glance::published_at(&String::from_utf8_lossy(bytes));
    let asked = Address { host: "asked".into(), port: 1 };
    match redis::parse_redis_value(bytes) {
        Ok(Value::Array(range)) => drop(SlotRange::read(range, &asked)),
        Ok(Value::ServerError(error)) => drop(migration::destination(&error.into(), &asked)),
        _ => {}
    }
}
