//! Second buffers, for a fused launch that would store to a field which its other workgroups still have to load.
//!
//! The launch stores to the second buffer, and a copy back follows it. Copy coalescing or double buffering then removes
//! that copy:
//!
//! ```text
//! u = f(u, neighbours of u)    =>    second = f(u, neighbours of u)
//!                                    copy second to u
//! ```

use std::collections::BTreeMap;

use crate::diagnostic::Span;
use crate::flow::{Flow, Origin, OriginKind, Task, Transfer};
use crate::graph::{Buffer, BufferId, Role, Slice};
use crate::passes::optimize::blocks::Around;
use crate::passes::transfers::Transfers;
use crate::passes::{Context, Pass, cost};

/// The share of a copy back that is counted, where later passes are likely to remove it.
const LIKELY_REMOVED: f64 = 0.1;

/// A field keeps its second buffer, so that two updates in one iteration leave both buffers where they were.
#[derive(Default)]
pub struct SecondBuffers(BTreeMap<BufferId, BufferId>);

impl SecondBuffers {
    /// A field's second buffer, which starts undefined.
    pub fn of(&mut self, field: BufferId, flow: &mut Flow) -> BufferId {
        *self.0.entry(field).or_insert_with(|| {
            let field = flow.buffers[field].clone();
            flow.buffers.push(Buffer {
                name: format!("the second buffer of {}", field.name),
                role: Role::Temp,
                ..field
            })
        })
    }

    pub fn copy_back(&mut self, field: BufferId, span: Span, flow: &mut Flow, context: &Context<'_>) -> Option<Task> {
        let (second, len) = (self.of(field, flow), flow.buffers[field].bytes());
        let [from, to] = [second, field].map(|buffer| Slice { buffer, start: 0, len });
        let origin =
            Origin { name: format!("copy {} back", flow.buffers[field].name), span, kind: OriginKind::Transfer };
        Transfers::new(context.target.limits).task(Transfer::Copy { from, to }, origin, flow)
    }

    /// The seconds that a copy back is likely to add to each run of a block.
    pub fn price(field: BufferId, around: &Around, flow: &Flow, context: &Context<'_>) -> f64 {
        let share_left = match around.iterations {
            Some(count @ 2..) if context.runs(Pass::Alternate) => {
                (f64::from(count % 2) / f64::from(count)).max(LIKELY_REMOVED)
            }
            None if context.runs(Pass::Alternate) => LIKELY_REMOVED,
            _ if flow.buffers[field].role != Role::State && context.runs(Pass::Copies) => LIKELY_REMOVED,
            _ => 1.0,
        };
        share_left * cost::copy_seconds(flow.buffers[field].bytes(), context.target)
    }
}
