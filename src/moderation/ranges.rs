//! Tests whether an address is in any of millions of networks, with only two or three memory reads.

use crate::model::{Ip, Network};

/// An immutable set of IPv4 and IPv6 networks, merged into sorted ranges for fast look-up.
#[derive(Default)]
pub(crate) struct AddressRanges {
    v4: FamilyRanges,
    v6: FamilyRanges,
}

/// The ranges of one address family. They are sorted and do not overlap. An address is represented by its
/// first 64 bits.
#[derive(Default)]
struct FamilyRanges {
    ranges: Vec<(u64, u64)>,
    /// A look-up table that narrows the search in `ranges`. The addresses from the first range to the last
    /// are divided into equal steps, about as many as there are ranges. For each step, this holds the
    /// position of the first range that ends in that step or later.
    index: Vec<u32>,
    start: u64,
    step_bits: u32,
}

impl AddressRanges {
    pub(crate) fn contains(&self, ip: Ip) -> bool {
        let family = if ip.get().is_ipv4() { &self.v4 } else { &self.v6 };
        let bits = ip.leading_bits();
        family.first_reaching(bits).is_some_and(|&(first, _)| first <= bits)
    }
}

impl FromIterator<Network> for AddressRanges {
    fn from_iter<I: IntoIterator<Item = Network>>(networks: I) -> Self {
        let (mut v4, mut v6) = (Vec::new(), Vec::new());
        for network in networks {
            let first = Ip::from(network.get().addr());
            let spare = u64::MAX.checked_shr(network.get().prefix_len().into()).unwrap_or(0);
            let family = if first.get().is_ipv4() { &mut v4 } else { &mut v6 };
            family.push((first.leading_bits(), first.leading_bits() | spare));
        }
        Self { v4: FamilyRanges::new(v4), v6: FamilyRanges::new(v6) }
    }
}

impl FamilyRanges {
    fn new(mut ranges: Vec<(u64, u64)>) -> Self {
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1.saturating_add(1);
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
        ranges.shrink_to_fit();
        let (Some(&(start, _)), Some(&(_, end))) = (ranges.first(), ranges.last()) else {
            return Self::default();
        };
        let step_bits = ((end - start) / ranges.len() as u64).max(1).ilog2();
        let step_of = |bits: u64| ((bits - start) >> step_bits) as usize;
        let mut index = Vec::with_capacity(step_of(end) + 2);
        for (position, &(_, last)) in (0..).zip(&ranges) {
            index.resize(step_of(last) + 1, position);
        }
        index.push(ranges.len() as u32);
        Self { ranges, index, start, step_bits }
    }

    /// Returns the only range that could contain the address `bits`: the first that ends at or after it. The
    /// caller must still check where the range starts.
    fn first_reaching(&self, bits: u64) -> Option<&(u64, u64)> {
        let step = usize::try_from(bits.checked_sub(self.start)? >> self.step_bits).ok()?;
        let [from, to] = self.index.get(step..)?.first_chunk()?.map(|position| position as usize);
        self.ranges.get(from + self.ranges[from..to].partition_point(|&(_, last)| last < bits))
    }
}

#[cfg(test)]
mod tests {
    use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

    use ipnet::IpNet;
    use proptest::prelude::*;

    use super::*;
    use crate::moderation::networks::PackedNetworks;
    use crate::testing::seeded_runner;

    /// Generates addresses in which only a few bits vary, so that the test's networks often overlap, are
    /// adjacent, or reach an end of the address space.
    fn address() -> impl Strategy<Value = IpAddr> {
        (any::<bool>(), any::<u64>(), prop_oneof![Just(0), Just(u64::MAX)]).prop_map(
            |(is_ipv4, bits, base)| {
                let bits = base ^ bits & 0x8001_8003_0000_0003;
                if is_ipv4 {
                    Ipv4Addr::from((bits >> 32) as u32).into()
                } else {
                    Ipv6Addr::from(u128::from(bits) << 64 | 1).into()
                }
            },
        )
    }

    #[test]
    fn agrees_with_asking_every_network() {
        let network = (address(), 0..=64u8).prop_map(|(ip, prefix)| {
            Network::from(IpNet::new(ip, if ip.is_ipv4() { prefix / 2 } else { prefix }).unwrap())
        });
        let cases =
            (proptest::collection::vec(network, 0..8), proptest::collection::vec(address(), 200));
        let check = |(networks, addresses): (Vec<Network>, Vec<IpAddr>)| {
            let packed: PackedNetworks = networks.iter().copied().collect();
            let ranges: AddressRanges = packed.iter().collect();
            for ip in addresses.into_iter().map(Ip::from) {
                let narrowest =
                    networks.iter().copied().filter(|network| network.contains(ip)).max();
                prop_assert_eq!(
                    (ranges.contains(ip), packed.find(ip)),
                    (narrowest.is_some(), narrowest)
                );
            }
            Ok(())
        };
        seeded_runner(64).run(&cases, check).unwrap();
    }
}
