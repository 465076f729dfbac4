//! The 64 shares into which addresses are divided. A store decides each write within one of them.

use std::ops::{Index, IndexMut};

use super::{Ip, Network};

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

    /// The one shard that has all of `network`, unless that is wider than a subnet.
    pub(crate) fn holding(network: Network) -> Option<Self> {
        let first = network.first();
        first.subnet().network().get().contains(&network.get()).then(|| Self::of(first))
    }

    /// Those that may have a part of `network`.
    pub(crate) fn all_of(network: Network) -> impl Iterator<Item = Self> {
        let only = Self::holding(network);
        Self::all().filter(move |&shard| only.is_none_or(|only| only == shard))
    }

    pub(crate) fn index(self) -> usize {
        self.0.into()
    }

    pub(crate) fn number(self) -> u8 {
        self.0
    }
}

/// One value for each shard.
#[derive(Clone)]
pub(crate) struct PerShard<T>(Box<[T]>);

impl<T> PerShard<T> {
    pub(crate) fn new(make: impl FnMut(Shard) -> T) -> Self {
        Self(Shard::all().map(make).collect())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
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
        &self.0[shard.index()]
    }
}

impl<T> IndexMut<Shard> for PerShard<T> {
    fn index_mut(&mut self, shard: Shard) -> &mut T {
        &mut self.0[shard.index()]
    }
}
