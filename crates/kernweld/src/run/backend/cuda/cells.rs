//! The layout of a program's block of 8-byte cells on the device: a halt flag, a tally for each loop, and then each
//! step's params.

use std::collections::HashMap;

use kernweld_compiler::plan::{Count, Loop, LoopId, Plan, Slot, Step};
use kernweld_compiler::{Arena, Id};

/// On the device, when it last looked at the flag. In the host's copy, the flag itself.
pub(super) const HALT: u64 = 0;
pub(super) const TALLIES: u64 = 8;

pub(super) struct Cells {
    /// Where the params start, in bytes.
    pub start: u64,
    /// `None` for a cell that the device keeps.
    params: Vec<Option<Slot>>,
    /// By the step's address. A step that is written out many times has one set.
    offsets: HashMap<usize, u64>,
}

impl Cells {
    pub fn new(plan: &Plan) -> Cells {
        let mut cells =
            Cells { start: TALLIES + 8 * plan.loops.len() as u64, params: Vec::new(), offsets: HashMap::new() };
        cells.add(&plan.steps);
        cells
    }

    fn add(&mut self, steps: &[Step]) {
        for step in steps {
            self.offsets.insert(std::ptr::from_ref(step).addr(), self.bytes());
            match step {
                Step::Launch(launch) => self.params.extend(launch.params.iter().copied().map(Some)),
                Step::Loop(Loop { count, body, .. }) => {
                    self.params.extend([None, if let Count::Param(slot) = count { Some(*slot) } else { None }]);
                    self.add(body);
                }
            }
        }
    }

    pub fn bytes(&self) -> u64 {
        self.start + 8 * self.params.len() as u64
    }

    /// Of a launch's params; or of a loop's iteration number, which its count follows if that is a param.
    pub fn offset(&self, step: &Step) -> u64 {
        self.offsets[&std::ptr::from_ref(step).addr()]
    }

    pub fn tally(id: LoopId) -> u64 {
        TALLIES + 8 * id.index() as u64
    }

    pub fn values<'a>(&'a self, params: &'a Arena<Slot, u64>) -> impl Iterator<Item = u64> + Clone + 'a {
        self.params.iter().map(|cell| cell.map_or(0, |slot| params[slot]))
    }
}
