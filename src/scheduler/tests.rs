//! Tests which thread a job runs on, the order in which jobs run, and what requesters are charged.

use std::thread;

use cpu_time::ThreadTime;
use futures_util::future::join_all;
use parking_lot::Mutex;

use super::*;
use crate::model::{Host, Ip};
use crate::testing::CpuBudget;

fn host(number: u8) -> Host {
    format!("192.0.2.{number}").parse::<Ip>().unwrap().host()
}

fn use_processor(time: Duration) {
    let began = ThreadTime::now();
    while began.elapsed() < time {}
}

#[tokio::test]
async fn only_a_short_step_runs_on_the_async_worker() {
    let (scheduler, worker) = (Scheduler::new(1), thread::current().id());
    let thread_of = || thread::current().id();
    let short = scheduler.run(&Requester::UNVERIFIED, async move { thread_of() }).await;
    let long = scheduler.run_step(&Requester::UNVERIFIED, INLINE_SLICE, thread_of).await;
    assert_eq!((short.unwrap() == worker, long.unwrap() == worker), (true, false));
}

#[tokio::test]
async fn a_job_waits_for_one_slice_of_another_host_and_not_for_all_its_jobs() {
    for step in [INLINE_SLICE, THREAD_SLICE] {
        let (scheduler, done) = (Scheduler::new(1), Arc::new(Mutex::new(Vec::new())));
        let [greedy, player] = [1, 2].map(|number| Requester::new(host(number), None));
        // Each step blocks on this mutex, which is released only after every job has been queued.
        let barrier = Arc::new(tokio::sync::Mutex::new(()));
        let guard = barrier.lock().await;
        let jobs = join_all(std::iter::repeat_n(&greedy, 20).chain([&player]).map(|requester| {
            let (done, barrier, host) = (done.clone(), barrier.clone(), requester.host());
            scheduler.run_step(requester, step, move || {
                let _guard = barrier.blocking_lock();
                done.lock().push(host);
            })
        }));
        tokio::join!(tokio::task::unconstrained(jobs), async { drop(guard) });
        assert_eq!(done.lock().iter().position(|&it| it == player.host()), Some(1));
    }
}

#[tokio::test]
async fn work_without_end_lets_other_costly_work_finish() {
    let scheduler = Scheduler::new(1);
    let [greedy, player] = [1, 2].map(|number| Requester::new(host(number), None));
    let steps = async |count: u64| {
        for _ in 0..count {
            before_step(THREAD_SLICE).await;
        }
    };
    tokio::select! {
        biased;
        _ = scheduler.run(&greedy, steps(u64::MAX)) => panic!("it ended"),
        result = scheduler.run(&player, steps(10)) => result.unwrap(),
    }
}

#[tokio::test]
async fn a_host_is_charged_what_its_work_took_and_then_refused() {
    let budget = Arc::new(CpuBudget { most: THREAD_SLICE, taken: Mutex::default() });
    let (scheduler, requester) = (Scheduler::new(1), Requester::new(host(1), Some(budget.clone())));
    let job = |_| scheduler.run_step(&requester, INLINE_SLICE, || use_processor(3 * THREAD_SLICE));
    let results = join_all((0..3).map(job)).await;
    let codes: Vec<_> = results.into_iter().map(|it| it.err().map(|it| it.code)).collect();
    assert_eq!(codes, [None, Some(ErrorCode::RateLimited), Some(ErrorCode::RateLimited)]);
    assert!(*budget.taken.lock() >= 2 * THREAD_SLICE);
}

#[tokio::test]
async fn shared_work_says_when_it_waits_behind_its_own_host() {
    let (scheduler, delays) = (Scheduler::new(1), Mutex::new(Vec::new()));
    let requesters = [1, 1, 2].map(|number| Requester::new(host(number), None));
    let (release, released) = std::sync::mpsc::channel::<()>();
    let mut released = Some(released);
    let jobs = requesters.iter().enumerate().map(|(index, requester)| {
        let (delays, released) = (&delays, released.take());
        let work = async move {
            before_step(INLINE_SLICE).await;
            released.map(|it| it.recv());
        };
        scheduler.run_shared(requester, work, move || delays.lock().push(index))
    });
    tokio::join!(tokio::task::unconstrained(join_all(jobs)), async { drop(release) });
    assert_eq!(*delays.lock(), [1]);
}
