//! Why a run should end early: it was cancelled, or its time is up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use parking_lot::{Condvar, Mutex};

use crate::{Error, ErrorKind, Result};

#[derive(Clone, Default)]
pub(crate) struct Stop {
    /// CPU kernels poll this.
    pub halt: Arc<AtomicBool>,
    pub deadline: Option<Instant>,
}

impl Stop {
    pub fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Fails if the run is to stop.
    pub fn check(&self) -> Result<()> {
        if self.is_late() {
            Err(Error::new(ErrorKind::Timeout, "the run timed out"))
        } else if self.halt.load(Ordering::Relaxed) {
            Err(Error::new(ErrorKind::Cancelled, "the run was cancelled"))
        } else {
            Ok(())
        }
    }

    /// Has `halt` set at the deadline, unless the alarm is dropped first.
    pub fn set_alarm(&self) -> Result<Option<Alarm<'_>>> {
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
        Ok(Some(Alarm(self)))
    }
}

pub(crate) struct Alarm<'a>(&'a Stop);

impl Drop for Alarm<'_> {
    fn drop(&mut self) {
        ALARMS.lock().set.retain(|(_, halt)| !Arc::ptr_eq(halt, &self.0.halt));
    }
}

struct Alarms {
    set: Vec<(Instant, Arc<AtomicBool>)>,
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
        due.for_each(|(_, halt)| halt.store(true, Ordering::Relaxed));
        let planned = alarms.next_look.filter(|&look| look > now);
        alarms.next_look = alarms.set.iter().map(|(deadline, _)| *deadline).chain(planned).min();
        match alarms.next_look {
            Some(look) => _ = SOONER.wait_until(&mut alarms, look),
            None => SOONER.wait(&mut alarms),
        }
    }
}
