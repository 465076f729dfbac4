//! The unit of atomicity.

use std::ops::Index;

use crate::model::Ip;

/// A fixed share of all addresses. A subnet lies in one shard, so every quota is counted in one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shard(u8);

impl Shard {
    /// Part of the stored format.
    pub(crate) const COUNT: usize = 64;
    pub(crate) const FIRST: Self = Self(0);

    pub(crate) fn of(ip: Ip) -> Self {
        Self((ip.subnet().stable_hash() >> (u64::BITS - Self::COUNT.ilog2())) as u8)
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT as u8).map(Self)
    }

    pub(crate) fn number(self) -> u8 {
        self.0
    }
}

/// One value for each shard.
pub(super) struct PerShard<T>(Box<[T]>);

impl<T> PerShard<T> {
    pub(super) fn new(make: impl FnMut(Shard) -> T) -> Self {
        Self(Shard::all().map(make).collect())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }
}

impl<T: Default> Default for PerShard<T> {
    fn default() -> Self {
        Self::new(|_| T::default())
    }
}

impl<T> Index<Shard> for PerShard<T> {
    type Output = T;

    fn index(&self, shard: Shard) -> &T {
        &self.0[usize::from(shard.0)]
    }
}
