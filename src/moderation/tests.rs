//! Tests that moderation changes merge correctly and survive storage. They use seeded random input, and work
//! on the moderation state and the stored bytes without a real store.

use std::collections::{BTreeMap, BTreeSet};

use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::json;

use super::networks::PackedNetworks;
use super::state::ModerationState;
use super::*;
use crate::model::{Network, Timestamp, json};
use crate::store::{ItemEdit, ModerationItem};
use crate::testing::seeded_runner;

/// One step of a random script, which one of the two sides performs.
#[derive(Clone, Debug)]
enum Step {
    Ban(u8),
    Rule(u8),
    Blocklist(u8),
    Pause,
    /// Removes the `n`th restriction in force.
    Remove(usize),
    /// Imports a backup of the other side.
    Import,
    /// Applies the other side's stored items, in a random order that this seed determines.
    Join(u64),
    /// Simulates the loss of this side's store, and a new front end starting on the empty store.
    Lose,
}

fn steps() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => (0..4u8).prop_map(Step::Ban),
        2 => (0..4u8).prop_map(Step::Rule),
        2 => (0..4u8).prop_map(Step::Blocklist),
        1 => Just(Step::Pause),
        6 => (0..100usize).prop_map(Step::Remove),
        1 => Just(Step::Import),
        3 => any::<u64>().prop_map(Step::Join),
        1 => Just(Step::Lose),
    ]
}

/// A front end with a store of its own. Two sides diverge because neither sees the other's changes until a
/// `Join` step.
#[derive(Default)]
struct Side {
    active: ActiveModeration,
    store: BTreeMap<String, ModerationItem>,
}

impl Side {
    fn act(&mut self, action: AdminAction, at: Timestamp) -> ModerationChange {
        let by = Attribution { author: Default::default(), reason: Default::default() };
        let change = action.plan(&self.active.state(), &by, at).unwrap();
        self.active.apply(change.clone(), at);
        self.write(&change);
        change
    }

    fn write(&mut self, change: &ModerationChange) {
        for edit in items::edits(change) {
            match edit {
                ItemEdit::Add(item) => drop(self.store.entry(item.key.clone()).or_insert(item)),
                ItemEdit::Replace(item) => drop(self.store.insert(item.key.clone(), item)),
                ItemEdit::Delete(_) => unreachable!("no change deletes an item"),
            }
        }
    }

    fn stored(&self) -> ModerationChange {
        items::read(self.store.values().cloned().collect()).unwrap()
    }

    /// Applies the other side's stored items one at a time, and then writes whatever this side's store lacks.
    fn join(&mut self, other: &Self, seed: u64) {
        let mut stored: Vec<_> = other.store.values().cloned().collect();
        fastrand::Rng::with_seed(seed).shuffle(&mut stored);
        for item in stored {
            self.active.apply(items::read(vec![item]).unwrap(), Timestamp(0));
        }
        let lost = self
            .active
            .state()
            .changes_missing_from(&ModerationState::of(self.stored(), Timestamp(0)));
        self.write(&lost);
    }

    fn export(&self) -> Backup {
        Backup::of(self.active.state().to_change(), &self.active.restrictions())
    }
}

fn add(restriction: Restriction) -> AdminAction {
    AdminAction::Add(vec![restriction])
}

fn restriction(kind: &str, mut fields: serde_json::Value, at: Timestamp) -> Option<Restriction> {
    fields["id"] = json!(RandomId::generate());
    fields["author"] = json!("a");
    fields["created_at"] = json!(at);
    serde_json::from_value(json!({ kind: fields })).ok()
}

fn blocklist(name: &str, networks: PackedNetworks, updated_at: Timestamp) -> Restriction {
    let (name, author) = (name.parse().unwrap(), Default::default());
    let list =
        Blocklist { name, networks: networks.len(), author, updated_at, hosting_only: false };
    Restriction::Blocklist(BlocklistVersion::new(list, networks).into())
}

