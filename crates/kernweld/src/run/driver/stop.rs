//! Why a run should end early: it was cancelled, or its time is up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::{Error, ErrorKind, Result};

#[derive(Clone, Default)]
pub(crate) struct Stop {
    pub halt: Arc<Halt>,
    pub deadline: Option<Instant>,
}

/// Asks a run to stop.
#[derive(Default)]
pub(crate) struct Halt {
    /// CPU kernels poll this.
    pub flag: AtomicBool,
    /// One that a GPU polls. Whoever asks sets it too, since the run's own thread may be stuck in the driver.
    mirror: Mutex<Option<Box<dyn Fn() + Send + Sync>>>,
}

impl Halt {
    pub fn set(&self) {
        self.flag.store(true, Ordering::Relaxed);
        self.mirror.lock().iter().for_each(|set| set());
    }

    pub fn is_set(&self) -> bool {
        self.flag.load(Ordering::Relaxed)
    }

    /// Has `set` called when the run is asked to stop, unless the mirror is dropped first.
    pub fn mirror(self: &Arc<Self>, set: impl Fn() + Send + Sync + 'static) -> Mirror {
        *self.mirror.lock() = Some(Box::new(set));
        if self.is_set() {
            self.set();
        }
        Mirror(Arc::clone(self))
    }
}

pub(crate) struct Mirror(Arc<Halt>);

impl Drop for Mirror {
    fn drop(&mut self) {
        self.0.mirror.lock().take();
    }
}

impl Stop {
    pub fn start_clock(&mut self, now: Instant, timeout: Option<Duration>) {
        // A century leaves room to add to a deadline.
        self.deadline = timeout.and_then(|timeout| now.checked_add(timeout.min(Duration::from_hours(100 * 365 * 24))));
    }

    pub fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Fails if the run is to stop.
    pub fn check(&self) -> Result<()> {
        if self.is_late() {
            Err(Error::new(ErrorKind::Timeout, "the run timed out"))
        } else if self.halt.is_set() {
            Err(Error::new(ErrorKind::Cancelled, "the run was cancelled"))
        } else {
            Ok(())
        }
    }

    /// Has `halt` set at the deadline, unless the alarm is dropped first.
    pub fn set_alarm(&self) -> Result<Option<Alarm>> {
        let Some(deadline) = self.deadline else { return Ok(None) };
        let mut alarms = ALARMS.lock();
        if !alarms.is_watched {
            std::thread::Builder::new().name("kernweld-timeouts".into()).spawn(watch).map_err(|error| {
                Error::new(ErrorKind::OutOfMemory, format!("cannot start the thread for timeouts: {error}"))
            })?;
            alarms.is_watched = true;
        }
        alarms.set.push((deadline, Arc::clone(&self.halt)));
        // Most runs end long before the watcher's next look, and never wake it.
        if alarms.next_look.is_none_or(|look| deadline < look) {
            alarms.next_look = Some(deadline);
            SOONER.notify_one();
        }
        Ok(Some(Alarm(Arc::clone(&self.halt))))
    }
}

pub(crate) struct Alarm(Arc<Halt>);

impl Drop for Alarm {
    fn drop(&mut self) {
        ALARMS.lock().set.retain(|(_, halt)| !Arc::ptr_eq(halt, &self.0));
    }
}

struct Alarms {
    set: Vec<(Instant, Arc<Halt>)>,
    next_look: Option<Instant>,
    is_watched: bool,
}

static ALARMS: Mutex<Alarms> = Mutex::new(Alarms { set: Vec::new(), next_look: None, is_watched: false });
static SOONER: Condvar = Condvar::new();

fn watch() {
    let mut alarms = ALARMS.lock();
    loop {
        let now = Instant::now();
        let due = alarms.set.extract_if(.., |(deadline, _)| *deadline <= now);
        due.for_each(|(_, halt)| halt.set());
        let planned = alarms.next_look.filter(|&look| look > now);
        alarms.next_look = alarms.set.iter().map(|(deadline, _)| *deadline).chain(planned).min();
        match alarms.next_look {
            Some(look) => _ = SOONER.wait_until(&mut alarms, look),
            None => SOONER.wait(&mut alarms),
        }
    }
}
