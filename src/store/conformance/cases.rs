//! The promises of the `Store` interface, one by one.

use std::time::Duration;

use futures_util::future::join_all;

use super::{Subject, TTL};
use crate::mirror::Renewal;
use crate::model::{
    Extras, Joining, KeyHash, Listing, Meta, Patch, Protocol, Quota, Quotas, Registration,
    StableId, Timestamp,
};
use crate::store::{ArchiveError, Commit, Ledger, Place, Proof, Target, Update, WriteError};
use crate::testing::listing;

const QUOTAS: Quotas = Quotas { servers_per_ip: 1, games_per_ip: 2, servers_per_subnet: 3 };

pub(super) async fn run_all(subject: &Subject) {
    macro_rules! run {
        ($($case:ident),*) => {$(
            $case(subject).await;
            subject.clear().await;
        )*};
    }
    run!(
        a_key_holds_its_address,
        a_stable_id_takes_its_address_back_and_a_key_keeps_its_check,
        a_registration_keeps_its_first_code_and_its_outside_port,
        a_rotation_can_be_repeated_and_nothing_else,
        a_patch_changes_only_what_it_names,
        quotas_count_hosts_and_subnets,
        racing_registrations_cannot_exceed_a_quota,
        a_listing_changes_only_through_its_protocol,
        only_a_renewal_or_a_ping_puts_off_expiry,
        a_commit_needs_the_stored_ledger_as_its_base,
        the_log_is_read_in_pages_and_a_commit_trims_only_what_it_sums_up
    );
}

fn key(text: &str) -> KeyHash {
    KeyHash::of(text.as_bytes())
}

fn offer(game: &str, address: &str) -> Listing {
    Listing {
        ttl_ms: TTL.as_millis() as u32,
        registration: Registration::generate(),
        ..listing(game, address)
    }
}

fn target(listing: &Listing, proof: Proof) -> Target {
    Target { id: listing.id.clone(), protocol: listing.protocol, proof }
}

impl Subject {
    async fn register(&self, game: &str, address: &str) -> Result<Listing, WriteError> {
        self.store.register(offer(game, address), Some(key("first")), QUOTAS).await
    }

    async fn update(
        &self,
        listing: &Listing,
        with: &str,
        update: Update,
    ) -> Result<Listing, WriteError> {
        self.store.update(&target(listing, Proof::Key(key(with))), update).await
    }
}

async fn a_key_holds_its_address(subject: &Subject) {
    let first = subject.register("game", "192.0.2.1:1").await.unwrap();
    assert_eq!(subject.register("game", "192.0.2.1:1").await, Ok(first.clone()));
    let rival =
        subject.store.register(offer("game", "192.0.2.1:1"), Some(key("rival")), QUOTAS).await;
    let Err(WriteError::AddressTaken { holder, expires_in }) = rival else { panic!("{rival:?}") };
    assert_eq!(holder, first);
    assert!(expires_in <= TTL && expires_in > TTL - Duration::from_secs(60));

    for proof in
        [Proof::Key(key("rival")), Proof::Address, Proof::Registration(Registration::generate())]
    {
        assert_eq!(subject.store.remove(&target(&first, proof)).await, Err(WriteError::NotYours));
    }
    let owner = target(&first, Proof::Registration(first.registration));
    assert_eq!(subject.store.remove(&owner).await, Ok(()));
    assert_eq!(subject.store.remove(&owner).await, Err(WriteError::NotRegistered));
}

