//! Reads what the plan has recorded of its `until` loops.

use kernweld_compiler::plan::Outcome;

use super::Program;
use crate::{LoopReport, Result};

impl Program {
    /// How each loop with an `until` last ended, in the order in which they end. It waits for the runs that are queued.
    ///
    /// A loop that uses up its iterations is no failure of the run, so this is how to tell that a solver has converged.
    pub fn loops(&self) -> Result<Vec<LoopReport>> {
        self.drain();
        let (plan, sources) = (&self.plan().inner, &self.compiled.graph().inner.sources);
        let report = |Outcome { name, span, buffer }: &Outcome| {
            let mut words = [0_u32; Outcome::WORDS as usize];
            if let Some(backing) = plan.homes[*buffer].and_then(|home| self.backings[home].as_ref()) {
                let read = backing.memory.read(name, 0, bytemuck::cast_slice_mut(&mut words));
                read.map_err(|error| error.in_graph(self.compiled.name()))?;
            }
            let [passes, met, times_unmet] =
                [Outcome::ITERATIONS, Outcome::MET, Outcome::TIMES_UNMET].map(|index| words[index as usize]);
            Ok(LoopReport { name: name.clone(), place: sources.place(*span), passes, met: met != 0, times_unmet })
        };
        plan.outcomes.iter().map(report).collect()
    }
}
