//! CUDA C++ for NVRTC.
//!
//! A kernel takes a pointer to its launch's params, 8 bytes each, and then a pointer for each binding.

mod expressions;
mod kernel;

use super::lines::Lines;
use super::scalar::print_body;
use crate::plan::{Count, KernelId, Plan};
use kernel::Cuda;

/// A launch of no more has a multiprocessor for each workgroup, and gains nothing if NVRTC saves registers.
const FEW_THREADS: u32 = 1 << 14;

/// One translation unit. Each kernel has its id for a name.
pub fn source(plan: &Plan, kernels: &[KernelId]) -> String {
    let mut out = Lines::default();
    out.text.push_str(include_str!("prelude.cuh"));
    let (mut largest, mut threads) = (plan.kernels.table(0), plan.kernels.table(0));
    let mut resident = plan.kernels.table(None);
    for launch in plan.launches() {
        let wanted = launch.subject.as_ref().and_then(|subject| subject.body.wanted_resident);
        resident[launch.kernel] = wanted.max(resident[launch.kernel]);
        let bytes = launch.bindings.iter().map(|&allocation| plan.allocations[allocation].bytes);
        largest[launch.kernel] = bytes.fold(largest[launch.kernel], u64::max);
        let extents = launch
            .grid
            .iter()
            .filter_map(Count::fixed)
            .chain(plan.kernels[launch.kernel].workgroup.into_iter().flatten());
        threads[launch.kernel] = extents.fold(1, u32::saturating_mul).max(threads[launch.kernel]);
    }
    for &id in kernels {
        let kernel = &plan.kernels[id];
        let cuda = Cuda::new(kernel, largest[id]);
        let has_few_threads = threads[id] <= FEW_THREADS && !plan.params.is_resizable;
        cuda.header(id, if has_few_threads { Some(1) } else { resident[id] }, &mut out);
        print_body(kernel, &cuda, &mut out);
        out.line("}");
    }
    out.text
}