fn action(step: &Step, side: &Side, other: &Side, at: Timestamp) -> Option<AdminAction> {
    Some(match *step {
        Step::Ban(n) => {
            add(restriction("ban", json!({"target": format!("192.0.2.{n}"), "reason": ""}), at)?)
        }
        Step::Rule(n) => {
            let word = "w".repeat(1 + usize::from(n));
            add(restriction("rule", json!({"word": word, "reason": ""}), at)?)
        }
        Step::Blocklist(n) => {
            let network: Network = format!("10.{n}.0.0/16").parse().unwrap();
            add(blocklist(["a", "b"][usize::from(n % 2)], [network].into_iter().collect(), at))
        }
        Step::Pause => add(Restriction::Pause(RandomId::generate())),
        Step::Import => AdminAction::Import(other.export().try_into().unwrap()),
        Step::Remove(n) => match side.active.state().to_change().adds.iter().cycle().nth(n)? {
            Restriction::Ban(ban) => AdminAction::LiftBan(ban.id.clone()),
            Restriction::Rule(rule) => AdminAction::RemoveRule(rule.id.clone()),
            Restriction::Blocklist(blocklist_version) => {
                AdminAction::RemoveBlocklist(blocklist_version.list.name.clone())
            }
            Restriction::Pause(_) => AdminAction::Resume,
            Restriction::Unknown(_) => return None,
        },
        Step::Join(_) | Step::Lose => return None,
    })
}

#[test]
fn both_sides_of_any_fork_end_with_every_change_and_no_lift_undone() {
    let policy = crate::gate::AccessPolicy::new(Default::default(), None, None);
    // Each step gets a random timestamp, to simulate front ends whose clocks disagree.
    let scripts = (vec((any::<bool>(), steps(), 0..20u64), 0..60), any::<u64>());
    let check = |(script, seed): (Vec<(bool, Step, u64)>, u64)| {
        let (mut sides, mut acknowledged) = ([Side::default(), Side::default()], Vec::new());
        for (is_swapped, step, at) in script {
            sides.rotate_left(is_swapped.into());
            let [side, other] = &mut sides;
            match step {
                Step::Join(seed) => side.join(other, seed),
                // Changes survive the loss of a store only if a front end has read them, so the other side
                // reads them first.
                Step::Lose => other.join(&std::mem::take(side), 0),
                _ => {
                    let action = action(&step, side, other, Timestamp(at));
                    acknowledged.extend(action.map(|action| side.act(action, Timestamp(at))));
                }
            }
        }
        let [one, other] = &mut sides;
        one.join(other, seed);
        other.join(one, seed);

        let all = |part: fn(&ModerationChange) -> Vec<RandomId>| {
            acknowledged.iter().flat_map(part).collect()
        };
        let added: BTreeSet<_> = all(|it| it.adds.iter().map(|it| it.id().clone()).collect());
        let lifted: BTreeSet<_> = all(|it| it.removes.iter().map(|it| it.0.clone()).collect());
        let numbered: BTreeSet<_> = all(|it| it.audit.iter().map(|it| it.key().2).collect());
        for side in &sides {
            let (state, restrictions) = (side.active.state(), side.active.restrictions());
            prop_assert!(
                state.all_restrictions().map(Restriction::id).eq(added.difference(&lifted))
            );
            prop_assert_eq!(
                &state.audit().map(|it| it.key().2).collect::<BTreeSet<_>>(),
                &numbered
            );
            prop_assert_eq!(
                restrictions.count_bans(),
                state.all_restrictions().filter_map(Restriction::ban).count()
            );
            prop_assert_eq!(
                restrictions.is_paused(),
                state.all_restrictions().any(Restriction::is_pause)
            );
            for ban in state.all_restrictions().filter_map(Restriction::ban) {
                let covering = restrictions.bans_covering(&ban.target, &policy);
                prop_assert!(covering.contains(&ban));
            }
        }
        prop_assert_eq!(json::to_bytes(&sides[0].export()), json::to_bytes(&sides[1].export()));
        Ok(())
    };
    seeded_runner(200).run(&scripts, check).unwrap();
}

