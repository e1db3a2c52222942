//! Moving a program between its general plan and those for [held lengths](crate::run::lengths).

use super::Program;
use crate::{CompiledGraph, Graph, Result};

impl Program {
    /// Before a run, takes a plan for its lengths once they have stayed for long enough.
    pub(super) fn follow_lengths(&mut self) -> Result<()> {
        let Some(plans) = self.compiled.held_plans().cloned() else { return Ok(()) };
        // Leaving a plan ends a streak, which this run is no part of.
        self.slots()?;
        if self.patience.runs_out(plans.key(&self.values)) { self.take_plan_for_lengths() } else { Ok(()) }
    }

    /// Takes the plan that runs would come to have with the params as they are, if that needs no compiler.
    pub(crate) fn take_plan_for_lengths(&mut self) -> Result<()> {
        self.slots()?;
        let plans = self.compiled.held_plans().filter(|_| self.plan().written.inner.held.is_empty());
        plans.and_then(|plans| plans.plan(&self.values)).map_or(Ok(()), |compiled| self.change_plan(compiled))
    }

    /// Goes back to the general plan, if its own holds other lengths than those in the params.
    pub(super) fn leave_plan_for_other_lengths(&mut self) -> Result<()> {
        let plan = self.plan();
        if plan.written.inner.held.iter().all(|&(id, value)| self.values[id] == value) {
            return Ok(());
        }
        let general = match self.compiled.held_plans() {
            Some(plans) => plans.general.clone(),
            // Only the copies that profiles and checks make have none.
            None => self.compiled.device().compile_graph(&plan.written.holding_nothing(), &plan.options)?,
        };
        self.patience.interrupt();
        self.change_plan(general)
    }

    fn change_plan(&mut self, compiled: CompiledGraph) -> Result<()> {
        self.switch_to(compiled.in_place_of(&self.compiled))?;
        self.monitor().describe(self.plan());
        Ok(())
    }
}

impl Graph {
    pub(crate) fn holding_nothing(&self) -> Graph {
        let mut graph = self.clone();
        if !graph.inner.held.is_empty() {
            graph.edit().held.clear();
        }
        graph
    }
}
