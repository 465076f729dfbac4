//! The embedded store's running cooldowns. They last minutes at most, so they are not saved.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::model::MonotonicTime;

#[derive(Default)]
pub(super) struct Cooldowns {
    running: BTreeSet<u64>,
    /// The end and the number of each, the earliest first.
    ends: BTreeSet<(MonotonicTime, u64)>,
}

impl Cooldowns {
    pub(super) fn start(&mut self, number: u64, length: Duration, now: MonotonicTime) -> bool {
        for (_, ended) in self.ends.extract_if(..=(now, u64::MAX), |_| true) {
            self.running.remove(&ended);
        }
        let is_new = self.running.insert(number);
        self.ends.extend(is_new.then_some((now + length, number)));
        is_new
    }
}
