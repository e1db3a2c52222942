//! [Double buffering](super::double_buffering) in a loop with an `until`.
//!
//! Such a loop may end after either half of its unrolled body. So a one-thread kernel before each half decides whether
//! that runs, and the buffers are swapped at the end if the number of iterations was odd:
//!
//! ```text
//! repeat n until done          repeat ceil(n / 2) until done
//!     b = step(a)        =>        decide; if runs_next: b = step(a)
//!     copy b to a                  decide; if runs_next: a = step(b)
//!                              if is_odd: swap a, b
//! ```

use crate::flow::{Control, Count, Extent, Flow, Item, Loop, Origin, OriginKind, Sketch, Task, Transfer, Word};
use crate::graph::{BufferId, Element, Slice};
use crate::ir::{Binary, Compare, Emit, Kernel, Type};
use crate::passes::simplify::simplify;
use crate::passes::transfers::Transfers;
use crate::target::Limits;

/// The words of the loop's state.
const ITERATIONS_RUN: u32 = 0;
const RUNS_NEXT: u32 = 1;
const IS_ODD: u32 = 2;

/// Gives the items that run what is left of `repeat` after `primed` iterations. The buffers of each of `pairs` have
/// exchanged roles after the first of the two `bodies`.
pub(super) fn double_buffer_until(
    repeat: &Loop,
    bodies: Vec<Vec<Item>>,
    pairs: &[[BufferId; 2]],
    primed: Extent,
    limits: Limits,
    flow: &mut Flow,
) -> Option<Vec<Item>> {
    let until = repeat.until?;
    let state = flow.add_buffer(format!("the turns of {}", repeat.name), Element::U32, 3);
    let origin =
        |verb: &str| Origin { name: format!("{verb} {}", repeat.name), span: repeat.span, kind: OriginKind::Control };
    let only_if = |index: u32, body: Vec<Item>| {
        let count = Count::Stored(Word { allocation: state, index });
        Item::Loop(Loop { name: repeat.name.clone(), ..Loop::new(Control::Branch, &origin("test"), count, body) })
    };
    let decide = Task {
        body: decision(repeat, until, primed, flow).finish(),
        buffers: vec![state, until.allocation],
        origins: vec![origin("test")],
    };
    let body = bodies.into_iter().flat_map(|body| [Item::Task(decide.clone()), only_if(RUNS_NEXT, body)]).collect();
    let rest = flow.params.combine(Binary::Sub, repeat.count, primed);
    let count = flow.params.div_ceil(rest, Count::Fixed(2));

    let mut transfers = Transfers::new(limits);
    let whole = |buffer: BufferId| Slice { buffer, start: 0, len: flow.buffers[buffer].bytes() };
    let start = transfers.task(Transfer::Fill { to: whole(state), bits: 0, stride: 0 }, origin("start"), flow)?;
    let swaps = pairs
        .iter()
        .filter_map(|&[a, b]| transfers.task(Transfer::Swap(whole(a), whole(b)), origin("finish"), flow))
        .map(Item::Task)
        .collect();
    let alternating = repeat.unrolled(body, 2, count);
    Some(vec![Item::Task(start), Item::Loop(alternating), only_if(IS_ODD, swaps)])
}

/// The kernel that decides whether there is another iteration. Binding 0 is the state, and binding 1 holds the `until`.
fn decision(repeat: &Loop, until: Word<BufferId>, primed: Extent, flow: &Flow) -> Sketch {
    let mut kernel = Kernel::new(None);
    let [state, flags] = [0, 1].map(|slot| kernel.binding_memory(slot));
    kernel.rebuild(|cursor, _| {
        let [taken, next, odd] = [ITERATIONS_RUN, RUNS_NEXT, IS_ODD].map(|index| cursor.cell(state, Type::U32, index));
        let flag = cursor.cell(flags, Type::U32, until.index);
        let (done, flag, [zero, one]) =
            (cursor.load(taken), cursor.load(flag), [0, 1].map(|number| cursor.u32(number)));
        let [primed, count] = [primed, repeat.count].map(|extent| flow.params.emit_extent(extent, cursor));
        let iterations = cursor.binary(Binary::Add, done, primed);
        // What the flag holds before the first iteration means nothing.
        let [is_first, is_clear] = [iterations, flag].map(|value| cursor.compare(Compare::Eq, value, zero));
        let (wanted, allowed) =
            (cursor.binary(Binary::Or, is_first, is_clear), cursor.compare(Compare::Lt, iterations, count));
        let goes_on = cursor.binary(Binary::And, wanted, allowed);
        let goes_on = cursor.select(goes_on, one, zero);
        let done = cursor.binary(Binary::Add, done, goes_on);
        let is_odd = cursor.binary_u32(Binary::Rem, done, 2);
        [(taken, done), (next, goes_on), (odd, is_odd)].into_iter().for_each(|(cell, value)| cursor.store(cell, value));
    });
    let mut sketch =
        Sketch { kernel, grid: [Count::Fixed(1); 3], lengths: vec![12, flow.buffers[until.allocation].bytes()] };
    simplify(&mut sketch, &flow.params);
    sketch
}
