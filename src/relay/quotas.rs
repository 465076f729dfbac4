//! Counts a relay's sessions for each player's IP, each player's subnet, each server, and each pair of the last two.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::message::{OpenRefusal, SessionLimits, SessionParties};
use crate::model::{Host, ListingId, Subnet, shrink};

#[derive(PartialEq, Eq, Hash)]
enum QuotaHolder {
    Ip(Host),
    Subnet(Subnet),
    Server(ListingId),
    ServerAndSubnet(ListingId, Subnet),
}

#[derive(Default)]
pub(super) struct SessionQuotas(HashMap<QuotaHolder, u32>);

impl SessionQuotas {
    pub(super) fn check(
        &self,
        parties: &SessionParties,
        limits: &SessionLimits,
    ) -> Result<(), OpenRefusal> {
        let quotas = [
            (limits.per_ip, OpenRefusal::PerIp),
            (limits.per_subnet, OpenRefusal::PerSubnet),
            (limits.per_server, OpenRefusal::PerServer),
            (limits.per_server_and_subnet, OpenRefusal::PerServerAndSubnet),
        ];
        holders(parties).iter().zip(quotas).try_for_each(|(holder, (limit, refusal))| {
            if self.0.get(holder).is_some_and(|&count| count >= limit) {
                Err(refusal)
            } else {
                Ok(())
            }
        })
    }

    pub(super) fn add(&mut self, parties: &SessionParties) {
        holders(parties).into_iter().for_each(|holder| *self.0.entry(holder).or_default() += 1);
    }

    pub(super) fn remove(&mut self, parties: &SessionParties) {
        for holder in holders(parties) {
            if let Entry::Occupied(mut count) = self.0.entry(holder) {
                *count.get_mut() -= 1;
                if *count.get() == 0 {
                    count.remove();
                }
            }
        }
        shrink(&mut self.0);
    }
}

fn holders(SessionParties { player, game, host, .. }: &SessionParties) -> [QuotaHolder; 4] {
    let server = ListingId { endpoint: *host, game: game.clone() };
    [
        QuotaHolder::Ip(player.host()),
        QuotaHolder::Subnet(player.subnet()),
        QuotaHolder::Server(server.clone()),
        QuotaHolder::ServerAndSubnet(server, player.subnet()),
    ]
}