async fn a_stable_id_takes_its_address_back_and_a_key_keeps_its_check(subject: &Subject) {
    let register = async |id: Option<u8>, with: &str, at: u64| {
        let plain = offer("game", "192.0.2.1:1");
        let details = plain.details.with_extras(|extras| extras.id = id.map(|n| StableId([n; 16])));
        let offer = Listing { details, registered_at: Timestamp(at), ..plain };
        subject.store.register(offer, Some(key(with)), QUOTAS).await
    };
    let first = register(Some(1), "first", 10).await.unwrap();
    let extras = Extras { reachable: Some(true), ..Extras::default() };
    let result = Update { patch: Patch { extras, ..Patch::default() }, ..Update::default() };
    let checked = subject.store.update(&Target::of(&first), result).await.unwrap();
    assert_eq!(checked.details.extras().reachable, Some(true));
    assert_eq!(register(Some(1), "first", 20).await, Ok(checked));

    let renamed = register(Some(2), "first", 30).await.unwrap();
    assert_eq!((renamed.registration, renamed.registered_at), (first.registration, Timestamp(30)));
    for id in [None, Some(1)] {
        assert!(matches!(register(id, "rival", 40).await, Err(WriteError::AddressTaken { .. })));
    }

    let restarted = register(Some(2), "second", 50).await.unwrap();
    assert_ne!(restarted.registration, first.registration);
    assert_eq!(restarted.details.extras().reachable, None);
    assert_eq!(subject.update(&first, "first", Update::default()).await, Err(WriteError::NotYours));
    assert_eq!(subject.update(&first, "second", Update::default()).await, Ok(restarted.clone()));
    subject.until_mirrored(&[restarted]).await;
}

async fn a_registration_keeps_its_first_code_and_its_outside_port(subject: &Subject) {
    let extras = |code: &str, outside_port| {
        let code = code.parse().ok();
        let joining = Joining { joinable: Some(true), code, outside_port, ..Joining::default() };
        Extras { joining: Some(joining.into()), ..Extras::default() }
    };
    let register = async |code| {
        let plain = offer("game", "192.0.2.1:1");
        let details = plain.details.with_extras(|own| *own = extras(code, None));
        subject.store.register(Listing { details, ..plain }, Some(key("key")), QUOTAS).await
    };
    let first = register("AAAAAAAA").await.unwrap();
    let patch = Patch { extras: extras("CCCCCCCC", Some(9)), ..Patch::default() };
    let located =
        subject.update(&first, "key", Update { patch, ..Update::default() }).await.unwrap();
    assert_eq!(*located.details.extras(), extras("AAAAAAAA", Some(9)));
    assert_eq!(register("DDDDDDDD").await, Ok(located.clone()));
    subject.until_mirrored(&[located]).await;
}

