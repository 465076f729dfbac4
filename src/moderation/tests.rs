//! Seeded checks of what the design promises, on the books and the stored bytes alone.

use std::collections::BTreeSet;

use bytes::Bytes;
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::json;

use super::book::Book;
use super::networks::Networks;
use super::*;
use crate::model::{Network, Timestamp, json};
use crate::store::Ledger;
use crate::testing::seeded_runner;

#[derive(Clone, Debug)]
enum Step {
    Ban(u8),
    Rule(u8),
    Blocklist(u8),
    Pause,
    /// The `n`th measure in force.
    Remove(usize),
    /// An export of the other side.
    Import,
    Snapshot,
    /// Reads what the other side has stored, in the order that this seeds.
    Join(u64),
    /// The store is lost, and a front end that knows nothing starts on it.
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
        1 => Just(Step::Snapshot),
        3 => any::<u64>().prop_map(Step::Join),
        1 => Just(Step::Lose),
    ]
}

/// A front end, and the store that it has to itself while the fork lasts.
#[derive(Default)]
struct Side {
    in_force: InForce,
    ledger: Ledger,
    log: Vec<Bytes>,
}

impl Side {
    fn act(&mut self, action: Action, at: Timestamp) -> Change {
        let by = Signature { author: Default::default(), reason: Default::default() };
        let change = action.plan(&self.in_force.book(), &by, at).unwrap();
        self.in_force.apply(change.clone(), at);
        match format2::entry(&change) {
            Some(entry) => self.log.push(entry),
            None => self.snapshot(),
        }
        change
    }

    fn snapshot(&mut self) {
        (self.ledger, self.log) = (format2::snapshot(&self.in_force.book().sum()), Vec::new());
    }

    fn join(&mut self, other: &Self, seed: u64) {
        let mut changes = format2::read(&other.ledger, &other.log).unwrap();
        fastrand::Rng::with_seed(seed).shuffle(&mut changes);
        changes.into_iter().for_each(|change| self.in_force.apply(change, Timestamp(0)));
        self.snapshot();
    }

    fn export(&self) -> Backup {
        Backup::of(self.in_force.book().sum(), &self.in_force.sanctions())
    }
}

fn measure(kind: &str, mut fields: serde_json::Value, at: Timestamp) -> Option<Measure> {
    fields["id"] = json!(Id::generate());
    fields["author"] = json!("a");
    fields["created_at"] = json!(at);
    serde_json::from_value(json!({ kind: fields })).ok()
}

fn blocklist(name: &str, networks: Networks, updated_at: Timestamp) -> Measure {
    let (name, author) = (name.parse().unwrap(), Default::default());
    let list = Blocklist { name, networks: networks.len(), author, updated_at };
    Measure::Blocklist(Edition { id: Id::generate(), list, networks }.into())
}

fn action(step: &Step, side: &Side, other: &Side, at: Timestamp) -> Option<Action> {
    Some(match *step {
        Step::Ban(n) => Action::Add(measure(
            "ban",
            json!({"target": format!("192.0.2.{n}"), "reason": ""}),
            at,
        )?),
        Step::Rule(n) => {
            let word = "w".repeat(1 + usize::from(n));
            Action::Add(measure("rule", json!({"word": word, "reason": ""}), at)?)
        }
        Step::Blocklist(n) => {
            let network: Network = format!("10.{n}.0.0/16").parse().unwrap();
            Action::Add(blocklist(
                ["a", "b"][usize::from(n % 2)],
                [network].into_iter().collect(),
                at,
            ))
        }
        Step::Pause => Action::Add(Measure::Pause(Id::generate())),
        Step::Import => Action::Import(other.export().try_into().unwrap()),
        Step::Remove(n) => match side.in_force.book().sum().adds.iter().cycle().nth(n)? {
            Measure::Ban(ban) => Action::LiftBan(ban.id.clone()),
            Measure::Rule(rule) => Action::RemoveRule(rule.id.clone()),
            Measure::Blocklist(edition) => Action::RemoveBlocklist(edition.list.name.clone()),
            Measure::Pause(_) => Action::Resume,
        },
        Step::Snapshot | Step::Join(_) | Step::Lose => return None,
    })
}

