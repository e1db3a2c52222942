//! Records how each loop with an `until` ended, so that reports can give its iterations and warn if it ran out.
//!
//! A driver cannot tell: the optimizer may peel such a loop or put two iterations in its body, and its flag may share
//! storage. So the flow itself keeps the record, in a state of three words, and every pass preserves that as it does any
//! other result:
//!
//! ```text
//! repeat n until done          iterations = 0; met = 0
//!     step               =>    repeat n until done
//!                                  step
//!                                  met = min(done, 1)                       one thread
//!                                  times_unmet += (iterations == 0) - met
//!                                  iterations += 1
//! ```
//!
//! The added launch reads the flag, so it usually fuses with the kernel that sets that. The host reads the record only
//! when it is asked for it.

use super::Lowering;
use crate::flow::{Count, Item, Origin, Outcome, Sketch, Task, Transfer, Word};
use crate::graph::{BufferId, Element, Role, Slice};
use crate::ir::{Binary, Emit, Kernel, Type};
use crate::passes::simplify::simplify;

impl Lowering<'_, '_> {
    /// Adds the clearing of a loop's record to the items before it, and the keeping of it to its body.
    pub(super) fn record_outcome(
        &mut self,
        until: Word<BufferId>,
        origin: &Origin,
        before: &mut Vec<Item>,
        body: &mut Vec<Item>,
    ) {
        let named = |verb: &str| Origin { name: format!("{verb} the passes of {}", origin.name), ..origin.clone() };
        let buffer = self.outcome_of(origin);
        let to = Slice { buffer, start: 0, len: 4 * u64::from(Outcome::TIMES_UNMET) };
        self.transfer(Transfer::Fill { to, bits: 0, stride: 0 }, named("reset"), before);

        let buffers = vec![until.allocation, buffer];
        let lengths = buffers.iter().map(|&buffer| self.flow.buffers[buffer].bytes()).collect();
        let mut sketch = Sketch { kernel: count_iteration(until.index), grid: [Count::Fixed(1); 3], lengths };
        simplify(&mut sketch, &self.flow.params);
        body.push(Item::Task(Task::new(&sketch.finish(), buffers, named("count"))));
    }

    /// The copies of a loop that unrolling made share one record.
    fn outcome_of(&mut self, Origin { name, span, .. }: &Origin) -> BufferId {
        if let Some(known) = self.flow.outcomes.iter().rfind(|known| (known.span, &known.name) == (*span, name)) {
            return known.buffer;
        }
        let buffer = self.flow.add_buffer(format!("the outcome of {name}"), Element::U32, Outcome::WORDS.into());
        // As a state it is never removed, and shares no storage.
        self.flow.buffers[buffer].role = Role::State;
        self.flow.outcomes.push(Outcome { name: name.clone(), span: *span, buffer });
        buffer
    }
}

/// Binding 0 has the flag at this index, and binding 1 is the record.
///
/// An iteration does not know that it is the last. So the first one counts the loop as unmet, and one that finds the flag
/// set takes that back.
fn count_iteration(flag_index: u32) -> Kernel {
    let mut kernel = Kernel::new(None);
    let [flags, record] = [0, 1].map(|slot| kernel.binding_memory(slot));
    kernel.rebuild(|cursor, _| {
        let flag = cursor.cell(flags, Type::U32, flag_index);
        let [iterations, met, unmet] = [Outcome::ITERATIONS, Outcome::MET, Outcome::TIMES_UNMET]
            .map(|index| cursor.cell(record, Type::U32, index));
        let [flag, earlier, times] = [flag, iterations, unmet].map(|cell| cursor.load(cell));
        let [is_met, is_later] = [flag, earlier].map(|value| cursor.binary_u32(Binary::Min, value, 1));
        let is_first = cursor.binary_u32(Binary::Xor, is_later, 1);
        let times = cursor.binary(Binary::Add, times, is_first);
        let (times, taken) = (cursor.binary(Binary::Sub, times, is_met), cursor.binary_u32(Binary::Add, earlier, 1));
        [(iterations, taken), (met, is_met), (unmet, times)]
            .into_iter()
            .for_each(|(cell, value)| cursor.store(cell, value));
    });
    kernel
}