#[test]
fn whatever_is_accepted_can_be_read_back() {
    let awkward = r"[ẞßİıǅſςΐᾷﬃĳ\u{345}\u{20dd}\u{93c}\u{5b0}\u{200b}a]";
    let words =
        prop_oneof![r"\p{L}{1,70}", r"[\p{L}\p{M}]{1,8}", r"\PC{1,8}", Just("ẞ".repeat(32))];
    let words = words
        .boxed()
        .prop_union(proptest::string::string_regex(&format!("{awkward}{{1,70}}")).unwrap().boxed());
    let targets =
        (any::<std::net::IpAddr>(), 0..140u16, any::<bool>()).prop_map(|(ip, n, is_port)| {
            if is_port { std::net::SocketAddr::new(ip, n).to_string() } else { format!("{ip}/{n}") }
        });
    let games = proptest::option::weighted(0.2, "[a-z._-]{1,63}");
    let cases = (words, targets, r"\PC{0,500}", games, 1..250_000_000_000_000u64);
    let accepted = std::cell::Cell::new(0);
    let check = |(word, target, reason, game, at): (
        String,
        String,
        String,
        Option<String>,
        u64,
    )| {
        let at = Timestamp(at);
        let ban = json!({"target": target, "reason": reason, "game": game, "expires_at": Timestamp(at.0 + 1)});
        let rule = RuleWord::try_from(word).ok().map(|word| {
            let plain =
                restriction("rule", json!({"word": "w", "reason": reason, "game": game}), at);
            Restriction::Rule(
                WordRule { word, ..WordRule::clone(plain.unwrap().rule().unwrap()) }.into(),
            )
        });
        for restriction in [restriction("ban", ban, at), rule].into_iter().flatten() {
            accepted.update(|count| count + 1);
            let mut side = Side::default();
            let mut change = side.act(add(restriction.clone()), at);
            prop_assert_eq!(&side.stored(), &change);
            change.audit[0].undo = None;
            let backup: Backup = serde_json::from_slice(&json::to_bytes(&side.export())).unwrap();
            prop_assert_eq!(
                &ValidatedBackup::try_from(backup).unwrap().plan(&ModerationState::default(), at),
                &change
            );
        }
        Ok(())
    };
    seeded_runner(400).run(&cases, check).unwrap();
    assert!(accepted.get() > 400, "{accepted:?}");
}

/// Stores written by released versions must stay readable. Change these bytes only together with a migration.
#[test]
fn items_are_fixed() {
    let at = r#""2026-01-01T00:00:00.000Z""#;
    let common = format!(r#""reason":"r","author":"a","created_at":{at}"#);
    let mut stored = [
        ("000000000000000a", format!(r#"{{"ban":{{"id":"000000000000000a","target":"192.0.2.0/24",{common},"expires_at":null,"game":"g","hosting_only":true}}}}"#)),
        ("000000000000000b", format!(r#"{{"rule":{{"id":"000000000000000b","word":"bad",{common},"game":"g"}}}}"#)),
        ("000000000000000c", format!(r#"{{"blocklist":{{"id":"000000000000000c","list":{{"name":"l","networks":1,"author":"a","updated_at":{at}}}}}}}"#)),
        ("000000000000000d", r#"{"pause":"000000000000000d"}"#.into()),
        ("000000000000000e", format!(r#"{{"removed":{at}}}"#)),
        ("audit:000000000000000f:1", format!(r#"{{"tie":1,"entry":{{"id":"000000000000000f","at":{at},"author":"a","action":"ban.add","target":"t","reason":"r","game":"g"}}}}"#)),
    ]
    .map(|(key, value)| ModerationItem::new(key, value));
    stored[2].attachment = Some("\x04\x0a\x01\0\0\0\0\0\0\x10".into());
    let change = items::read(stored.to_vec()).unwrap();
    assert!(!change.adds.iter().any(|restriction| matches!(restriction, Restriction::Unknown(_))));
    let networks = change.adds[2].blocklist_version().unwrap().networks.iter();
    assert!(networks.map(|network| network.to_string()).eq(["10.1.0.0/16"]));

    let mut side = Side::default();
    side.write(&change);
    assert!(side.store.into_values().eq(stored));
}

/// Release 0.1.0 accepted a word of 33 `ẞ` and stored it as 33 `ß`. Reading that word folds it to 66 letters,
/// which is over the limit of 64.
#[test]
fn a_stored_word_that_outgrows_the_limit_is_still_enforced() {
    let rule = restriction("rule", json!({"word": "ß".repeat(33), "reason": ""}), Timestamp(0));
    assert_eq!(rule.unwrap().rule().unwrap().word.as_str(), "s".repeat(66));
}
