//! Mesa's software driver has two limits that it does not report, and past which it gives wrong results.
//!
//! All the loops of a kernel share 65,535 iterations, for each vector of threads. After that, each loop ends early. So
//! there a kernel that loops ends with a test of whether a loop still runs, and sets an alarm if not. Branches and loops
//! nest at most 80 deep, and a deeper kernel is refused. The two limits are `LP_MAX_TGSI_LOOP_ITERATIONS` and
//! `LP_MAX_TGSI_NESTING`, in Mesa's `lp_bld_limits.h`.

use std::num::NonZeroU64;

use kernweld_compiler::Id;
use kernweld_compiler::emit::wgsl;
use kernweld_compiler::ir::{Kernel, Stmt};
use kernweld_compiler::plan::{KernelId, Plan};

use super::gpu::Gpu;
use super::memory::Buffer;
use crate::run::driver::memory::{Account, Lease};
use crate::run::driver::{Purpose, name_nodes};
use crate::{Error, ErrorKind, Result};

/// It leaves room for the branches that a bounds check, a loop's test and a helper function add.
const MAX_NESTING: usize = 77;

pub(super) fn is_driver_of(info: &wgpu::AdapterInfo) -> bool {
    info.driver == "llvmpipe" || info.name.starts_with("llvmpipe")
}

/// The binding of a kernel's alarm, if it needs one. It follows the params and the kernel's own.
pub(super) fn alarm_binding(gpu: &Gpu, kernel: &Kernel) -> Option<u32> {
    let own = || kernel.memories.ids().filter_map(|memory| kernel.binding_of(memory)).count() as u32;
    (gpu.is_llvmpipe && wgsl::may_loop(kernel)).then(|| 1 + own())
}

pub(super) fn check_nesting(gpu: &Gpu, kernel: &Kernel) -> Result<()> {
    fn depth(block: &[Stmt]) -> usize {
        block.iter().flat_map(|stmt| stmt.kind.blocks()).map(|inner| 1 + depth(inner)).max().unwrap_or(0)
    }
    match gpu.is_llvmpipe.then(|| depth(&kernel.body)).filter(|&depth| depth > MAX_NESTING) {
        Some(depth) => Err(Error::new(
            ErrorKind::Unsupported,
            format!(
                "branches and loops are nested {depth} deep, and the limit of Mesa's software driver is {MAX_NESTING}: \
                 use the `cpu` device"
            ),
        )),
        None => Ok(()),
    }
}

/// A word for each kernel of a plan, which is set if the driver cut its loops short.
pub(super) struct Alarms {
    words: Lease,
    /// In bytes, from one kernel's word to the next.
    spacing: u64,
    bytes: u64,
}

impl Alarms {
    /// `None` if no kernel needs one.
    pub fn new(gpu: &Gpu, plan: &Plan, account: &Account) -> Result<Option<Alarms>> {
        if plan.kernels.items().iter().all(|kernel| alarm_binding(gpu, kernel).is_none()) {
            return Ok(None);
        }
        let spacing = gpu.device.limits().min_storage_buffer_offset_alignment.into();
        let bytes = spacing * plan.kernels.len() as u64;
        let words = account.take(Purpose::Results, bytes)?;
        words.clear(0..bytes)?;
        Ok(Some(Alarms { words, spacing, bytes }))
    }

    pub fn entry(&self, kernel: KernelId, binding: u32) -> wgpu::BindGroupEntry<'_> {
        let (buffer, offset) = (&Buffer::of(&*self.words).raw, self.spacing * kernel.index() as u64);
        let word = wgpu::BufferBinding { buffer, offset, size: NonZeroU64::new(4) };
        wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(word) }
    }

    /// Fails if any is set, and clears them for the next run.
    pub fn check(&self, plan: &Plan) -> Result<()> {
        let mut bytes = vec![0; self.bytes as usize];
        self.words.read(0, &mut bytes, self.words.pool())?;
        let is_set = |kernel: KernelId| bytes[self.spacing as usize * kernel.index()] != 0;
        if !plan.kernels.ids().any(is_set) {
            return Ok(());
        }
        self.words.clear(0..self.bytes)?;
        let message = "Mesa's software driver cut this kernel's loops short, since it allows 65535 iterations for all of \
                       them together: use the `cpu` device, or give each thread less to do";
        Err(Error::new(ErrorKind::Unsupported, message).at_node(|| name_nodes(plan, |launch| is_set(launch.kernel))))
    }
}
