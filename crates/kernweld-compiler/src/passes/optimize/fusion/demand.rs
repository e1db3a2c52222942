//! What a merged launch takes of the device, and the limits on that.

use crate::flow::Body;
use crate::passes::cost::Rates;
use crate::target::{Limits, Machine, Target};

/// The most statements in a fused kernel. Devices' compilers slow down sharply on larger ones, and a launch is cheap
/// beside this much work.
pub const MAX_FUSED_SIZE: usize = 4000;
/// The CPU's limit is lower. Its C compiler is slower still, which the cost model does not count, and long code is
/// compiled with less optimization.
const MAX_GROWN_ON_HOST: usize = 1500;
/// A launch is short if it takes no longer than starting so many.
const SHORT: f64 = 4.0;

/// The most statements that a kernel may reach by taking in several copies of another.
pub fn max_grown_size(target: &Target) -> usize {
    if target.machine == Machine::Host { MAX_GROWN_ON_HOST } else { MAX_FUSED_SIZE }
}

/// The same for a reader that computes its producers again. A short launch has too little to gain from a large kernel.
pub fn max_inlined_size(reader: &Body, target: &Target) -> usize {
    let rates = Rates::of(target);
    if rates.seconds(reader.work) <= SHORT * rates.launch { MAX_GROWN_ON_HOST } else { max_grown_size(target) }
}

/// What a launch takes of the device, besides bindings.
#[derive(Clone, Copy, Default)]
pub struct Demand {
    size: usize,
    workgroup_bytes: u64,
    private_bytes: u64,
}

/// A limit that a merged launch would exceed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Excess {
    Bindings,
    WorkgroupMemory,
    PrivateMemory,
    Size,
}

impl Excess {
    /// What such a launch would do.
    pub fn consequence(self) -> &'static str {
        match self {
            Excess::Bindings => "bind more buffers than the device allows",
            Excess::WorkgroupMemory => "need more workgroup memory than the device has",
            Excess::PrivateMemory => "need more private memory than the device has",
            Excess::Size => "be too large to compile quickly",
        }
    }
}

impl Demand {
    pub fn of(body: &Body) -> Demand {
        Demand {
            size: body.size,
            workgroup_bytes: body.kernel.workgroup_bytes(),
            private_bytes: body.kernel.private_bytes(),
        }
    }

    #[must_use]
    pub fn plus(self, other: Demand) -> Demand {
        Demand {
            size: self.size + other.size,
            workgroup_bytes: self.workgroup_bytes + other.workgroup_bytes,
            private_bytes: self.private_bytes + other.private_bytes,
        }
    }

    pub fn check(self, bindings: usize, limits: &Limits) -> Result<(), Excess> {
        let excesses = [
            (bindings > limits.max_bindings as usize, Excess::Bindings),
            (self.workgroup_bytes > limits.max_workgroup_memory_bytes.into(), Excess::WorkgroupMemory),
            (self.private_bytes > limits.max_private_memory_bytes.into(), Excess::PrivateMemory),
            (self.size > MAX_FUSED_SIZE, Excess::Size),
        ];
        excesses.into_iter().find(|(exceeded, _)| *exceeded).map_or(Ok(()), |(_, excess)| Err(excess))
    }
}
