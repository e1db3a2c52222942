//! The order of runs and transfers that share memory.
//!
//! Each has a ticket, and each allocation knows the tickets that last used it. A ticket only ever waits for older
//! ones, so there is no deadlock.

use std::sync::Arc;
use std::task::{Poll, Waker};

use parking_lot::{Condvar, Mutex};

use crate::run::driver::Halt;
use crate::run::driver::memory::Memory;
use crate::{Error, ErrorKind, Result};

/// The progress of one run or transfer.
pub(crate) struct Ticket {
    /// The tickets of one queue are in order without waiting for each other.
    run_queue: Option<u64>,
    pub halt: Arc<Halt>,
    progress: Mutex<Progress>,
    changed: Condvar,
}

#[derive(Default)]
struct Progress {
    is_on_device: bool,
    outcome: Option<Result<()>>,
    waker: Option<Waker>,
}

/// The duty to complete a ticket. Dropping it, as a panic does, fails the ticket, so that nobody waits forever.
pub(crate) struct Promise(Arc<Ticket>);

/// The tickets that the next user of an allocation may have to wait for.
#[derive(Default)]
pub(crate) struct Users {
    writer: Option<Arc<Ticket>>,
    /// Since that writer.
    readers: Vec<Arc<Ticket>>,
}

/// Queues a ticket on some memory, each with whether it is written. Gives the tickets that have to be done first.
pub(crate) fn enlist<'a>(ticket: &Arc<Ticket>, uses: impl IntoIterator<Item = (&'a Memory, bool)>) -> Vec<Arc<Ticket>> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let is_pending =
        |other: &Arc<Ticket>| (other.run_queue.is_none() || other.run_queue != ticket.run_queue) && !other.is_done();
    let (mut earlier, mut lock) = (Vec::new(), None);
    for (memory, writes) in uses {
        lock.get_or_insert_with(|| ONE_AT_A_TIME.lock());
        let Users { writer, readers } = &mut *memory.users.lock();
        earlier.extend(writer.clone().filter(is_pending));
        readers.retain(is_pending);
        if writes {
            earlier.append(readers);
            *writer = Some(Arc::clone(ticket));
        } else {
            readers.push(Arc::clone(ticket));
        }
    }
    earlier
}

impl Ticket {
    pub fn issue(run_queue: Option<u64>) -> Promise {
        Promise(Arc::new(Ticket {
            run_queue,
            halt: Arc::default(),
            progress: Mutex::default(),
            changed: Condvar::new(),
        }))
    }

    pub fn is_done(&self) -> bool {
        self.progress.lock().outcome.is_some()
    }

    pub fn wait_until_done(&self) {
        self.changed.wait_while(&mut self.progress.lock(), |progress| progress.outcome.is_none());
    }

    pub fn wait_until_on_device(&self) {
        let is_early = |progress: &mut Progress| !progress.is_on_device && progress.outcome.is_none();
        self.changed.wait_while(&mut self.progress.lock(), is_early);
    }

    pub fn wait(&self) -> Result<()> {
        let mut progress = self.progress.lock();
        loop {
            match &progress.outcome {
                Some(outcome) => return outcome.clone(),
                None => self.changed.wait(&mut progress),
            }
        }
    }

    pub fn poll(&self, waker: &Waker) -> Poll<Result<()>> {
        let mut progress = self.progress.lock();
        progress.outcome.clone().map(Poll::Ready).unwrap_or_else(|| {
            progress.waker = Some(waker.clone());
            Poll::Pending
        })
    }

    fn settle(&self, outcome: impl FnOnce() -> Result<()>) {
        let mut progress = self.progress.lock();
        progress.outcome.get_or_insert_with(outcome);
        let waker = progress.waker.take();
        drop(progress);
        self.changed.notify_all();
        waker.into_iter().for_each(Waker::wake);
    }
}

impl Promise {
    pub fn ticket(&self) -> &Arc<Ticket> {
        &self.0
    }

    pub fn reach_device(&self) {
        self.0.progress.lock().is_on_device = true;
        self.0.changed.notify_all();
    }

    pub fn complete(self, outcome: Result<()>) {
        self.0.settle(|| outcome);
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        self.0.settle(|| Err(Error::new(ErrorKind::Bug, "the run crashed; this is a bug in kernweld")));
    }
}
