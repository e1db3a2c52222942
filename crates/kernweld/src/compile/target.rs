//! The kinds of device, and what a plan needs to know of one.

use std::fmt;

use kernweld_compiler::target::{self, Limits, Machine, Target};
use serde::Serialize;

use crate::Error;

/// Launches in one of wgpu's command buffers. The device starts on one while the next is recorded.
pub(crate) const LAUNCHES_PER_BATCH: usize = 256;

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
    pub(crate) const ALL: [Backend; 6] =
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
        let unified_memory = self == Backend::Metal || machine == Machine::Host;
        DeviceInfo::new(self, 0, Hardware { target, software: false, unified_memory, obstacle: None })
    }
}

/// From its name in lower case.
impl std::str::FromStr for Backend {
    type Err = Error;

    fn from_str(name: &str) -> crate::Result<Backend> {
        let found = Backend::ALL.into_iter().find(|backend| backend.to_string() == name);
        found.ok_or_else(|| Error::input(format!("there is no back end `{name}`")))
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// What a back end knows of a [`DeviceInfo`].
pub(crate) struct Hardware {
    pub target: Target,
    pub software: bool,
    pub unified_memory: bool,
    pub obstacle: Option<String>,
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
    /// Why it can compile no kernel, and the cure. A `cpu` that has one still runs what is in the cache.
    pub obstacle: Option<String>,
    #[serde(skip)]
    pub(crate) target: Target,
}

impl DeviceInfo {
    pub(crate) fn new(
        backend: Backend,
        index: usize,
        Hardware { target, software, unified_memory, obstacle }: Hardware,
    ) -> DeviceInfo {
        DeviceInfo {
            name: target.name.clone(),
            backend,
            index,
            software,
            unified_memory,
            limits: target.limits,
            obstacle,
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

/// Why a back end cannot be used here.
#[derive(Clone, Debug)]
pub(crate) struct Missing {
    pub reason: String,
    pub cure: String,
    /// Whether the back end has seen a GPU, which it cannot use.
    pub has_gpu: bool,
}

impl Missing {
    pub fn new(reason: impl Into<String>, cure: impl Into<String>) -> Missing {
        Missing { reason: reason.into(), cure: cure.into(), has_gpu: false }
    }

    #[cfg(feature = "cuda")]
    pub fn despite_a_gpu(self) -> Missing {
        Missing { has_gpu: true, ..self }
    }

    #[cfg(not(all(feature = "cpu", feature = "cuda", feature = "wgpu")))]
    pub fn feature(name: &str) -> Missing {
        let reason = format!("this build of kernweld has no {name} back end");
        Missing::new(reason, format!("build with the cargo feature `{name}`"))
    }
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.reason, self.cure)
    }
}

/// An environment variable. An empty one counts as unset.
pub(crate) fn setting(name: &str) -> Option<String> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
}
