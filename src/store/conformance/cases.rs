//! One test case for each guarantee of the `Store` interface.

use std::time::Duration;

use futures_util::future::join_all;

use super::{StoreUnderTest, TTL};
use crate::mirror::RenewalResult;
use crate::model::{
    KeyHash, Listing, MetaPairs, Patch, Protocol, ProtocolNumber, Quota, Quotas, RegistrationId,
    StableId, Timestamp, UnknownField,
};
use crate::store::{
    ItemEdit, ListingUpdate, ModerationItem, OwnershipProof, WriteError, WriteTarget,
};
use crate::testing::listing;

const QUOTAS: Quotas = Quotas { servers_per_ip: 1, games_per_ip: 2, servers_per_subnet: 3 };

pub(super) async fn run_all(subject: &StoreUnderTest) {
    macro_rules! run {
        ($($case:ident),*) => {$(
            $case(subject).await;
            subject.clear().await;
        )*};
    }
    run!(
        a_key_holds_its_address,
        a_stable_id_takes_its_address_back_and_a_key_keeps_its_check,
        a_registration_keeps_its_outside_port_and_until_it_asks_its_code,
        a_rotation_can_be_repeated_and_nothing_else,
        a_patch_changes_only_what_it_names,
        quotas_count_hosts_and_subnets,
        racing_registrations_cannot_exceed_a_quota,
        a_listing_changes_only_through_its_protocol,
        only_a_renewal_or_a_ping_puts_off_expiry,
        unknown_fields_outlast_writes_that_do_not_replace_them,
        a_listing_of_an_unknown_protocol_holds_its_address_and_expires,
        a_replaced_item_cannot_be_added_again,
        changed_items_are_read_from_a_position
    );
}

fn key(text: &str) -> KeyHash {
    KeyHash::of(text.as_bytes())
}

fn offer(game: &str, address: &str) -> Listing {
    Listing {
        ttl_ms: TTL.as_millis() as u32,
        registration: RegistrationId::generate(),
        ..listing(game, address)
    }
}

fn target(listing: &Listing, proof: OwnershipProof) -> WriteTarget {
    WriteTarget { id: listing.id.clone(), protocol: listing.protocol, proof }
}

impl StoreUnderTest {
    async fn register(&self, game: &str, address: &str) -> Result<Listing, WriteError> {
        self.store.register(offer(game, address), Some(key("first")), QUOTAS).await
    }

    async fn update(
        &self,
        listing: &Listing,
        with: &str,
        update: ListingUpdate,
    ) -> Result<Listing, WriteError> {
        self.store.update(&target(listing, OwnershipProof::Key(key(with))), update).await
    }
}

async fn a_key_holds_its_address(subject: &StoreUnderTest) {
    let first = subject.register("game", "192.0.2.1:1").await.unwrap();
    assert_eq!(subject.register("game", "192.0.2.1:1").await, Ok(first.clone()));
    let rival =
        subject.store.register(offer("game", "192.0.2.1:1"), Some(key("rival")), QUOTAS).await;
    let Err(WriteError::AddressTaken { holder, expires_in }) = rival else { panic!("{rival:?}") };
    assert_eq!(holder, first);
    assert!(expires_in <= TTL && expires_in > TTL - Duration::from_secs(60));

    for proof in [
        OwnershipProof::Key(key("rival")),
        OwnershipProof::Address,
        OwnershipProof::Registration(RegistrationId::generate()),
    ] {
        assert_eq!(subject.store.remove(&target(&first, proof)).await, Err(WriteError::NotYours));
    }
    let owner = target(&first, OwnershipProof::Registration(first.registration));
    assert_eq!(subject.store.remove(&owner).await, Ok(()));
    assert_eq!(subject.store.remove(&owner).await, Err(WriteError::NotRegistered));
}

