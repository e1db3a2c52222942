//! What the `cpu` and `reference` devices share: memory on the host, and the walk through a plan's steps.

mod bytes;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kernweld_compiler::Arena;
use kernweld_compiler::plan::{Count, Launch, LoopId, Plan, Step, Word};

pub(crate) use bytes::Bytes;

use super::{Executable, Memories, Order, Receipt};
use crate::Result;

/// Runs the kernels of one plan.
pub(crate) trait Kernels: Send {
    /// Runs one launch to its end, or until `halt` is set. No extent of `grid` is 0. Nothing else writes the memory
    /// meanwhile, nor reads what the launch writes.
    fn launch(
        &mut self,
        launch: &Launch,
        grid: [u32; 3],
        params: &[u64],
        memories: &Memories,
        halt: &AtomicBool,
    ) -> Result<()>;
}

pub(crate) fn executable(plan: &Arc<Plan>, kernels: impl Kernels + 'static) -> Box<dyn Executable> {
    Box::new(Walker { plan: Arc::clone(plan), kernels, launch_params: Vec::new() })
}

struct Walker<K> {
    plan: Arc<Plan>,
    kernels: K,
    /// Kept, so that a launch allocates nothing.
    launch_params: Vec<u64>,
}

impl<K: Kernels> Executable for Walker<K> {
    fn finish(&mut self, order: &Order<'_>) -> Result<Receipt> {
        let (plan, _alarm) = (Arc::clone(&self.plan), order.stop.set_alarm()?);
        let mut passes = plan.loops.table(0);
        self.steps(&plan.steps, order, &mut passes)?;
        Ok(Receipt { passes, command_buffers: 1, ..Receipt::default() })
    }
}

fn read(word: Word, memories: &Memories) -> u32 {
    // SAFETY: no launch of this run is running, and nothing else writes its memory.
    let bytes = unsafe { memories[word.allocation].block().of_driver::<Bytes>().all().as_ref() };
    u32::from_le_bytes(bytes.as_chunks().0[word.index as usize])
}

impl<K: Kernels> Walker<K> {
    fn steps(&mut self, steps: &[Step], order: &Order<'_>, passes: &mut Arena<LoopId, u64>) -> Result<()> {
        let Order { params, memories, stop } = *order;
        let resolve = |count: Count| count.resolve(params, |word| read(word, memories));
        let go_on = || if stop.halt.load(Ordering::Relaxed) { stop.check() } else { Ok(()) };
        for step in steps {
            match step {
                Step::Launch(launch) => {
                    let grid = launch.grid.map(resolve);
                    if !grid.contains(&0) {
                        self.launch_params.clear();
                        self.launch_params.extend(launch.params.iter().map(|&slot| params[slot]));
                        (self.kernels.launch(launch, grid, &self.launch_params, memories, &stop.halt))
                            .and_then(|()| go_on())
                            .map_err(|error| error.at_node(|| launch.name()))?;
                    }
                }
                Step::Loop(repeat) => {
                    for _ in 0..resolve(repeat.count) {
                        go_on().map_err(|error| error.at_node(|| self.plan.loops[repeat.id].clone()))?;
                        self.steps(&repeat.body, order, passes)?;
                        passes[repeat.id] += 1;
                        if repeat.until.is_some_and(|word| read(word, memories) != 0) {
                            break;
                        }
                    }
                }
            }
        }
        Ok(())
    }
}
