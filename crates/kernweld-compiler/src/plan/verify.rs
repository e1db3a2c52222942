//! Checks what drivers take for granted of a plan. They read hazards from a launch's touches and do not look at its
//! kernel, so the two have to agree.

use rustc_hash::FxHashSet;

use super::{AllocationId, Count, Launch, Plan, Touch};
use crate::Arena;
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::graph::{Buffer, BufferId, Role};
use crate::ir::{Kernel, Op, StmtKind, walk};
use crate::target::{Machine, Target};

/// What a kernel asks of each launch.
struct Needs {
    /// For each binding, whether the kernel stores to it.
    writes: Vec<bool>,
    params: usize,
    is_in_limits: bool,
}

impl Needs {
    fn of(kernel: &Kernel, target: &Target) -> Needs {
        let (mut writes, mut params, limits) = (Vec::new(), 0, &target.limits);
        for (memory, &is_written) in kernel.written_memories().iter() {
            if let Some(slot) = kernel.binding_of(memory) {
                writes.resize(writes.len().max(slot + 1), false);
                writes[slot] |= is_written;
            }
        }
        walk(&kernel.body, &mut |stmt| {
            if let StmtKind::Let(_, Op::Param(slot)) = stmt.kind {
                params = params.max(slot as usize + 1);
            }
        });
        let has_fitting_workgroups = kernel.workgroup.map_or(target.machine == Machine::Host, |size| {
            size.iter().product::<u32>() <= limits.max_workgroup_threads
        });
        let has_fitting_memory = kernel.workgroup_bytes() <= limits.max_workgroup_memory_bytes.into();
        Needs { writes, params, is_in_limits: has_fitting_workgroups && has_fitting_memory }
    }
}

fn fault(span: Span, what: String) -> Diagnostic {
    Diagnostic::bug(span, format!("invalid plan: {what}"))
}

impl Plan {
    /// `buffers` are those of the flow that it was made from.
    pub(crate) fn verify(&self, buffers: &Arena<BufferId, Buffer>, target: &Target) -> Result<()> {
        let mut roles = self.allocations.table(None);
        for (id, buffer) in buffers.iter() {
            let fits = self.homes[id].map_or(buffer.role == Role::Temp, |home| {
                let may_share = |tenant| tenant == Role::Temp && buffer.role == Role::Temp;
                self.allocations[home].bytes >= buffer.bytes() && roles[home].replace(buffer.role).is_none_or(may_share)
            });
            if !fits {
                return Err(fault(buffer.span, format!("`{}` lacks room of its own", buffer.name)));
            }
        }
        let needs: Arena<_, _> = self.kernels.items().iter().map(|kernel| Needs::of(kernel, target)).collect();
        for launch in self.launches() {
            if let Some(what) = self.fault_of(launch, &needs[launch.kernel], &roles, target) {
                let span = launch.origins.first().map_or(Span::NONE, |origin| origin.span);
                return Err(fault(span, format!("`{}` {what}", launch.name())));
            }
        }
        match self.all_loops().into_iter().find(|repeat| !repeat.controls.iter().all(|touch| self.holds(touch))) {
            Some(repeat) => Err(fault(Span::NONE, format!("`{}` reads outside a buffer", self.loops[repeat.id]))),
            None => Ok(()),
        }
    }

    fn holds(&self, touch: &Touch) -> bool {
        self.homes[touch.buffer] == Some(touch.allocation)
            && touch.bytes.end <= self.allocations[touch.allocation].bytes
    }

    fn fault_of(
        &self,
        launch: &Launch,
        needs: &Needs,
        roles: &Arena<AllocationId, Option<Role>>,
        target: &Target,
    ) -> Option<String> {
        let is_accepted = |(count, cap): (&Count, u32)| match (*count, target.machine) {
            (_, Machine::Host) | (Count::Param(_), Machine::Wgpu) => true,
            (count, _) => count.fixed().is_some_and(|count| count <= cap),
        };
        if !needs.is_in_limits || !launch.grid.iter().zip(target.limits.max_workgroups).all(is_accepted) {
            return Some("is past the device's limits".into());
        }
        if launch.bindings.len() != needs.writes.len() || launch.params.len() < needs.params {
            return Some("does not have its kernel's bindings and params".into());
        }
        if let Some(touch) = launch.touches.iter().find(|touch| !self.holds(touch)) {
            return Some(format!("touches bytes {:?}, outside `{}`", touch.bytes, self.names[touch.buffer]));
        }
        let touched: FxHashSet<_> = launch.touches.iter().map(|touch| (touch.allocation, touch.writes)).collect();
        let mut bound = FxHashSet::default();
        launch.bindings.iter().zip(&needs.writes).find_map(|(&id, &writes)| {
            let what = match () {
                () if !bound.insert(id) => "binds twice",
                () if writes && roles[id] == Some(Role::Input) => "stores to the input",
                () if !touched.contains(&(id, true)) && (writes || !touched.contains(&(id, false))) => {
                    "does not list its access to"
                }
                () => return None,
            };
            Some(format!("{what} `{}`", self.allocations[id].name))
        })
    }
}
