//! The checks of what only a front end can see: Redis, the database, the relays and the order of a certificate.

use anyhow::Result;

use super::finding::Finding::{self, Failure, Good, Skipped, Warning};
use super::finding::Report;
use crate::admin::Diagnosis;
use crate::relay::RelayStatus;
use crate::tracker::RedisStatus;

pub(super) fn check(diagnosis: Result<Diagnosis>, report: &mut Report) -> std::io::Result<()> {
    let Diagnosis { store_up, redis, uses_database, database_problem, relays, certificate_problem } =
        match diagnosis {
            Ok(diagnosis) => diagnosis,
            Err(error) => {
                let advice = "run this on a front end too, with its --config, or give \
                              --admin-url and MUSTER_ADMIN_TOKEN";
                let sentence = format!(
                    "Redis, the database and the relays are not checked ({error:#}); {advice}"
                );
                return report.add("Admin API", Skipped(sentence)).map(drop);
            }
        };
    if let Some(problem) = certificate_problem {
        report.add("Ordering", Failure(problem))?;
    }
    if !store_up {
        report.add("Redis", Failure("the front end cannot reach it; check that it runs, and check store.redis and the firewall".into()))?;
    } else if redis.is_empty() {
        report.add("Redis", Skipped("the tracker uses its embedded store".into()))?;
    }
    for finding in redis.iter().flat_map(of_redis) {
        report.add("Redis", finding)?;
    }
    let of_database = match database_problem {
        Some(problem) => {
            Failure(format!("{problem}; check that it runs and has room, and check database.url"))
        }
        None if uses_database => Good("it takes writes".into()),
        None => Skipped("no setting needs it".into()),
    };
    report.add("Database", of_database)?;
    if relays.is_empty() {
        report.add("Relay", Skipped("there is none".into()))?;
    }
    relays.iter().try_for_each(|relay| report.add("Relay", of_relay(relay)).map(drop))
}

fn of_redis(RedisStatus { address, maxmemory_policy, appendonly }: &RedisStatus) -> [Finding; 2] {
    let unknown = |setting| {
        Warning(format!("{address} does not allow INFO; check yourself that it has {setting}"))
    };
    let of_eviction = match maxmemory_policy.as_deref() {
        Some("noeviction") => Good(format!("{address} evicts nothing")),
        Some(policy) => Failure(format!(
            "{address} may evict servers and bans ({policy}); set maxmemory-policy noeviction"
        )),
        None => unknown("maxmemory-policy noeviction"),
    };
    let of_persistence = match appendonly {
        Some(true) => Good(format!("{address} saves each change")),
        Some(false) => Failure(format!(
            "{address} loses bans if it stops together with the front ends; set appendonly yes"
        )),
        None => unknown("appendonly yes"),
    };
    [of_eviction, of_persistence]
}

fn of_relay(RelayStatus { name, problem, free_ports, public_ips }: &RelayStatus) -> Finding {
    match (problem, public_ips.iter().find(|ip| !ip.is_public())) {
        (Some(problem), _) => Failure(format!(
            "{name} cannot be used ({problem}); check that it runs, that its TCP port is open to the \
             front ends, and its secret"
        )),
        _ if *free_ports == 0 => {
            Failure(format!("{name} is full; give it more ports, or add a relay"))
        }
        (_, Some(ip)) => {
            Warning(format!("{name} sends players to {ip}, which is not public; set its public_ip"))
        }
        _ => Good(format!("{name} has {free_ports} free ports")),
    }
}
