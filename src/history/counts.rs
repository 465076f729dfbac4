//! Packs the numbers of a block of servers into the bytes of one column, as a series of LEB128 integers.
//!
//! A row for each server in each sample would take tens of bytes, where this takes about two. Zeros at the end are
//! left out.

/// The number of servers in a block. Server number n is at position n % 256 of block n / 256.
pub(super) const BLOCK_SIZE: u32 = 256;

/// The players of a server that is up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PlayerCount {
    pub players: u16,
    pub bots: u16,
}

impl PlayerCount {
    pub(super) fn humans(self) -> u64 {
        self.players.saturating_sub(self.bots).into()
    }
}

pub(super) fn pack(numbers: &[u64]) -> Vec<u8> {
    let used = numbers.iter().rposition(|&number| number > 0).map_or(0, |last| last + 1);
    let mut bytes = Vec::with_capacity(used);
    for &number in &numbers[..used] {
        leb128::write::unsigned(&mut bytes, number).expect("memory takes every write");
    }
    bytes
}

/// Returns the packed numbers, followed by zeros without end.
pub(super) fn unpack(mut bytes: &[u8]) -> impl Iterator<Item = u64> {
    std::iter::repeat_with(move || leb128::read::unsigned(&mut bytes).unwrap_or(0))
}

/// Packs two numbers for each server: its players plus one, or zero if it is down, and then its bots.
pub(super) fn pack_counts(counts: &[Option<PlayerCount>]) -> Vec<u8> {
    let numbers = |count: &Option<PlayerCount>| {
        count.map_or([0; 2], |it| [u64::from(it.players) + 1, it.bots.into()])
    };
    pack(&Vec::from_iter(counts.iter().flat_map(numbers)))
}

/// Returns the count of each server of a block, or `None` for one that is down.
pub(super) fn unpack_counts(bytes: &[u8]) -> impl Iterator<Item = Option<PlayerCount>> {
    let mut numbers = unpack(bytes);
    (0..BLOCK_SIZE).map(move |_| {
        let (players, bots) = (numbers.next()?, numbers.next()?);
        Some(PlayerCount { players: players.checked_sub(1)? as u16, bots: bots as u16 })
    })
}

/// Checks that any bytes can be read as a block, and that the result survives being packed again.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz(bytes: &[u8]) {
    let counts = Vec::from_iter(unpack_counts(bytes));
    assert!(unpack_counts(&pack_counts(&counts)).eq(counts));
}
