//! The host's walk through a plan's steps, launch by launch.

use kernweld_compiler::Arena;
use kernweld_compiler::plan::{Count, Launch, Loop, Slot, Step, Word};

use crate::Result;

/// One execution of a launch.
#[derive(Clone, Copy)]
pub(crate) struct Visit<'a> {
    pub step: &'a Step,
    pub launch: &'a Launch,
    /// Among all the plan's launches.
    pub number: usize,
    /// No extent is 0.
    pub grid: [u32; 3],
}

pub(crate) trait Walk<'a> {
    fn launch(&mut self, visit: Visit<'a>) -> Result<()>;

    /// A word of memory, as the launches so far have left it.
    fn read(&mut self, word: Word) -> Result<u32>;

    fn begin_iteration(&mut self, repeat: &Loop) -> Result<()>;

    fn end_loop(&mut self, _: &Loop) -> Result<()> {
        Ok(())
    }

    /// `number` is that of their first launch.
    fn steps(&mut self, steps: &'a [Step], mut number: usize, params: &Arena<Slot, u64>) -> Result<()> {
        for step in steps {
            match step {
                Step::Launch(launch) => {
                    let [x, y, z] = launch.grid;
                    let grid = [self.count(x, params)?, self.count(y, params)?, self.count(z, params)?];
                    if !grid.contains(&0) {
                        self.launch(Visit { step, launch, number, grid })?;
                    }
                }
                Step::Loop(repeat) => {
                    for _ in 0..self.count(repeat.count, params)? {
                        self.begin_iteration(repeat)?;
                        self.steps(&repeat.body, number, params)?;
                        if repeat.until.map_or(Ok(0), |word| self.read(word))? != 0 {
                            break;
                        }
                    }
                    self.end_loop(repeat)?;
                }
            }
            number += step.launch_count();
        }
        Ok(())
    }

    fn count(&mut self, count: Count, params: &Arena<Slot, u64>) -> Result<u32> {
        if let Count::Stored(word) = count { self.read(word) } else { Ok(count.resolve(params, |_| 0)) }
    }
}
