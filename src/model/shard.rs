//! The 64 shards into which records are partitioned by subnet. Each write to a listing touches only one
//! shard.

use std::ops::{Index, IndexMut};

use super::{Ip, Network};

/// One of the 64 partitions of the records, chosen by a hash of the subnet. All addresses of a subnet are in
/// the same shard, so every quota can be checked within one shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Shard(u8);

impl Shard {
    /// The number of shards. It is part of the stored format, so changing it needs a migration.
    pub(crate) const COUNT: usize = 64;
    pub(crate) const FIRST: Self = Self(0);

    pub(crate) fn of(ip: Ip) -> Self {
        Self((ip.subnet().stable_hash() >> (u64::BITS - Self::COUNT.ilog2())) as u8)
    }

    /// Returns the shard for something that has a hash instead of an address, from one byte of that hash.
    pub(crate) fn of_hash(byte: u8) -> Self {
        Self(byte % Self::COUNT as u8)
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT as u8).map(Self)
    }

    /// Returns the shard that contains all of `network`, or `None` if the network is larger than one subnet.
    pub(crate) fn containing(network: Network) -> Option<Self> {
        let first = network.first();
        first.subnet().network().get().contains(&network.get()).then(|| Self::of(first))
    }

    /// Returns the shards that may contain addresses of `network`: one if it lies within a subnet, or else
    /// all.
    pub(crate) fn overlapping(network: Network) -> impl Iterator<Item = Self> {
        let only = Self::containing(network);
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
