//! The embedded store's running cooldowns. They last seconds, so they are not saved.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use crate::model::MonotonicTime;

#[derive(Default)]
pub(super) struct Cooldowns {
    running: BTreeSet<u64>,
    /// When each one ends, in the order in which they began. All have the same length, so that is also the order
    /// in which they end.
    ends: VecDeque<(MonotonicTime, u64)>,
}

impl Cooldowns {
    pub(super) fn start(&mut self, number: u64, length: Duration, now: MonotonicTime) -> bool {
        while let Some((_, ended)) = self.ends.pop_front_if(|&mut (end, _)| end <= now) {
            self.running.remove(&ended);
        }
        let is_new = self.running.insert(number);
        self.ends.extend(is_new.then_some((now + length, number)));
        is_new
    }
}
