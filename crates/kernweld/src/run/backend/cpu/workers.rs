//! Worker threads that share out a range of items.
//!
//! A graph may launch a kernel every few microseconds, which is less than it takes to wake a thread. So workers spin
//! for a while before they sleep, and the caller works too and never waits for a worker that has not started. Each
//! thread begins with the same part of the range every time, where its cache still holds the data, and then helps
//! the others.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

pub(super) const MAX_THREADS: usize = 1024;

/// In instructions: the least work that repays handing it to another thread.
const MIN_COST_PER_THREAD: u64 = 10_000;
/// In instructions: the most work between two chances to stop or to share.
const MAX_COST_PER_CHUNK: u64 = 1_000_000;
const CHUNKS_PER_THREAD: u64 = 4;
const SPIN_TIME: Duration = Duration::from_micros(200);
/// Address space only. It holds the spills of the largest kernel that the IR allows.
const STACK_BYTES: usize = 256 << 20;

/// The fields of `Shared::state`, each as its lowest bit. A job is closed once it wants no threads.
const HELPING: u64 = 1;
const WANTED: u64 = 1 << 16;
const JOB_NUMBER: u64 = 1 << 32;

/// Takes a thread's number.
type Job<'a> = &'a (dyn Fn(usize) + Sync);

type Work<'a> = dyn Fn(usize, Range<u64>) -> bool + Sync + 'a;

pub(super) struct Workers {
    shared: Arc<Shared>,
    /// The next chunk of each thread's part. Whoever holds the lock has the workers.
    cursors: Mutex<Vec<Cursor>>,
    threads: usize,
}

/// On cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
struct Cursor(AtomicU64);

#[derive(Default)]
struct Shared {
    state: AtomicU64,
    job: AtomicPtr<Job<'static>>,
    sleepers: AtomicUsize,
    bed: Mutex<()>,
    alarm: Condvar,
    retired: AtomicBool,
}

impl Workers {
    /// The caller of [`Workers::run`] is one of the threads. There are fewer if the system refuses some.
    pub fn new(threads: usize) -> Workers {
        let shared = Arc::<Shared>::default();
        let spawn = |&thread: &usize| {
            let builder = std::thread::Builder::new().name(format!("kernweld-cpu-{thread}")).stack_size(STACK_BYTES);
            let shared = Arc::clone(&shared);
            builder.spawn(move || shared.serve(thread)).is_ok()
        };
        let threads = 1 + (1..threads).take_while(spawn).count();
        Workers { shared, cursors: Mutex::new((0..threads).map(|_| Cursor::default()).collect()), threads }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Gives `work` a thread's number and a chunk of the items, until all are done or it returns false.
    ///
    /// The first chunk that is not finished is always running or about to, so a chunk may wait for earlier ones.
    pub fn run(&self, items: u64, item_cost: u64, work: &Work<'_>) {
        self.run_on(self.threads, items, item_cost, work);
    }

    /// As [`Workers::run`], on at most so many threads.
    pub fn run_on(&self, most: usize, items: u64, item_cost: u64, work: &Work<'_>) {
        let threads = (items.saturating_mul(item_cost) / MIN_COST_PER_THREAD).min(items).min(most as u64);
        let largest = (MAX_COST_PER_CHUNK / item_cost).max(1);
        let chunk = |size: u64, number: u64| number * size..(number + 1).saturating_mul(size).min(items);
        // If another program has the workers, the cores are busy anyway.
        let Some(cursors) = (threads > 1).then(|| self.cursors.try_lock().ok()).flatten() else {
            (0..items.div_ceil(largest)).all(|number| work(0, chunk(largest, number)));
            return;
        };
        let size = items.div_ceil(threads * CHUNKS_PER_THREAD).min(largest);
        let first_of = |part: usize| (u128::from(items.div_ceil(size)) * part as u128 / u128::from(threads)) as u64;
        let cursors = &cursors[..threads as usize];
        cursors.iter().enumerate().for_each(|(part, cursor)| cursor.0.store(first_of(part), Relaxed));
        self.shared.share(threads, &|thread| {
            for part in (thread..cursors.len()).chain(0..thread) {
                let (cursor, end) = (&cursors[part].0, first_of(part + 1));
                while let Ok(number) = cursor.fetch_update(Relaxed, Relaxed, |next| (next < end).then_some(next + 1)) {
                    if !work(thread, chunk(size, number)) {
                        return;
                    }
                }
            }
        });
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.shared.retired.store(true, SeqCst);
        self.shared.wake();
    }
}

impl Shared {
    /// Runs `job` on the caller, and on each of the first `threads` that arrives before the caller is done.
    fn share(&self, threads: u64, job: Job<'_>) {
        self.job.store((&raw const job).cast_mut().cast(), Relaxed);
        self.state.fetch_add(JOB_NUMBER + threads * WANTED, SeqCst);
        self.wake();
        // Unwinding would free the job under the others.
        let outcome = catch_unwind(AssertUnwindSafe(|| job(0)));
        self.state.fetch_sub(threads * WANTED, Relaxed);
        while !spin_until(|| self.state.load(Acquire).is_multiple_of(WANTED)) {}
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
    }

    fn wake(&self) {
        if self.sleepers.load(SeqCst) > 0 {
            drop(self.bed.lock());
            self.alarm.notify_all();
        }
    }

    fn serve(&self, thread: usize) {
        let mut seen = 0;
        while !self.retired.load(Relaxed) {
            let is_news = || self.state.load(SeqCst) / JOB_NUMBER != seen || self.retired.load(SeqCst);
            if !spin_until(is_news) {
                self.sleepers.fetch_add(1, SeqCst);
                drop(self.alarm.wait_while(self.bed.lock().unwrap_or_else(PoisonError::into_inner), |()| !is_news()));
                self.sleepers.fetch_sub(1, SeqCst);
            }
            let join = |state: u64| (state % JOB_NUMBER / WANTED > thread as u64).then_some(state + HELPING);
            let joined = self.state.fetch_update(Acquire, Relaxed, join);
            seen = joined.unwrap_or_else(|state| state) / JOB_NUMBER;
            if joined.is_ok() {
                // SAFETY: the job was open when this thread joined, and `share` keeps it alive until each has left.
                unsafe { (*self.job.load(Relaxed))(thread) };
                self.state.fetch_sub(HELPING, Release);
            }
        }
    }
}

/// Gives up after [`SPIN_TIME`].
fn spin_until(is_done: impl Fn() -> bool) -> bool {
    let mut started = None;
    loop {
        for _ in 0..64 {
            if is_done() {
                return true;
            }
            std::hint::spin_loop();
        }
        if started.get_or_insert_with(Instant::now).elapsed() > SPIN_TIME {
            return false;
        }
        // The thread that this one waits for may be waiting for the core.
        std::thread::yield_now();
    }
}
