//! Whether an address is in any of millions of networks, in two or three reads of memory.

use crate::model::{Ip, Network};

#[derive(Default)]
pub(crate) struct Ranges {
    v4: Family,
    v6: Family,
}

/// Disjoint ranges of the first 64 bits of addresses, in order.
#[derive(Default)]
struct Family {
    ranges: Vec<(u64, u64)>,
    /// The span from the first range to the last is cut into about as many equal steps as there are
    /// ranges. This holds, for each step, the first range that does not end before it.
    index: Vec<u32>,
    start: u64,
    step_bits: u32,
}

impl Ranges {
    pub(crate) fn contains(&self, ip: Ip) -> bool {
        let family = if ip.get().is_ipv4() { &self.v4 } else { &self.v6 };
        let bits = ip.leading_bits();
        family.first_reaching(bits).is_some_and(|&(first, _)| first <= bits)
    }
}

impl FromIterator<Network> for Ranges {
    fn from_iter<I: IntoIterator<Item = Network>>(networks: I) -> Self {
        let (mut v4, mut v6) = (Vec::new(), Vec::new());
        for network in networks {
            let first = Ip::from(network.get().addr());
            let spare = u64::MAX.checked_shr(network.get().prefix_len().into()).unwrap_or(0);
            let family = if first.get().is_ipv4() { &mut v4 } else { &mut v6 };
            family.push((first.leading_bits(), first.leading_bits() | spare));
        }
        Self { v4: Family::new(v4), v6: Family::new(v6) }
    }
}

impl Family {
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

    /// The only range that could hold `bits`.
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
    use crate::moderation::networks::Networks;
    use crate::testing::seeded_runner;

    /// From few bits, so that networks often overlap, touch, and reach the ends of the space.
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
            let packed: Networks = networks.iter().copied().collect();
            let ranges: Ranges = packed.iter().collect();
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
