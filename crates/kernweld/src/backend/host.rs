//! What the `cpu` and `reference` devices share: memory on the host, and the walk through a plan's steps.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use kernweld_compiler::Arena;
use kernweld_compiler::plan::{AllocationId, Count, Launch, Plan, Slot, Step, Word};
use memmap2::MmapMut;

use super::{Executable, out_of_memory, timed_out};
use crate::Result;

/// Each allocation of a plan.
pub(crate) type Memory = Arena<AllocationId, Allocation>;

/// Runs the kernels of one plan.
pub(crate) trait Kernels: Send {
    /// Runs one launch to its end, or until `stop` is set. No extent of `grid` is 0.
    fn launch(
        &mut self,
        launch: &Launch,
        grid: [u32; 3],
        params: &[u64],
        memory: &mut Memory,
        stop: &AtomicBool,
    ) -> Result<()>;
}

/// Zeroed pages, straight from the system.
pub(crate) struct Allocation {
    pages: MmapMut,
    bytes: Range<usize>,
}

impl Allocation {
    /// It starts at a multiple of 64 bytes.
    pub fn new(len: u64) -> Option<Allocation> {
        const HUGE_PAGE: usize = 2 << 20;
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let len = usize::try_from(len).ok()?;
        // Kernels walk several buffers at one index. If they all started on a page, those cells would compete for one
        // set of each cache, and the processor would take a load from one for a load of its last store to another.
        let stagger = MADE.fetch_add(1, Ordering::Relaxed) % 32 * (4096 + 11 * 64);
        let start = if len < HUGE_PAGE { stagger % 4096 } else { stagger };
        let end = start.checked_add(len)?;
        let pages = MmapMut::map_anon(end.max(1)).ok()?;
        #[cfg(target_os = "linux")]
        if len >= HUGE_PAGE {
            _ = pages.advise(memmap2::Advice::HugePage);
        }
        Some(Allocation { pages, bytes: start..end })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.pages[self.bytes.clone()]
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.pages[self.bytes.clone()]
    }
}

pub(crate) fn load(plan: &Arc<Plan>, kernels: impl Kernels + 'static) -> Result<Box<dyn Executable>> {
    let memory = (plan.allocations.iter())
        .map(|(id, allocation)| Allocation::new(allocation.bytes).ok_or_else(|| out_of_memory(plan, id)))
        .collect::<Result<_>>()?;
    Ok(Box::new(HostExecutable { plan: Arc::clone(plan), kernels, memory, launch_params: Vec::new() }))
}

struct HostExecutable<K> {
    plan: Arc<Plan>,
    kernels: K,
    memory: Memory,
    /// Kept, so that a launch allocates nothing.
    launch_params: Vec<u64>,
}

impl<K: Kernels> Executable for HostExecutable<K> {
    fn write(&mut self, allocation: AllocationId, bytes: &[u8]) -> Result<()> {
        self.memory[allocation].bytes_mut().copy_from_slice(bytes);
        Ok(())
    }

    fn read(&self, allocation: AllocationId, bytes: &mut [u8]) -> Result<()> {
        bytes.copy_from_slice(self.memory[allocation].bytes());
        Ok(())
    }

    fn run(&mut self, params: &Arena<Slot, u64>, deadline: Option<Instant>) -> Result<Option<Duration>> {
        let (plan, stop) = (Arc::clone(&self.plan), &AtomicBool::new(false));
        let started = Instant::now();
        match deadline {
            None => self.steps(&plan.steps, params, stop)?,
            Some(deadline) => std::thread::scope(|scope| {
                let (_running, finished) = mpsc::channel::<()>();
                scope.spawn(move || {
                    _ = finished.recv_timeout(deadline.saturating_duration_since(Instant::now()));
                    stop.store(true, Ordering::Relaxed);
                });
                self.steps(&plan.steps, params, stop)
            })?,
        }
        Ok(Some(started.elapsed()))
    }
}

impl<K: Kernels> HostExecutable<K> {
    fn word(&self, word: Word) -> u32 {
        u32::from_le_bytes(self.memory[word.allocation].bytes().as_chunks().0[word.index as usize])
    }

    fn count(&self, count: Count, params: &Arena<Slot, u64>) -> u32 {
        count.resolve(params, |word| self.word(word))
    }

    fn steps(&mut self, steps: &[Step], params: &Arena<Slot, u64>, stop: &AtomicBool) -> Result<()> {
        for step in steps {
            match step {
                Step::Launch(launch) => {
                    let grid = launch.grid.map(|count| self.count(count, params));
                    if !grid.contains(&0) {
                        self.launch_params.clear();
                        self.launch_params.extend(launch.params.iter().map(|&slot| params[slot]));
                        self.kernels.launch(launch, grid, &self.launch_params, &mut self.memory, stop)?;
                    }
                }
                Step::Loop(repeat) => {
                    for _ in 0..self.count(repeat.count, params) {
                        self.steps(&repeat.body, params, stop)?;
                        if repeat.until.is_some_and(|word| self.word(word) != 0) {
                            break;
                        }
                    }
                }
            }
            if stop.load(Ordering::Relaxed) {
                return Err(timed_out());
            }
        }
        Ok(())
    }
}
