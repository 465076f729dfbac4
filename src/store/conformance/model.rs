//! Applies random writes to a store and to a simple reference model, and checks that the results agree.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::{collection, option};
use tokio::runtime::Runtime;

use super::{StoreUnderTest, TTL};
use crate::mirror::RenewalResult;
use crate::model::{
    KeyHash, LargeFieldValue, LargeFieldValues, Listing, ListingId, Patch, Protocol, Quota, Quotas,
    RegistrationId, Tags,
};
use crate::store::{ListingUpdate, OwnershipProof, WriteError, WriteTarget};
use crate::testing::{listing, seeded_runner, server};

const QUOTAS: Quotas = Quotas { servers_per_ip: 1, games_per_ip: 2, servers_per_subnet: 3 };
/// The simulated time that one `Action::Wait` takes. No multiple of it is close to the TTL, so the real time
/// that the test takes never decides whether a listing expires.
const STEP: Duration = Duration::from_secs(400);

#[derive(Clone, Debug)]
enum Action {
    Register(Patch),
    Update { patch: Patch, new_key: Option<u8>, renews: bool },
    Remove,
    Ping,
    Wait,
}

#[derive(Clone, Debug)]
struct Step {
    id: ListingId,
    /// The caller's key. If it is `None`, the write uses the Red Faction protocol, which has no keys.
    key: Option<u8>,
    action: Action,
}

fn step() -> impl Strategy<Value = Step> {
    let addresses = vec![
        "192.0.2.1:1",
        "192.0.2.1:1",
        "192.0.2.1:2",
        "192.0.2.2:1",
        "[2001:db8::1]:1",
        "[2001:db8::2]:1",
    ];
    let id = (select(vec!["a", "a", "a", "ab", "b"]), select(addresses))
        .prop_map(|(game, address)| server(game, address));
    let key = || prop_oneof![3 => Just(0), 1 => 1..3u8];
    let large = || {
        option::of(
            select(vec!["", "x\n", "y\n"]).prop_map(|it| LargeFieldValue::stored(it.as_bytes())),
        )
    };
    let patch = || {
        let tags = option::of(select(vec![vec![], vec!["a", "b"]]));
        let name = option::of(select(vec!["", "x", "é"]));
        let counts = [option::of(0..3u16), option::of(0..2u16)];
        (name, counts, tags, [large(), large(), large()]).prop_map(
            |(name, [players, bots], tags, large)| Patch {
                name: name.and_then(|name| name.parse().ok()),
                players,
                bots,
                tags: tags.and_then(|tags| Tags::new(&tags).ok()),
                large: LargeFieldValues(large),
                ..Patch::default()
            },
        )
    };
    let update = (patch(), option::of(0..3u8), any::<bool>());
    let action = prop_oneof![
        10 => patch().prop_map(Action::Register),
        10 => update.prop_map(|(patch, new_key, renews)| Action::Update { patch, new_key, renews }),
        3 => Just(Action::Remove),
        3 => Just(Action::Ping),
        2 => Just(Action::Wait),
    ];
    (id, option::weighted(0.85, key()), action).prop_map(|(id, key, action)| Step {
        id,
        key,
        action,
    })
}

struct Record {
    listing: Listing,
    key: Option<u8>,
    previous_key: Option<u8>,
    silent_for: Duration,
}

/// The reference store, which is written to be obviously correct.
#[derive(Default)]
struct Model(BTreeMap<ListingId, Record>);

impl Model {
    fn register(&mut self, mut listing: Listing, key: Option<u8>) -> Result<Listing, WriteError> {
        if let Some(record) = self.0.get_mut(&listing.id) {
            if record.key != key {
                return Err(WriteError::AddressTaken {
                    holder: record.listing.clone(),
                    expires_in: Duration::ZERO,
                });
            }
            listing.registration = record.listing.registration;
            (record.listing, record.silent_for) = (listing.clone(), Duration::ZERO);
            return Ok(listing);
        }
        let ip = listing.id.endpoint.ip;
        let after = || self.0.keys().chain([&listing.id]);
        let games = || after().filter(|id| id.endpoint.ip.host() == ip.host()).map(|id| &id.game);
        if games().filter(|&game| *game == listing.id.game).count() > QUOTAS.servers_per_ip as usize
        {
            Err(WriteError::Quota(Quota::ServersPerIp))
        } else if games().collect::<BTreeSet<_>>().len() > QUOTAS.games_per_ip as usize {
            Err(WriteError::Quota(Quota::GamesPerIp))
        } else if after().filter(|id| id.endpoint.ip.subnet() == ip.subnet()).count()
            > QUOTAS.servers_per_subnet as usize
        {
            Err(WriteError::Quota(Quota::ServersPerSubnet))
        } else {
            let record = Record {
                listing: listing.clone(),
                key,
                previous_key: key,
                silent_for: Duration::ZERO,
            };
            self.0.insert(listing.id.clone(), record);
            Ok(listing)
        }
    }

