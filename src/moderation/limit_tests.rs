//! Tests the limits on how much moderation data is kept.

use std::sync::Arc;

use super::actions::check_limits;
use super::active::ActiveModeration;
use super::change::ModerationChange;
use super::state::ModerationState;
use super::*;
use crate::model::{StableId, Timestamp};

fn id(number: usize) -> RandomId {
    format!("{number:016x}").try_into().unwrap()
}

/// Asserts that the first `limit` restrictions that `make` returns are accepted, and that one more is not.
#[track_caller]
fn assert_limit(limit: usize, what: &str, make: impl Fn(usize) -> Restriction) {
    let active = ActiveModeration::default();
    let check = |change: &_| check_limits(change, &active.state(), &active.restrictions());
    let adding = |numbers: std::ops::Range<_>| ModerationChange {
        adds: numbers.map(&make).collect(),
        ..Default::default()
    };
    let full = adding(0..limit);
    assert!(check(&full).is_ok());
    active.apply(full, Timestamp(0));
    let refusal = check(&adding(limit..limit + 1)).unwrap_err();
    assert!(refusal.code == ErrorCode::QuotaExceeded && refusal.detail.contains(what), "{refusal}");
}

#[test]
fn a_tracker_holds_50_000_bans_and_10_000_rules() {
    let ban = r#"{"id": "0000000000000000", "target": "AS1", "reason": "", "author": "", "created_at": "2020-01-01T00:00:00Z"}"#;
    let ban: Ban = serde_json::from_str(ban).unwrap();
    assert_limit(50_000, "50000 bans", |number| {
        let target = BanTarget::Id(StableId((number as u128).to_le_bytes()));
        Restriction::Ban(Ban { id: id(number), target, ..ban.clone() }.into())
    });
    assert_limit(10_000, "10000 rules", |number| {
        let (word, (reason, author)) = (number.to_string().try_into().unwrap(), Default::default());
        Restriction::Rule(
            WordRule { id: id(number), word, reason, author, created_at: Timestamp(0), game: None }
                .into(),
        )
    });
}

#[test]
fn a_tracker_holds_32_block_lists_with_8_000_000_networks() {
    let list = |number: usize, networks| {
        let (name, author) = (format!("list{number}").parse().unwrap(), Default::default());
        let list =
            Blocklist { name, networks, author, updated_at: Timestamp(0), hosting_only: false };
        Restriction::Blocklist(BlocklistVersion::new(list, Default::default()).into())
    };
    assert_limit(32, "32 block lists", |number| list(number, 1));
    assert_limit(4, "8000000 networks", |number| {
        list(number, if number < 4 { 2_000_000 } else { 1 })
    });
}

#[test]
fn the_newest_100_000_audit_entries_and_removals_are_kept() {
    let entry = |number: usize| {
        let (author, action, target, reason) = Default::default();
        let entry = AuditEntry {
            id: id(number),
            at: Timestamp(number as u64),
            author,
            action,
            target,
            reason,
            game: None,
        };
        NumberedAuditEntry { tie: 0, entry: Arc::new(entry), undo: None }
    };
    let change = ModerationChange {
        adds: Vec::new(),
        removes: (0..110_001).map(|number| (id(number), Timestamp(number as u64))).collect(),
        audit: (0..100_001).map(entry).collect(),
    };
    let state = ModerationState::of(change, Timestamp(0));
    assert_eq!((state.audit().count(), state.audit().next()), (100_000, Some(&entry(1))));
    assert_eq!([state.has_removed(&id(10_000)), state.has_removed(&id(10_001))], [false, true]);
}
