//! Fetches the texts of large fields. A record holds only their digests, and the texts are in a separate hash
//! for each shard.

use std::collections::HashMap;

use super::client::RedisClient;
use super::flow_control::{BATCH_COST, WorkClass};
use super::node::RedisCommand;
use super::router::RedisFailure;
use crate::model::{LargeField, LargeFieldValue, Listing, ListingId, Shard};
use crate::store::codec;

/// The number of texts fetched in one request, which limits a reply to 2 MiB.
const TEXTS_AT_ONCE: usize = 32;

/// Fills in the texts of the listings' large fields. A text whose digest the mirror already has for that
/// listing is reused, and the rest are fetched from Redis. A fetched text may be newer than the listing, or
/// missing. That is harmless, because the feed then has a later change for the listing.
pub(super) async fn fetch_texts(
    client: &RedisClient,
    shard: Shard,
    listings: impl Iterator<Item = &mut Listing>,
) -> Result<(), RedisFailure> {
    let mut listings: Vec<_> =
        listings.filter(|listing| !listing.details.large().is_empty()).collect();
    let mut wanted = Vec::new();
    for listing in &mut listings {
        let known = client.mirror.records.get(&listing.id).map(|entry| entry.listing.details);
        let id = listing.id.clone();
        codec::with_texts(listing, |field, value| {
            let held = known.as_ref().and_then(|it| it.large().0[field as usize].as_ref());
            held.filter(|held| *held == value).cloned().or_else(|| {
                wanted.push((id.clone(), field));
                Some(value.clone())
            })
        });
    }
    if wanted.is_empty() {
        return Ok(());
    }
    wanted.sort_unstable_by_key(|(id, field)| (id.clone(), *field as u8));
    wanted.dedup();
    let mut fetched = HashMap::new();
    for fields in wanted.chunks(TEXTS_AT_ONCE) {
        // Every write's future contains this function's, so the rare request is boxed.
        let texts = Box::pin(read_texts(client, shard, fields)).await?;
        fetched.extend(fields.iter().cloned().zip(texts));
    }
    for listing in listings {
        let id = listing.id.clone();
        codec::with_texts(listing, |field, value| match value.text() {
            "" => fetched.get(&(id.clone(), field))?.clone(),
            _ => Some(value.clone()),
        });
    }
    Ok(())
}

async fn read_texts(
    client: &RedisClient,
    shard: Shard,
    fields: &[(ListingId, LargeField)],
) -> Result<impl Iterator<Item = Option<LargeFieldValue>>, RedisFailure> {
    let mut command = redis::cmd("HMGET");
    command.arg(client.layout.key(shard, "large"));
    for (id, field) in fields {
        command.arg([codec::name(id), vec![b':', b'0' + *field as u8]].concat());
    }
    let texts: Vec<Option<Vec<u8>>> = client
        .router
        .query_with_flow_control(shard, WorkClass::Reads, BATCH_COST, &RedisCommand::Plain(command))
        .await?;
    Ok(texts.into_iter().map(|text| text.as_deref().map(LargeFieldValue::stored)))
}
