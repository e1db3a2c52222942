//! The `cpu` device: kernels as vector C, built by the system's compiler and run on every core.

mod code;
mod compiler;
mod product;
#[cfg(test)]
mod tests;
mod workers;

use std::num::NonZero;
use std::sync::Arc;

use kernweld_compiler::emit::c::Isa;
use kernweld_compiler::plan::Plan;
use kernweld_compiler::target::{Limits, Machine, Target};

use super::host::Bytes;
use super::{Block, Code, Driver, Missing, Purpose};
use crate::Result;
use crate::cache::Cache;
use crate::device::setting;
use compiler::Compiler;
use workers::Workers;

pub(crate) struct Cpu {
    compiler: Compiler,
    workers: Arc<Workers>,
}

pub(crate) fn open(cache: &Cache) -> std::result::Result<Cpu, Missing> {
    Ok(Cpu { compiler: Compiler::find(chosen_isa()?, cache)?, workers: Arc::new(Workers::new(chosen_threads()?)) })
}

/// What `KERNWELD_CPU_ISA` names, or else the widest instruction set that this processor has.
pub(crate) fn chosen_isa() -> std::result::Result<Isa, Missing> {
    let name = setting("KERNWELD_CPU_ISA");
    available_isas().find(|isa| name.as_ref().is_none_or(|name| name == isa.name())).ok_or_else(|| {
        let names: Vec<_> = available_isas().map(Isa::name).collect();
        Missing::new(
            format!("KERNWELD_CPU_ISA is `{}`, which this processor does not have", name.unwrap_or_default()),
            format!("unset it, or set it to one of: {}", names.join(", ")),
        )
    })
}

fn chosen_threads() -> std::result::Result<usize, Missing> {
    let Some(text) = setting("KERNWELD_CPU_THREADS") else {
        return Ok(std::thread::available_parallelism().map_or(1, NonZero::get).min(workers::MAX_THREADS));
    };
    text.parse().ok().filter(|threads| (1..=workers::MAX_THREADS).contains(threads)).ok_or_else(|| {
        let cure = format!("unset it, or set it to a number from 1 to {}", workers::MAX_THREADS);
        Missing::new(format!("KERNWELD_CPU_THREADS is `{text}`"), cure)
    })
}

fn available_isas() -> impl Iterator<Item = Isa> {
    #[cfg(target_arch = "x86_64")]
    macro_rules! has {
        ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
    }
    Isa::ALL.into_iter().filter(|isa| match isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512 => has!("avx512f" "avx512dq" "avx512bw" "avx512vl" "fma" "f16c"),
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2 => has!("avx2" "fma" "f16c"),
        Isa::Neon => cfg!(target_arch = "aarch64"),
        _ => *isa == Isa::Portable,
    })
}

impl Cpu {
    pub fn target(&self) -> Target {
        let (isa, threads) = (self.compiler.isa, self.workers.threads());
        let name = format!("{threads} thread{} with {} vectors", if threads == 1 { "" } else { "s" }, isa.name());
        Target {
            fma: isa.has_fma(),
            resident_threads: threads as u32 * Target::THREADS_PER_CORE,
            ..Target::new(name, Machine::Host, Limits::HOST)
        }
    }
}

impl Driver for Cpu {
    fn allocate(&self, _: Purpose, bytes: u64) -> Result<Box<dyn Block>> {
        Bytes::allocate(bytes)
    }

    fn compile(&self, plan: &Arc<Plan>, cache: &Cache) -> Result<Arc<dyn Code>> {
        Ok(Arc::new(code::Native::compile(self, plan, cache)?))
    }
}