    fn owned(
        &mut self,
        id: &ListingId,
        key: Option<u8>,
        new_key: Option<u8>,
    ) -> Result<&mut Record, WriteError> {
        let record = self.0.get_mut(id).ok_or(WriteError::NotRegistered)?;
        let repeats_rotation = (key, new_key) == (record.previous_key, record.key);
        (key == record.key || repeats_rotation).then_some(record).ok_or(WriteError::NotYours)
    }

    fn listings(&self) -> Vec<Listing> {
        self.0.values().map(|record| record.listing.clone()).collect()
    }
}

async fn take(step: Step, model: &mut Model, subject: &StoreUnderTest) {
    let (Step { id, key, action }, store, ttl_ms) = (step, &subject.store, TTL.as_millis() as u32);
    let hash = |key: Option<u8>| key.map(|key| KeyHash::of(&[key]));
    let protocol = if key.is_some() { Protocol::Native } else { Protocol::RedFaction }.into();
    let target = WriteTarget {
        id: id.clone(),
        protocol,
        proof: hash(key).map_or(OwnershipProof::Address, OwnershipProof::Key),
    };
    match action {
        Action::Register(patch) => {
            let registration = RegistrationId::generate();
            let details = patch.into_details();
            let offer = Listing {
                id,
                protocol,
                registration,
                ttl_ms,
                details,
                ..listing("any", "0.0.0.0:1")
            };
            let mut result = store.register(offer.clone(), hash(key), QUOTAS).await;
            if let Err(WriteError::AddressTaken { expires_in, .. }) = &mut result {
                *expires_in = Duration::ZERO;
            }
            assert_eq!(result, model.register(offer, key));
        }
        Action::Update { patch, new_key, renews } => {
            let update = ListingUpdate {
                patch: patch.clone().into(),
                new_key: hash(new_key),
                ttl_ms: renews.then_some(ttl_ms),
            };
            let expected = model.owned(&id, key, new_key).map(|record| {
                if record.key.is_some() && new_key.is_some() && new_key != record.key {
                    (record.previous_key, record.key) = (record.key, new_key);
                }
                if renews {
                    record.silent_for = Duration::ZERO;
                }
                record.listing.details = record.listing.details.patched(patch);
                record.listing.clone()
            });
            assert_eq!(store.update(&target, update).await, expected);
        }
        Action::Remove => {
            let expected =
                model.owned(&id, key, None).map(drop).inspect(|()| drop(model.0.remove(&id)));
            assert_eq!(store.remove(&target).await, expected);
        }
        Action::Ping => {
            let expected =
                model.0.get_mut(&id).map(|record| record.silent_for = Duration::ZERO).is_some();
            assert_eq!(
                subject
                    .mirror
                    .records
                    .renew(id.game.as_str(), id.endpoint, subject.now(), |_| true)
                    != RenewalResult::Unknown,
                expected
            );
        }
        Action::Wait => {
            model.0.values_mut().for_each(|record| record.silent_for += STEP);
            model.0.retain(|_, record| record.silent_for < TTL);
            subject.advance(STEP, &model.listings()).await;
        }
    }
    subject.until_mirrored(&model.listings()).await;
}

pub(super) fn check(runtime: &Runtime, subject: &StoreUnderTest) {
    let test = |steps: Vec<Step>| {
        runtime.block_on(async {
            subject.clear().await;
            let mut model = Model::default();
            for step in steps {
                take(step, &mut model, subject).await;
            }
        });
        Ok(())
    };
    seeded_runner(8).run(&collection::vec(step(), 40..120), test).unwrap();
}
