//! Times launches one by one, with an event between each two.

use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUfunction_attribute as Property};
use kernweld_compiler::plan::Launch;

use super::Kernels;
use super::call::{Addresses, Argument, Call};
use super::context::{Context, Owned};
use super::nvrtc::{self, Function};
use crate::Result;
use crate::backend::{Lap, Residency};
use crate::cache::Cache;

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
        let hold = nvrtc::load(HOLD, &["hold".into()], context, cache)?.remove(0);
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

impl Context {
    /// Between two events that have happened.
    pub fn elapsed(&self, before: sys::CUevent, after: sys::CUevent) -> Result<Duration> {
        let mut milliseconds = 0.0;
        // SAFETY: the pointer is to a live float, and the driver checks the events.
        self.check(unsafe { sys::cuEventElapsedTime_v2(&raw mut milliseconds, before, after) })?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}

pub(super) fn residency(Kernels { context, plan, functions, .. }: &Kernels, launch: &Launch) -> Result<Residency> {
    let (function, threads) =
        (functions[launch.kernel].handle, plan.kernels[launch.kernel].workgroup.unwrap_or([1; 3]));
    let (threads, mut found) = (threads.iter().product::<u32>(), [0; 3]);
    let [groups_per_core, registers, local_bytes] = found.each_mut();
    context.enter()?;
    // SAFETY: the function is loaded, and the pointers are to live integers.
    unsafe {
        context.check(sys::cuOccupancyMaxActiveBlocksPerMultiprocessor(
            groups_per_core,
            function,
            threads as i32,
            0,
        ))?;
        context.check(sys::cuFuncGetAttribute(registers, Property::CU_FUNC_ATTRIBUTE_NUM_REGS, function))?;
        context.check(sys::cuFuncGetAttribute(local_bytes, Property::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, function))?;
    }
    let cores =
        f64::from(context.raw.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT).map_err(super::refused)?);
    let room = f64::from(
        context.raw.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR).map_err(super::refused)?,
    );
    let groups: f64 = launch.grid.iter().filter_map(|count| count.fixed()).map(f64::from).product();
    let share = |groups_per_core: f64| groups_per_core * f64::from(threads.next_multiple_of(32)) / room;
    Ok(Residency {
        occupancy: share(f64::from(*groups_per_core).min(groups / cores)),
        most_occupancy: share(f64::from(*groups_per_core)),
        registers: *registers as u32,
        local_bytes: *local_bytes as u32,
    })
}