async fn a_stable_id_takes_its_address_back_and_a_key_keeps_its_check(subject: &StoreUnderTest) {
    let register = async |id: Option<u8>, with: &str, at: u64| {
        let plain = offer("game", "192.0.2.1:1");
        let details =
            Patch { id: id.map(|n| StableId([n; 16])), ..Patch::default() }.into_details();
        let offer = Listing { details, registered_at: Timestamp(at), ..plain };
        subject.store.register(offer, Some(key(with)), QUOTAS).await
    };
    let first = register(Some(1), "first", 10).await.unwrap();
    let result = ListingUpdate {
        patch: Patch { reachable: Some(true), ..Patch::default() }.into(),
        ..ListingUpdate::default()
    };
    let checked = subject.store.update(&WriteTarget::of(&first), result).await.unwrap();
    assert_eq!(checked.details.reachable(), Some(true));
    assert_eq!(register(Some(1), "first", 20).await, Ok(checked));

    let renamed = register(Some(2), "first", 30).await.unwrap();
    assert_eq!((renamed.registration, renamed.registered_at), (first.registration, Timestamp(30)));
    for id in [None, Some(1)] {
        assert!(matches!(register(id, "rival", 40).await, Err(WriteError::AddressTaken { .. })));
    }

    let restarted = register(Some(2), "second", 50).await.unwrap();
    assert_ne!(restarted.registration, first.registration);
    assert_eq!(restarted.details.reachable(), None);
    assert_eq!(
        subject.update(&first, "first", ListingUpdate::default()).await,
        Err(WriteError::NotYours)
    );
    assert_eq!(
        subject.update(&first, "second", ListingUpdate::default()).await,
        Ok(restarted.clone())
    );
    subject.until_mirrored(&[restarted]).await;
}

async fn a_registration_keeps_its_outside_port_and_until_it_asks_its_code(
    subject: &StoreUnderTest,
) {
    let fields = |code: &str, outside_port| Patch {
        joinable: Some(true),
        code: code.parse().ok(),
        outside_port,
        ..Patch::default()
    };
    let register = async |code| {
        let plain = offer("game", "192.0.2.1:1");
        let details = fields(code, None).into_details();
        subject.store.register(Listing { details, ..plain }, Some(key("key")), QUOTAS).await
    };
    let first = register("AAAAAAAA").await.unwrap();
    let patch = fields("CCCCCCCC", Some(9));
    let located = subject
        .update(&first, "key", ListingUpdate { patch: patch.into(), ..ListingUpdate::default() })
        .await
        .unwrap();
    assert_eq!(located.details, fields("AAAAAAAA", Some(9)).into_details());
    assert_eq!(register("DDDDDDDD").await, Ok(located.clone()));

    let patch = Patch { replaces_code: true, ..fields("EEEEEEEE", None) };
    let replaced = subject
        .update(&first, "key", ListingUpdate { patch: patch.into(), ..ListingUpdate::default() })
        .await
        .unwrap();
    assert_eq!(replaced.details, fields("EEEEEEEE", Some(9)).into_details());
    subject.until_mirrored(&[replaced]).await;
}

async fn a_rotation_can_be_repeated_and_nothing_else(subject: &StoreUnderTest) {
    let listing = subject.register("game", "192.0.2.1:1").await.unwrap();
    let rotate = async |from, to: Option<&str>| {
        subject
            .update(
                &listing,
                from,
                ListingUpdate { new_key: to.map(key), ..ListingUpdate::default() },
            )
            .await
            .is_ok()
    };
    assert!(rotate("first", Some("second")).await);
    assert!(rotate("first", Some("second")).await);
    assert!(!rotate("first", Some("third")).await);
    assert!(!rotate("first", None).await);
    assert!(!rotate("stranger", Some("second")).await);
    assert!(rotate("second", Some("third")).await);
    assert!(!rotate("first", Some("second")).await);
}

async fn a_patch_changes_only_what_it_names(subject: &StoreUnderTest) {
    let listing = subject.register("game", "[2001:db8::1]:1").await.unwrap();
    let value = "v".repeat(MetaPairs::MAX_BYTES - 1);
    let full = Patch {
        name: "🦀".repeat(128).parse().ok(),
        map: "m".parse().ok(),
        mode: "o".parse().ok(),
        version: "v".parse().ok(),
        players: Some(u16::MAX),
        max_players: Some(u16::MAX),
        password: Some(true),
        meta: MetaPairs::new(vec![("k", &value), ("", "")]).ok(),
        ..Patch::default()
    };
    subject
        .update(
            &listing,
            "first",
            ListingUpdate { patch: full.clone().into(), ..ListingUpdate::default() },
        )
        .await
        .unwrap();
    let patch = Patch { map: "".parse().ok(), players: Some(0), ..Patch::default() };
    let patched = subject
        .update(
            &listing,
            "first",
            ListingUpdate { patch: patch.clone().into(), ..ListingUpdate::default() },
        )
        .await
        .unwrap();
    assert_eq!(
        patched.details,
        Patch { map: patch.map, players: patch.players, ..full }.into_details()
    );
    subject.until_mirrored(&[patched]).await;
}

