//! One program's queue of runs. A thread serves it while it has any.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{Job, Runner};
use crate::run::driver::memory::{Promise, Ticket};
use crate::{Error, ErrorKind, Result};

/// Past this many waiting runs, submitting blocks, so that a fast caller cannot use up memory.
const MAX_WAITING: usize = 4096;
/// How long the thread stays once it has nothing to do.
const LINGER: Duration = Duration::from_secs(1);

pub(crate) struct RunQueue {
    id: u64,
    shared: Arc<Shared>,
    /// The newest run that was submitted.
    last: Option<Arc<Ticket>>,
    /// Whether it was [detached](RunQueue::detach) instead, so that no thread is going to finish it.
    is_detached: bool,
}

struct Shared {
    /// `None` once the program is gone.
    runner: Mutex<Option<Runner>>,
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    is_served: bool,
    is_closed: bool,
}

impl RunQueue {
    pub fn new(runner: Runner) -> RunQueue {
        static QUEUES: AtomicU64 = AtomicU64::new(0);
        let shared = Shared { runner: Mutex::new(Some(runner)), queue: Mutex::default(), changed: Condvar::new() };
        RunQueue {
            id: QUEUES.fetch_add(1, Ordering::Relaxed),
            shared: Arc::new(shared),
            last: None,
            is_detached: false,
        }
    }

    /// Waits for every run that was submitted.
    pub fn drain(&self) {
        if self.is_detached {
            self.shared.runner.lock().iter_mut().for_each(Runner::finish_all);
        }
        self.last.iter().for_each(|last| last.wait_until_done());
    }

    /// Runs a job on the caller's thread.
    pub fn run(&mut self, job: impl FnOnce(Promise) -> Job) -> Result<()> {
        self.drain();
        (self.last, self.is_detached) = (None, false);
        let promise = Ticket::issue(Some(self.id));
        let ticket = Arc::clone(promise.ticket());
        if let Some(runner) = &mut *self.shared.runner.lock() {
            runner.start(job(promise));
            runner.finish_all();
        }
        ticket.wait()
    }

    /// Starts a job on the caller's thread, and leaves it to the device. A later call finds out that it has ended.
    pub fn detach(&mut self, job: impl FnOnce(Promise) -> Job) -> Result<()> {
        if !self.is_detached {
            self.drain();
        }
        let promise = Ticket::issue(Some(self.id));
        let ticket = Arc::clone(self.last.insert(Arc::clone(promise.ticket())));
        self.is_detached = true;
        if let Some(runner) = &mut *self.shared.runner.lock() {
            runner.start(job(promise));
            runner.reap();
        }
        if ticket.is_done() { ticket.wait() } else { Ok(()) }
    }

    pub fn submit(&mut self, job: impl FnOnce(Promise) -> Job) -> Result<Arc<Ticket>> {
        if self.is_detached {
            self.drain();
            self.is_detached = false;
        }
        let mut queue = self.shared.queue.lock();
        self.shared.changed.wait_while(&mut queue, |queue| queue.jobs.len() >= MAX_WAITING);
        if !queue.is_served {
            let shared = Arc::clone(&self.shared);
            std::thread::Builder::new().name("kernweld-queue".into()).spawn(move || shared.serve()).map_err(
                |error| Error::new(ErrorKind::OutOfMemory, format!("cannot start the thread for queued runs: {error}")),
            )?;
            queue.is_served = true;
        }
        let promise = Ticket::issue(Some(self.id));
        let ticket = Arc::clone(self.last.insert(Arc::clone(promise.ticket())));
        queue.jobs.push_back(job(promise));
        drop(queue);
        self.shared.changed.notify_all();
        Ok(ticket)
    }
}

impl Shared {
    fn serve(&self) {
        let (mut queue, mut is_idle) = (self.queue.lock(), true);
        loop {
            let may_get_more = |queue: &mut Queue| is_idle && queue.jobs.is_empty() && !queue.is_closed;
            self.changed.wait_while_for(&mut queue, may_get_more, LINGER);
            let next = queue.jobs.pop_front();
            if next.is_none() && is_idle {
                queue.is_served = false;
                return;
            }
            if queue.jobs.len() == MAX_WAITING / 2 {
                self.changed.notify_all();
            }
            is_idle = MutexGuard::unlocked(&mut queue, || {
                self.runner.lock().as_mut().is_none_or(|runner| {
                    match next {
                        Some(job) => runner.start(job),
                        None => runner.finish_oldest(),
                    }
                    runner.is_idle()
                })
            });
        }
    }
}

impl Drop for RunQueue {
    /// Runs that are still queued go on, and the thread then frees what is left.
    fn drop(&mut self) {
        if self.is_detached {
            self.drain();
        }
        self.shared.queue.lock().is_closed = true;
        self.shared.changed.notify_all();
        if self.last.as_ref().is_none_or(|last| last.is_done()) {
            self.shared.runner.lock().take();
        }
    }
}