#[test]
fn both_sides_of_any_fork_end_with_every_change_and_no_lift_undone() {
    // Dates run in any order, as on clocks that disagree.
    let scripts = (vec((any::<bool>(), steps(), 0..20u64), 0..60), any::<u64>());
    let check = |(script, seed): (Vec<(bool, Step, u64)>, u64)| {
        let (mut sides, mut acknowledged) = ([Side::default(), Side::default()], Vec::new());
        for (is_swapped, step, at) in script {
            sides.rotate_left(is_swapped.into());
            let [side, other] = &mut sides;
            match step {
                Step::Snapshot => side.snapshot(),
                Step::Join(seed) => side.join(other, seed),
                // Only what some front end has read can outlive its store.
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

        let all = |part: fn(&Change) -> Vec<Id>| acknowledged.iter().flat_map(part).collect();
        let added: BTreeSet<_> = all(|it| it.adds.iter().map(|it| it.id().clone()).collect());
        let lifted: BTreeSet<_> = all(|it| it.removes.iter().map(|it| it.0.clone()).collect());
        let audited: BTreeSet<_> = all(|it| it.audit.iter().map(|it| it.key().2).collect());
        for side in &sides {
            let (book, sanctions) = (side.in_force.book(), side.in_force.sanctions());
            prop_assert!(book.measures().map(Measure::id).eq(added.difference(&lifted)));
            prop_assert_eq!(&book.audit().map(|it| it.key().2).collect::<BTreeSet<_>>(), &audited);
            prop_assert_eq!(
                sanctions.count_bans(),
                book.measures().filter_map(Measure::ban).count()
            );
            prop_assert_eq!(sanctions.is_paused(), book.measures().any(Measure::is_pause));
            for network in book.measures().filter_map(Measure::ban).map(|it| it.target.network()) {
                prop_assert!(sanctions.bars(network.first()));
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
    let words = prop_oneof![r"\p{L}{1,70}", r"[\p{L}\p{M}]{1,8}", Just("ẞ".repeat(32))];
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
        let rule = Word::try_from(word).ok().map(|word| {
            let plain = measure("rule", json!({"word": "w", "reason": reason, "game": game}), at);
            Measure::Rule(Rule { word, ..Rule::clone(plain.unwrap().rule().unwrap()) }.into())
        });
        for measure in [measure("ban", ban, at), rule].into_iter().flatten() {
            accepted.update(|count| count + 1);
            let mut side = Side::default();
            let change = side.act(Action::Add(measure.clone()), at);
            prop_assert_eq!(&format2::read_entry(&side.log[0]).unwrap(), &change);
            side.snapshot();
            prop_assert_eq!(&format2::read(&side.ledger, &[]).unwrap()[0], &change);
            let backup: Backup = serde_json::from_slice(&json::to_bytes(&side.export())).unwrap();
            prop_assert_eq!(&Import::try_from(backup).unwrap().plan(&Book::default(), at), &change);
            if format1::can_hold(&measure) {
                let ledger = format1::apply(&Ledger::default(), &change, at).unwrap().unwrap();
                prop_assert_eq!(&format1::read(&ledger).unwrap(), &change);
            }
        }
        Ok(())
    };
    seeded_runner(400).run(&cases, check).unwrap();
    assert!(accepted.get() > 400, "{accepted:?}");
}

/// Released data must keep opening: change these bytes only along with a migration.
#[test]
fn format_2_is_fixed() {
    let at = r#""2026-01-01T00:00:00.000Z""#;
    let common = format!(r#""reason":"r","author":"a","created_at":{at}"#);
    let snapshot = format!(
        r#"{{"adds":[{{"ban":{{"id":"000000000000000a","target":"192.0.2.0/24",{common},"expires_at":null,"game":"g","hosting_only":true}}}},{{"rule":{{"id":"000000000000000b","word":"bad",{common},"game":"g"}}}},{{"blocklist":{{"id":"000000000000000c","list":{{"name":"l","networks":1,"author":"a","updated_at":{at}}}}}}},{{"pause":"000000000000000d"}}],"removes":[["000000000000000e",{at}]],"audit":[{{"tie":1,"entry":{{"id":"000000000000000f","at":{at},"author":"a","action":"ban.add","target":"t","reason":"r","game":"g"}}}}]}}"#
    );
    let mut ledger = Ledger::default();
    ledger.set("snapshot", Some(snapshot.into()));
    assert!(format2::read(&ledger, &[]).is_err(), "a block list has no networks");
    ledger.set("networks/000000000000000c", Some("\x04\x0a\x01\0\0\0\0\0\0\x10".into()));
    let book = Book::of(format2::read(&ledger, &[]).unwrap(), Timestamp(0));
    assert_eq!(format2::snapshot(&book.sum()).manifest().sections, ledger.manifest().sections);
}