async fn quotas_count_hosts_and_subnets(subject: &StoreUnderTest) {
    let families = [
        ["192.0.2.1:1", "192.0.2.1:2", "192.0.2.16:1", "192.0.2.255:1", "192.0.3.1:1"],
        [
            "[2001:db8::1]:1",
            "[2001:db8::2]:1",
            "[2001:db8:0:1::1]:1",
            "[2001:db8:0:ffff::1]:1",
            "[2001:db8:1::1]:1",
        ],
    ];
    for [address, same_host, neighbour, second_neighbour, elsewhere] in families {
        let refusal = async |game, address| subject.register(game, address).await.err();
        let first = subject.register("a", address).await.unwrap();
        assert_eq!(refusal("a", same_host).await, Some(WriteError::Quota(Quota::ServersPerIp)));
        assert_eq!(refusal("a.b", same_host).await, None);
        assert_eq!(refusal("c", address).await, Some(WriteError::Quota(Quota::GamesPerIp)));
        assert_eq!(refusal("a", neighbour).await, None);
        assert_eq!(
            refusal("a", second_neighbour).await,
            Some(WriteError::Quota(Quota::ServersPerSubnet))
        );
        assert_eq!(refusal("a", elsewhere).await, None);
        subject.store.remove(&target(&first, OwnershipProof::Key(key("first")))).await.unwrap();
        assert_eq!(refusal("c", address).await, None);
    }
}

async fn racing_registrations_cannot_exceed_a_quota(subject: &StoreUnderTest) {
    let racers = (1..=50).map(|port| {
        let store = subject.store.clone();
        let offer = offer("game", &format!("192.0.2.1:{port}"));
        tokio::spawn(async move { store.register(offer, None, QUOTAS).await })
    });
    let winners: Vec<_> =
        join_all(racers).await.into_iter().filter_map(|result| result.unwrap().ok()).collect();
    assert_eq!(winners.len(), 1);
    subject.until_mirrored(&winners).await;
}

async fn a_listing_changes_only_through_its_protocol(subject: &StoreUnderTest) {
    let native = subject.register("game", "192.0.2.1:1").await.unwrap();
    let other = Listing { protocol: Protocol::Skullrush.into(), ..native.clone() };
    let taken = subject.store.register(other.clone(), Some(key("first")), QUOTAS).await;
    assert!(matches!(taken, Err(WriteError::AddressTaken { .. })));
    assert_eq!(
        subject.update(&other, "first", ListingUpdate::default()).await,
        Err(WriteError::NotYours)
    );
    assert_eq!(
        subject.store.remove(&target(&other, OwnershipProof::Key(key("first")))).await,
        Err(WriteError::NotYours)
    );
    subject.until_mirrored(&[native]).await;
}

async fn only_a_renewal_or_a_ping_puts_off_expiry(subject: &StoreUnderTest) {
    let mut all = Vec::new();
    for address in ["192.0.2.1:1", "192.0.3.1:1", "192.0.4.1:1"] {
        all.push(subject.register("game", address).await.unwrap());
    }
    subject.advance(TTL * 3 / 5, &all).await;
    subject
        .update(
            &all[0],
            "first",
            ListingUpdate { ttl_ms: Some(all[0].ttl_ms), ..ListingUpdate::default() },
        )
        .await
        .unwrap();
    let renewal = subject.mirror.records.renew("game", all[1].id.endpoint, subject.now(), |_| true);
    assert_ne!(renewal, RenewalResult::Unknown);
    let patch = Patch { players: Some(1), ..Patch::default() };
    subject
        .update(&all[2], "first", ListingUpdate { patch: patch.into(), ..ListingUpdate::default() })
        .await
        .unwrap();
    subject.advance(TTL * 3 / 5, &all[..2]).await;
    assert_eq!(
        subject.update(&all[2], "first", ListingUpdate::default()).await,
        Err(WriteError::NotRegistered)
    );
}

