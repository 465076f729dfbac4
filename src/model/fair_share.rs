//! The rule that divides a limited resource, such as memory or a queue, fairly among games or hosts.

/// The size of a shared resource (`limit`), and the total that all its users hold (`used`).
#[derive(Clone, Copy)]
pub(crate) struct SharedBudget {
    pub limit: usize,
    pub used: usize,
}

impl SharedBudget {
    /// Whether a user that already has `held` units may take `more` units.
    ///
    /// The space left free afterwards must be at least `held`, or a quarter of the limit if that is less. So
    /// a single user can take three quarters of the budget, and the next can take half of the rest. Users
    /// that hold little are the last to be refused.
    pub(crate) fn has_room(self, held: usize, more: usize) -> bool {
        let free = self.limit.checked_sub(self.used + more);
        free.is_some_and(|free| free >= held.min(self.limit / 4))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_greedy_user_leaves_room_for_the_next() {
        let mut budget = SharedBudget { limit: 1024, used: 0 };
        let take_all = |()| {
            let mut held = 0;
            while budget.has_room(held, 1) {
                (held, budget.used) = (held + 1, budget.used + 1);
            }
            held
        };
        assert_eq!([(); 4].map(take_all), [768, 128, 64, 32]);
        assert_eq!([32, 33].map(|more| budget.has_room(0, more)), [true, false]);
    }
}
