//! Times launches one by one, with an event between each two.

use std::sync::Arc;

use cudarc::driver::sys;

use super::call::{Addresses, Argument, Call};
use super::context::{Context, Owned};
use super::modules::{self, Function};
use crate::Result;
use crate::run::cache::Cache;
use crate::run::driver::Lap;

/// It holds the stream while the host fills it. The GPU's waits for the host would otherwise count as the kernels' time.
const HOLD: &str = r#"extern "C" __global__ void hold(long long cycles) {
    for (const long long start = clock64(); clock64() - start < cycles;) {}
}"#;
/// About twice what the host takes for a launch and its event.
const CYCLES_PER_LAUNCH: u64 = 25_000;

pub(super) struct Laps {
    hold: Function,
    events: Vec<Owned<sys::CUevent>>,
    context: Arc<Context>,
}

impl Laps {
    pub fn new(context: &Arc<Context>, cache: &Cache) -> Result<Laps> {
        let hold = modules::load(HOLD, &["hold".into()], false, context, cache)?.remove(0);
        Ok(Laps { hold, events: Vec::new(), context: Arc::clone(context) })
    }

    /// Has `launch` put each of so many in the stream, by its number. Gives the event that comes after them all.
    pub fn enqueue(
        &mut self,
        count: usize,
        stream: sys::CUstream,
        mut launch: impl FnMut(usize) -> Result<()>,
    ) -> Result<sys::CUevent> {
        while self.events.len() <= count {
            self.events.push(self.context.timer()?);
        }
        let cycles = Argument::Value(CYCLES_PER_LAUNCH * (count as u64 + 2));
        let mut hold = Call::new(&self.hold, [1; 3], [1; 3], vec![cycles]);
        hold.bind(&Addresses::default());
        // SAFETY: it touches no memory.
        self.context.check(unsafe { hold.launch(stream) })?;
        for (done, event) in self.events[..=count].iter().enumerate() {
            done.checked_sub(1).map_or(Ok(()), &mut launch)?;
            // SAFETY: the handles are alive.
            self.context.check(unsafe { sys::cuEventRecord(event.handle, stream) })?;
        }
        Ok(self.events[count].handle)
    }

    /// Of the launches that were last enqueued, once they are done.
    pub fn collect(&self, count: usize) -> Result<Vec<Lap>> {
        let lap =
            |pair: &[Owned<_>]| Ok(Lap { time: self.context.elapsed(pair[0].handle, pair[1].handle)?, busy: None });
        self.events[..=count].windows(2).map(lap).collect()
    }
}