async fn unknown_fields_outlast_writes_that_do_not_replace_them(subject: &StoreUnderTest) {
    let unknown = |tags: &[u8]| -> Vec<_> {
        tags.iter().map(|&tag| UnknownField { tag, value: [tag, 0].into() }).collect()
    };
    let plain = offer("game", "192.0.2.1:1");
    let details = plain.details.clone().with_unknown_fields(unknown(&[63, 191, 255]));
    let later = Listing { details, ..plain.clone() };
    let first = subject.store.register(later, Some(key("first")), QUOTAS).await.unwrap();

    let patch = Patch { players: Some(3), reachable: Some(true), ..Patch::default() };
    subject
        .update(&first, "first", ListingUpdate { patch: patch.into(), ..ListingUpdate::default() })
        .await
        .unwrap();
    let renewal = ListingUpdate { ttl_ms: Some(first.ttl_ms), ..ListingUpdate::default() };
    let renewed = subject.update(&first, "first", renewal).await.unwrap();
    assert_eq!(renewed.details.unknown_fields(), unknown(&[63, 191, 255]));
    subject.until_mirrored(&[renewed]).await;

    let again = subject.store.register(plain, Some(key("first")), QUOTAS).await.unwrap();
    assert_eq!(again.details.unknown_fields(), unknown(&[191, 255]));
}

async fn a_listing_of_an_unknown_protocol_holds_its_address_and_expires(subject: &StoreUnderTest) {
    let later = Listing { protocol: ProtocolNumber(200), ..offer("game", "192.0.2.1:1") };
    subject.store.register(later.clone(), Some(key("first")), QUOTAS).await.unwrap();
    let refusal = subject.register("game", "192.0.2.1:1").await;
    assert!(matches!(refusal, Err(WriteError::AddressTaken { holder, .. }) if holder == later));
    subject.until_mirrored(&[later]).await;
}

async fn a_replaced_item_cannot_be_added_again(subject: &StoreUnderTest) {
    let store = &subject.store;
    let attachment = Some(vec![1; 3 << 20].into());
    let first =
        ModerationItem { attachment: attachment.clone(), ..ModerationItem::new("key", "first") };
    assert_eq!(store.moderation().edit_items(vec![ItemEdit::Add(first.clone())]).await, Ok(1));
    assert_eq!(store.moderation().read_attachment("key").await, Ok(attachment));
    assert_eq!(store.moderation().read_attachment("other").await, Ok(None));

    let edits = vec![ItemEdit::Replace(ModerationItem::new("key", "second")), ItemEdit::Add(first)];
    assert_eq!(store.moderation().edit_items(edits).await, Ok(1));
    assert_eq!(
        store.moderation().read_items(None).await.unwrap().items,
        [ModerationItem::new("key", "second")]
    );
    // Redis keeps a replaced item's attachment for a few seconds, so that a reader can finish. There
    // `has_attachment` is already false, while the embedded store has deleted the attachment.
    assert!(
        store.moderation().has_attachment("key").await == Ok(false)
            || store.moderation().read_attachment("key").await == Ok(None)
    );
    assert_eq!(store.moderation().edit_items(vec![ItemEdit::Delete("key".into())]).await, Ok(0));
}

async fn changed_items_are_read_from_a_position(subject: &StoreUnderTest) {
    let store = &subject.store;
    let start = store.moderation().read_items(None).await.unwrap().position;
    let mut items: Vec<_> =
        (0..5000).map(|n| ModerationItem::new(n.to_string(), "value")).collect();
    for _ in 0..2 {
        assert_eq!(
            store.moderation().edit_items(items.iter().cloned().map(ItemEdit::Add).collect()).await,
            Ok(5000)
        );
    }
    let changed = store.moderation().read_items(Some(&start)).await.unwrap();
    assert!(!changed.is_complete && changed.items == items);
    let idle = store.moderation().read_items(Some(&changed.position)).await.unwrap();
    assert!(!idle.is_complete && idle.items.is_empty());

    let mut whole = store.moderation().read_items(Some("1-1")).await.unwrap();
    for list in [&mut whole.items, &mut items] {
        list.sort_by(|a, b| a.key.cmp(&b.key));
    }
    assert!(whole.is_complete && whole.items == items);
}
