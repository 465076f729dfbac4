//! Whether an address is in any of millions of networks, in two or three reads of memory.

use crate::model::{Ip, Network};

const INDEX_BITS: u32 = 16;

#[derive(Default)]
pub(crate) struct Ranges {
    v4: Family,
    v6: Family,
}

/// Disjoint ranges of the first 64 bits of addresses, in order.
#[derive(Default)]
struct Family {
    ranges: Vec<(u64, u64)>,
    /// For each value of the first 16 bits, the first range that does not end before it.
    index: Vec<u32>,
}

impl Ranges {
    pub(crate) fn contains(&self, ip: Ip) -> bool {
        let Family { ranges, index } = if ip.get().is_ipv4() { &self.v4 } else { &self.v6 };
        let bits = ip.leading_bits();
        let Some(&[from, to]) =
            index.get((bits >> (u64::BITS - INDEX_BITS)) as usize..).and_then(<[u32]>::first_chunk)
        else {
            return false;
        };
        let candidate = from as usize
            + ranges[from as usize..to as usize].partition_point(|&(_, last)| last < bits);
        ranges.get(candidate).is_some_and(|&(first, _)| first <= bits)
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
        if ranges.is_empty() {
            return Self::default();
        }
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1.saturating_add(1);
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
        ranges.shrink_to_fit();
        let first_reaching = |top| {
            ranges.partition_point(|&(_, last)| last >> (u64::BITS - INDEX_BITS) < top) as u32
        };
        Self { index: (0..=1 << INDEX_BITS).map(first_reaching).collect(), ranges }
    }
}

#[cfg(test)]
mod tests {
    use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

    use ipnet::IpNet;
    use proptest::prelude::*;

    use super::*;
    use crate::model::Networks;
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
