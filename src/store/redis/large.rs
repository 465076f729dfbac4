//! The texts of large fields, which lie in a hash beside the records that have their digests.

use std::collections::HashMap;

use redis::ScriptInvocation;

use super::RedisStore;
use super::node::Command;
use super::pace::{BATCH_COST, Lane};
use super::router::Failure;
use crate::model::{Extras, Large, LargeField, Listing, ServerId, Shard};
use crate::store::codec;

/// So a reply is 2 MiB at most.
const TEXTS_AT_ONCE: usize = 32;

impl RedisStore {
    /// Adds the last arguments of a write that sets any large field.
    pub(super) fn add_texts(call: &mut ScriptInvocation<'_>, extras: &Extras) {
        if extras.large().next().is_some() {
            for value in &extras.large {
                call.arg(value.as_ref().map_or("", Large::text));
            }
        }
    }

    /// Gives listings the texts of their large fields, and asks Redis only for those that the mirror
    /// lacks. A text may be newer than its listing, or gone: the feed then has a later change.
    pub(super) async fn fetch_texts(
        &self,
        shard: Shard,
        listings: impl Iterator<Item = &mut Listing>,
    ) -> Result<(), Failure> {
        let mut listings: Vec<_> =
            listings.filter(|listing| listing.details.extras().large().next().is_some()).collect();
        let mut wanted = Vec::new();
        for listing in &mut listings {
            let known = self.mirror.records.get(&listing.id).map(|entry| entry.listing.details);
            let id = listing.id.clone();
            codec::with_texts(listing, |field, value| {
                let held = known.as_ref().and_then(|it| it.extras().large[field as usize].as_ref());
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
            fetched.extend(fields.iter().cloned().zip(self.read_texts(shard, fields).await?));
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
        &self,
        shard: Shard,
        fields: &[(ServerId, LargeField)],
    ) -> Result<impl Iterator<Item = Option<Large>>, Failure> {
        let mut command = redis::cmd("HMGET");
        command.arg(self.layout.key(shard, "large"));
        for (id, field) in fields {
            command.arg([codec::name(id), vec![b':', b'0' + *field as u8]].concat());
        }
        let texts: Vec<Option<Vec<u8>>> =
            self.router.paced(shard, Lane::Reads, BATCH_COST, &Command::Plain(command)).await?;
        Ok(texts.into_iter().map(|text| text.as_deref().map(Large::stored)))
    }
}
