//! The back ends, each a [`Driver`], and finding their devices.

#[cfg(feature = "cpu")]
pub(crate) mod cpu;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
pub(crate) mod host;
pub(crate) mod reference;
#[cfg(feature = "wgpu")]
pub(crate) mod wgpu;

use std::sync::Arc;

use reference::Reference;

use crate::Backend;
use crate::compile::{Hardware, Missing};
use crate::run::cache::Cache;
use crate::run::driver::{Driver, Found};

impl Backend {
    #[cfg_attr(not(any(feature = "cpu", feature = "cuda")), expect(unused_variables))]
    pub(crate) fn find(self, cache: &Cache) -> Result<Vec<Found>, Missing> {
        let only = |target, obstacle, driver: Arc<dyn Driver>| {
            let hardware = Hardware { target, software: false, unified_memory: true, obstacle };
            vec![Found { hardware, open: Box::new(|| Ok(driver)) }]
        };
        match self {
            #[cfg(feature = "cuda")]
            Backend::Cuda => cuda::find(cache),
            #[cfg(not(feature = "cuda"))]
            Backend::Cuda => Err(Missing::feature("cuda")),
            #[cfg(feature = "wgpu")]
            Backend::Metal | Backend::Vulkan | Backend::Dx12 => wgpu::find(self),
            #[cfg(not(feature = "wgpu"))]
            Backend::Metal | Backend::Vulkan | Backend::Dx12 => Err(Missing::feature("wgpu")),
            #[cfg(feature = "cpu")]
            Backend::Cpu => cpu::open(cache).map(|cpu| only(cpu.target(), cpu.obstacle(), Arc::new(cpu))),
            #[cfg(not(feature = "cpu"))]
            Backend::Cpu => Err(Missing::feature("cpu")),
            Backend::Reference => Ok(only(Reference.target(), None, Arc::new(Reference))),
        }
    }
}
