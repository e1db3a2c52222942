//! The `cpu` device: kernels as vector C, built by the system's compiler and run on every core.

mod code;
mod compiler;
mod library;
mod product;
#[cfg(test)]
mod tests;
mod workers;

use std::num::NonZero;
use std::sync::Arc;

use kernweld_compiler::plan::Plan;
use kernweld_compiler::target::{self, Machine, Target};

use super::host::Bytes;
use crate::Result;
#[cfg(test)]
use crate::compile::isa::available_isas;
use crate::compile::isa::chosen_isa;
use crate::compile::{Missing, setting};
use crate::run::cache::Cache;
use crate::run::driver::{Block, Code, Driver, Loaded, Purpose};
use compiler::Compiler;
use workers::Workers;

pub(crate) struct Cpu {
    compiler: Compiler,
    workers: Arc<Workers>,
}

pub(crate) fn open(cache: &Cache) -> std::result::Result<Cpu, Missing> {
    Ok(Cpu { compiler: Compiler::find(chosen_isa()?, cache)?, workers: Arc::new(Workers::new(chosen_threads()?)) })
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

impl Cpu {
    pub fn obstacle(&self) -> Option<String> {
        self.compiler.gone.as_ref().map(|missing| format!("it runs only what is in the cache, since {missing}"))
    }

    pub fn target(&self) -> Target {
        let (isa, threads) = (self.compiler.isa, self.workers.threads());
        let name = format!("{threads} thread{} with {} vectors", if threads == 1 { "" } else { "s" }, isa.name());
        Target {
            fma: isa.has_fma(),
            has_wide_vectors: isa.lanes() >= 16,
            resident_threads: threads as u32 * Target::THREADS_PER_CORE,
            ..Target::new(name, Machine::Host, target::HOST)
        }
    }
}

impl Driver for Cpu {
    fn allocate(&self, _: Purpose, bytes: u64) -> Result<Box<dyn Block>> {
        Bytes::allocate(bytes)
    }

    fn compile(&self, plan: &Arc<Plan>, loaded: &mut Loaded, cache: &Cache) -> Result<Arc<dyn Code>> {
        Ok(Arc::new(code::Native::compile(self, plan, loaded, cache)?))
    }
}
