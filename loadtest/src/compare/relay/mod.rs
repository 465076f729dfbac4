//! Benchmarks the relay. `sessions` opens sessions on Muster's relay, `turn` opens them on coturn, and `traffic`
//! sends the same datagrams through either, or through neither.

mod sessions;
mod traffic;
mod turn;

use std::net::UdpSocket;
use std::time::{Duration, Instant};

use anyhow::Result;
use muster_rigs::{LOCALHOST, Process, within};
use tokio::time::{interval, sleep};

pub(super) use self::sessions::SessionOpener;
use self::traffic::{Side, Traffic};
use super::bench::{Bench, per_cpu_second};
use super::result::{Measurement, Target, median};

const BUSY_SESSIONS: usize = 500;
const IDLE_SESSIONS: u32 = 10_000;

pub(super) fn socket() -> Result<UdpSocket> {
    let socket = UdpSocket::bind((LOCALHOST, 0))?;
    socket.set_read_timeout(Some(Duration::from_secs(5)))?;
    Ok(socket)
}

pub(super) async fn run(bench: &Bench) -> Result<Vec<Measurement>> {
    let mut measurements = speed(bench).await?;
    measurements.push(idle_memory(bench).await?);
    Ok(measurements)
}

async fn speed(bench: &Bench) -> Result<Vec<Measurement>> {
    let mut opener = SessionOpener::start(bench, "1h").await?;
    let (coturn, coturns_address) = turn::start(opener.front_end.launch.directory()).await?;
    let (mut through_muster, mut through_coturn, mut direct) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..BUSY_SESSIONS {
        let (player, host) = (socket()?, socket()?);
        let port = opener.open(&player, &host).await?;
        through_muster.extend([Side::new(player, port), Side::new(host, port)]);
        through_coturn.extend(turn::open(coturns_address, socket()?, socket()?)?);
        let (player, host) = (socket()?, socket()?);
        let (players_address, hosts_address) = (player.local_addr()?, host.local_addr()?);
        direct.extend([Side::new(player, hosts_address), Side::new(host, players_address)]);
    }
    let (mut through_muster, mut through_coturn, mut direct) =
        (Traffic::new(through_muster)?, Traffic::new(through_coturn)?, Traffic::new(direct)?);

    let measure = async |relay: &Process, traffic: &mut Traffic| {
        per_cpu_second([relay], async { traffic.run_for(bench.run_time) }).await.map(|[rate]| rate)
    };
    let round = async || {
        direct.run_for(bench.run_time)?;
        let rates = [
            measure(&opener.relay.process, &mut through_muster).await?,
            measure(&coturn, &mut through_coturn).await?,
        ];
        let added = |traffic: &Traffic| traffic.delay_ms(0.99) - direct.delay_ms(0.99);
        Ok([rates[0], rates[1], added(&through_muster), added(&through_coturn)])
    };
    let [ours, theirs, our_delay, their_delay] = bench.alternate("relay", round).await?;
    Ok(vec![
        Measurement::speed("Relayed datagrams / coturn", &ours, &theirs, 1.5),
        Measurement::figure(
            "Datagrams that the relay lost",
            "",
            through_muster.lost as f64,
            Target::AtMost(0.0),
        ),
        Measurement::figure(
            "Delay that the relay adds, 99th percentile",
            "ms",
            median(&our_delay),
            Target::AtMost(1.0),
        ),
        Measurement::figure(
            "Delay that coturn adds, 99th percentile",
            "ms",
            median(&their_delay),
            Target::None,
        ),
    ])
}

async fn idle_memory(bench: &Bench) -> Result<Measurement> {
    let (mut opener, player, host) =
        (SessionOpener::start(bench, "1h").await?, socket()?, socket()?);
    let before = opener.relay.process.resident_bytes();
    for _ in 0..IDLE_SESSIONS {
        opener.open(&player, &host).await?;
    }
    let each =
        (opener.relay.process.resident_bytes() - before) as f64 / f64::from(IDLE_SESSIONS) / 1000.0;
    Ok(Measurement::figure("Memory for an idle relay session", "KB", each, Target::AtMost(2.0)))
}

/// Opens sessions for ten minutes, at the rate that keeps 10,000 open, and then lets them all end.
pub(super) async fn soak(bench: &Bench) -> Result<Vec<Measurement>> {
    const LIFE: Duration = Duration::from_secs(20);
    let (mut opener, player, host) =
        (SessionOpener::start(bench, "20s").await?, socket()?, socket()?);
    let descriptors = |opener: &SessionOpener| {
        anyhow::Ok(
            std::fs::read_dir(format!("/proc/{}/fd", opener.relay.process.id()))?.count() as f64
        )
    };
    let memory = |opener: &SessionOpener| {
        [&opener.relay.process, &opener.front_end.process].map(|it| it.resident_bytes() as f64)
    };
    let (descriptors_before, ports_before) =
        (descriptors(&opener)?, opener.gauge("free_ports").await);

    let (started, mut pace, mut opened) = (Instant::now(), interval(LIFE / IDLE_SESSIONS), 0.0);
    let mut open_until = async |opener: &mut SessionOpener, minute: u64| {
        while started.elapsed().as_secs() < 60 * minute {
            pace.tick().await;
            opener.open(&player, &host).await?;
            opened += 1.0;
        }
        anyhow::Ok(memory(opener))
    };
    let (early, late) = (open_until(&mut opener, 2).await?, open_until(&mut opener, 10).await?);
    let at_once = opener.gauge("sessions").await;
    sleep(LIFE).await;
    within(LIFE, "all have ended", async || opener.gauge("sessions").await == 0.0).await;

    let (nothing, flat) = (Target::AtMost(0.0), Target::AtMost(1.05));
    Ok(vec![
        Measurement::figure("Sessions opened", "", opened, Target::None),
        Measurement::figure("Sessions open at once", "", at_once, Target::AtLeast(9500.0)),
        Measurement::figure(
            "Ports left behind",
            "",
            ports_before - opener.gauge("free_ports").await,
            nothing,
        ),
        Measurement::figure(
            "Descriptors left behind",
            "",
            descriptors(&opener)? - descriptors_before,
            nothing,
        ),
        Measurement::ratio(
            "The relay's memory, minute 10 / minute 2",
            "bytes",
            &late[..1],
            &early[..1],
            flat,
        ),
        Measurement::ratio(
            "The front end's memory, minute 10 / minute 2",
            "bytes",
            &late[1..],
            &early[1..],
            flat,
        ),
    ])
}