async fn a_rotation_can_be_repeated_and_nothing_else(subject: &Subject) {
    let listing = subject.register("game", "192.0.2.1:1").await.unwrap();
    let rotate = async |from, to: Option<&str>| {
        subject
            .update(&listing, from, Update { new_key: to.map(key), ..Update::default() })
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

async fn a_patch_changes_only_what_it_names(subject: &Subject) {
    let listing = subject.register("game", "[2001:db8::1]:1").await.unwrap();
    let value = "v".repeat(Meta::MAX_BYTES - 1);
    let full = Patch {
        name: "🦀".repeat(128).parse().ok(),
        map: "m".parse().ok(),
        mode: "o".parse().ok(),
        version: "v".parse().ok(),
        players: Some(u16::MAX),
        max_players: Some(u16::MAX),
        password: Some(true),
        meta: Meta::new(vec![("k", &value), ("", "")]).ok(),
        ..Patch::default()
    };
    subject
        .update(&listing, "first", Update { patch: full.clone(), ..Update::default() })
        .await
        .unwrap();
    let patch = Patch { map: "".parse().ok(), players: Some(0), ..Patch::default() };
    let patched = subject
        .update(&listing, "first", Update { patch: patch.clone(), ..Update::default() })
        .await
        .unwrap();
    assert_eq!(
        patched.details.to_patch(),
        Patch { map: patch.map, players: patch.players, ..full }
    );
    subject.until_mirrored(&[patched]).await;
}

async fn quotas_count_hosts_and_subnets(subject: &Subject) {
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
        subject.store.remove(&target(&first, Proof::Key(key("first")))).await.unwrap();
        assert_eq!(refusal("c", address).await, None);
    }
}

async fn racing_registrations_cannot_exceed_a_quota(subject: &Subject) {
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

async fn a_listing_changes_only_through_its_protocol(subject: &Subject) {
    let native = subject.register("game", "192.0.2.1:1").await.unwrap();
    let other = Listing { protocol: Protocol::Skullrush, ..native.clone() };
    let taken = subject.store.register(other.clone(), Some(key("first")), QUOTAS).await;
    assert!(matches!(taken, Err(WriteError::AddressTaken { .. })));
    assert_eq!(subject.update(&other, "first", Update::default()).await, Err(WriteError::NotYours));
    assert_eq!(
        subject.store.remove(&target(&other, Proof::Key(key("first")))).await,
        Err(WriteError::NotYours)
    );
    subject.until_mirrored(&[native]).await;
}

async fn only_a_renewal_or_a_ping_puts_off_expiry(subject: &Subject) {
    let mut all = Vec::new();
    for address in ["192.0.2.1:1", "192.0.3.1:1", "192.0.4.1:1"] {
        all.push(subject.register("game", address).await.unwrap());
    }
    subject.advance(TTL * 3 / 5, &all).await;
    subject
        .update(&all[0], "first", Update { ttl_ms: Some(all[0].ttl_ms), ..Update::default() })
        .await
        .unwrap();
    let renewal = subject.mirror.records.renew("game", all[1].id.endpoint, subject.now(), |_| true);
    assert_ne!(renewal, Renewal::Unknown);
    let patch = Patch { players: Some(1), ..Patch::default() };
    subject.update(&all[2], "first", Update { patch, ..Update::default() }).await.unwrap();
    subject.advance(TTL * 3 / 5, &all[..2]).await;
    assert_eq!(
        subject.update(&all[2], "first", Update::default()).await,
        Err(WriteError::NotRegistered)
    );
}

fn commit(base: &Place, format: u32, bytes: Vec<u8>, has_news: bool) -> Commit {
    let mut ledger = Ledger::default().with_version(1);
    ledger.set("section", Some(bytes.into()));
    Commit { base: base.clone(), format, ledger: ledger.into(), has_news }
}

async fn a_commit_needs_the_stored_ledger_as_its_base(subject: &Subject) {
    let store = &subject.store;
    let base = store.read_log(None).await.unwrap().place;
    assert_eq!(store.commit(commit(&base, 1, vec![1; 3 << 20], false)).await, Ok(()));
    assert_eq!(store.commit(commit(&base, 1, vec![2], false)).await, Err(ArchiveError::Conflict));
    let ledger = store.read_ledger(&Ledger::default()).await.unwrap();
    assert_eq!(ledger.get("section").unwrap(), &vec![1; 3 << 20]);
}

async fn the_log_is_read_in_pages_and_a_commit_trims_only_what_it_sums_up(subject: &Subject) {
    let store = &subject.store;
    assert_eq!(store.append("early".into()).await, Err(ArchiveError::Conflict));
    let base = store.read_log(None).await.unwrap().place;
    store.commit(commit(&base, 2, vec![3], true)).await.unwrap();
    for n in 1..=1100 {
        assert_eq!(store.append(n.to_string().into()).await, Ok(n + 1));
    }
    let mut pages = vec![store.read_log(None).await.unwrap()];
    while let Some(last) = pages.last().filter(|page| !page.is_last()) {
        pages.push(store.read_log(last.place.position.as_deref()).await.unwrap());
    }
    assert!(pages.iter().map(|page| page.follows).eq([false, true, true]));
    let expected = std::iter::once(String::new()).chain((1..=1100).map(|n| n.to_string()));
    assert!(pages.iter().flat_map(|page| page.entries.clone()).eq(expected));

    store.commit(commit(&pages[1].place, 2, vec![4], false)).await.unwrap();
    assert_eq!(store.read_log(None).await.unwrap().entries[0], "23");
    let rest = store.read_log(pages[1].place.position.as_deref()).await.unwrap();
    assert!(rest.follows && rest.entries == pages[2].entries);
}
