//! Programmatic dependent launch, on CUDA.
//!
//! A short launch spends as long starting and waiting for its first loads as it does working. So it starts while the
//! launch before it still runs, loads what that one cannot change (part of the pass `load-ahead`), and only then waits
//! for it:
//!
//! ```text
//! a = x[i]                   b = weights[i]
//! b = weights[i]       =>    wait for the launch that writes x
//! y[i] = a * b               a = x[i]; y[i] = a * b
//! ```
//!
//! A launch lets the next one start only after its own wait. Everything but the one launch before has therefore ended.

use rustc_hash::FxHashSet;

use crate::Arena;
use crate::analysis::overlap;
use crate::diagnostic::Span;
use crate::ir::{Fence, Kernel, Op, Stmt, StmtKind, Type};
use crate::plan::{AllocationId, KernelId, Launch, Plan, Step, Touch};

/// The longest launch, by the cost model, that starts early. A longer one does not notice the microsecond that it
/// saves, and NVRTC may reorder fewer of the accesses of a kernel that waits.
const MAX_SECONDS: f64 = 12e-6;
/// The same, for a launch that can fetch its own part of a constant buffer meanwhile.
const MAX_SECONDS_WITH_LOADS: f64 = 30e-6;
/// The most cells that a thread holds while it waits.
const MAX_CELLS: usize = 32;
/// How many steps back the launch before is looked for. It keeps this linear.
const MAX_DISTANCE: usize = 16;

/// When a binding's contents are final.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Ready {
    AfterTheWait,
    /// Launches that have ended wrote it. A multiprocessor's own cache may still hold what it was before.
    AtTheStart,
    /// No launch writes it.
    Always,
}

/// What holds for all the launches of a kernel.
#[derive(Clone, Default)]
struct Launches {
    most_seconds: f64,
    bindings: Vec<Ready>,
}

pub(super) fn start_early(plan: &mut Plan, loads_ahead: bool) {
    if plan.steps.len() < 2 && plan.loops.is_empty() {
        return;
    }
    let touches = plan.launches().into_iter().flat_map(|launch| &launch.touches);
    let written = touches.filter(|touch| touch.writes).map(|touch| touch.allocation).collect();
    let mut launches = plan.kernels.table(Launches::default());
    survey(&plan.steps, &written, &mut launches);
    for (kernel, Launches { most_seconds, bindings }) in plan.kernels.items_mut().iter_mut().zip(launches.items()) {
        if *most_seconds <= MAX_SECONDS_WITH_LOADS {
            let (ahead, constant_cells) = if loads_ahead { ahead(kernel, bindings) } else { Default::default() };
            if *most_seconds <= MAX_SECONDS || constant_cells > 0 {
                wait_after(kernel, &ahead, bindings);
            }
        }
    }
}

fn survey(steps: &[Step], written: &FxHashSet<AllocationId>, found: &mut Arena<KernelId, Launches>) {
    for (position, step) in steps.iter().enumerate() {
        let launch = match step {
            Step::Launch(launch) => launch,
            Step::Loop(repeat) => {
                survey(&repeat.body, written, found);
                continue;
            }
        };
        let before = launch_before(launch, &steps[..position]);
        let ready = |allocation: &AllocationId| {
            let writes = |by: &Launch| by.touches.iter().any(|touch| touch.writes && touch.allocation == *allocation);
            match before {
                _ if !written.contains(allocation) => Ready::Always,
                Some(before) if !writes(before) && !writes(launch) => Ready::AtTheStart,
                _ => Ready::AfterTheWait,
            }
        };
        let Launches { most_seconds, bindings } = &mut found[launch.kernel];
        *most_seconds = most_seconds.max(launch.seconds);
        bindings.resize(launch.bindings.len(), Ready::Always);
        bindings.iter_mut().zip(&launch.bindings).for_each(|(all, allocation)| *all = ready(allocation).min(*all));
    }
}

/// The last launch that this one depends on, which is the only one that it may overlap with.
fn launch_before<'a>(launch: &Launch, earlier: &'a [Step]) -> Option<&'a Launch> {
    let conflict =
        |a: &Touch, b: &Touch| a.allocation == b.allocation && (a.writes || b.writes) && overlap(&a.bytes, &b.bytes);
    let as_launch = |step: &'a Step| if let Step::Launch(launch) = step { Some(launch) } else { None };
    let mut launches = earlier.iter().rev().take(MAX_DISTANCE).map_while(as_launch);
    launches.find(|other| other.touches.iter().any(|a| launch.touches.iter().any(|b| conflict(a, b))))
}

/// The positions of the statements that can run before the wait, and how many cells of constant buffers they load.
fn ahead(kernel: &Kernel, bindings: &[Ready]) -> (FxHashSet<usize>, usize) {
    let definitions = kernel.definitions();
    let (mut positions, mut is_known, mut cells) = (FxHashSet::default(), kernel.types.table(false), 0);
    for (position, Stmt { kind, .. }) in kernel.body.iter().enumerate() {
        let mut has_operands = true;
        kind.for_each_operand(|operand| has_operands &= is_known[operand]);
        let ready = kind.access().and_then(|access| kernel.binding_of(access.memory)).map(|slot| bindings[slot]);
        let loaded = match (kind, ready) {
            (StmtKind::Let(_, op), _) if op.is_pure() => 0,
            // A loop's counter, which says where a view is.
            (StmtKind::Let(_, Op::Load(access)), Some(Ready::AtTheStart))
                if access.ty == Type::U32 && matches!(definitions[access.index], Some(Op::Const(_))) =>
            {
                0
            }
            (StmtKind::Let(_, Op::Load(_)), Some(Ready::Always)) => 1,
            (StmtKind::LoadWide(values, _), Some(Ready::Always)) => values.len(),
            _ => continue,
        };
        if has_operands && cells + loaded <= MAX_CELLS {
            cells += loaded;
            positions.insert(position);
            kind.for_each_definition(|value| is_known[value] = true);
        }
    }
    (positions, cells)
}

fn wait_after(kernel: &mut Kernel, ahead: &FxHashSet<usize>, bindings: &[Ready]) {
    let mut rest = vec![Stmt { kind: StmtKind::Barrier(Fence::Launch), span: Span::NONE }];
    for (position, mut stmt) in std::mem::take(&mut kernel.body).into_iter().enumerate() {
        if !ahead.contains(&position) {
            rest.push(stmt);
            continue;
        }
        // An atomic load goes past the multiprocessor's cache.
        if let StmtKind::Let(value, Op::Load(access)) = stmt.kind
            && kernel.binding_of(access.memory).is_some_and(|slot| bindings[slot] == Ready::AtTheStart)
        {
            stmt.kind = StmtKind::Let(value, Op::AtomicLoad(access));
        }
        kernel.body.push(stmt);
    }
    kernel.body.extend(rest);
}
