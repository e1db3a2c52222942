//! The kinds of device, and finding those that are present.

use std::fmt;
use std::sync::Arc;

use kernweld_compiler::target::{self, Limits, Machine, Target};
use serde::Serialize;

use crate::Result;
use crate::backend::reference::Reference;
use crate::backend::{Driver, Missing};
use crate::cache::Cache;

/// A way of running graphs. Each is here even if the build leaves its cargo feature out, and then has no devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Backend {
    /// NVIDIA GPUs, through CUDA graphs.
    Cuda,
    /// Apple GPUs, through wgpu.
    Metal,
    /// Vulkan devices, through wgpu.
    Vulkan,
    /// Direct3D 12 devices, through wgpu.
    Dx12,
    /// Vector C on all cores, built by the system's compiler.
    Cpu,
    /// The interpreter. It is slow and needs nothing.
    Reference,
}

impl Backend {
    /// In the order that `auto` prefers them.
    pub(super) const ALL: [Backend; 6] =
        [Backend::Cuda, Backend::Metal, Backend::Vulkan, Backend::Dx12, Backend::Cpu, Backend::Reference];

    /// A typical device of this kind, to make a [`Plan`](crate::Plan) for where none is present.
    pub fn typical(self) -> DeviceInfo {
        let (machine, limits) = match self {
            Backend::Cuda => (Machine::Cuda, target::CUDA),
            Backend::Metal => (Machine::Wgpu, Limits::APPLE),
            Backend::Vulkan => (Machine::Wgpu, target::WGPU),
            Backend::Dx12 => (Machine::Wgpu, target::DX12),
            Backend::Cpu | Backend::Reference => (Machine::Host, target::HOST),
        };
        let target = Target::new(format!("a typical {self} device"), machine, limits);
        DeviceInfo::new(
            self,
            0,
            Hardware { target, software: false, unified_memory: self == Backend::Metal || machine == Machine::Host },
        )
    }

    #[cfg_attr(not(feature = "cpu"), expect(unused_variables))]
    pub(super) fn find(self, cache: &Cache) -> std::result::Result<Vec<Found>, Missing> {
        let only = |target, driver: Arc<dyn Driver>| {
            let hardware = Hardware { target, software: false, unified_memory: true };
            vec![Found { hardware, open: Box::new(|| Ok(driver)) }]
        };
        match self {
            #[cfg(feature = "cuda")]
            Backend::Cuda => crate::backend::cuda::find(),
            #[cfg(not(feature = "cuda"))]
            Backend::Cuda => Err(Missing::feature("cuda")),
            #[cfg(feature = "wgpu")]
            Backend::Metal | Backend::Vulkan | Backend::Dx12 => crate::backend::wgpu::find(self),
            #[cfg(not(feature = "wgpu"))]
            Backend::Metal | Backend::Vulkan | Backend::Dx12 => Err(Missing::feature("wgpu")),
            #[cfg(feature = "cpu")]
            Backend::Cpu => crate::backend::cpu::open(cache).map(|cpu| only(cpu.target(), Arc::new(cpu))),
            #[cfg(not(feature = "cpu"))]
            Backend::Cpu => Err(Missing::feature("cpu")),
            Backend::Reference => Ok(only(Reference.target(), Arc::new(Reference))),
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A device that a back end has found and not yet opened.
pub(crate) struct Found {
    pub hardware: Hardware,
    pub open: Box<dyn FnOnce() -> Result<Arc<dyn Driver>>>,
}

/// What a back end knows of a [`DeviceInfo`].
pub(crate) struct Hardware {
    pub target: Target,
    pub software: bool,
    pub unified_memory: bool,
}

/// What a device is and what it can do.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The hardware's name.
    pub name: String,
    /// What runs it.
    pub backend: Backend,
    /// Which of the back end's devices it is: the `N` of `vulkan:N`.
    pub index: usize,
    /// Whether it is a GPU driver that runs on the CPU. `auto` passes those over.
    pub software: bool,
    /// Whether the host reads and writes its buffers where they lie, with no staging copy.
    pub unified_memory: bool,
    /// What plans for it have to keep within.
    pub limits: Limits,
    #[serde(skip)]
    pub(crate) target: Target,
}

impl DeviceInfo {
    pub(crate) fn new(
        backend: Backend,
        index: usize,
        Hardware { target, software, unified_memory }: Hardware,
    ) -> DeviceInfo {
        DeviceInfo {
            name: target.name.clone(),
            backend,
            index,
            software,
            unified_memory,
            limits: target.limits,
            target,
        }
    }
}

/// The devices of one back end, or why it has none.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Availability {
    /// The back end.
    pub backend: Backend,
    /// Its devices, best first.
    pub devices: Vec<DeviceInfo>,
    /// Why it has none.
    pub reason: Option<String>,
    /// What to do about that.
    pub cure: Option<String>,
}
