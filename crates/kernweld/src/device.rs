//! Finding and opening devices.

use std::fmt;
use std::sync::Arc;

use kernweld_compiler::target::{Limits, Machine, Target};
use serde::Serialize;

use crate::backend::reference::Reference;
use crate::backend::{Driver, Missing, cpu, cuda, wgpu};
use crate::{Error, ErrorKind, Graph, Options, Plan, Program, Result};

/// A way of running graphs.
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
    const ALL: [Backend; 6] =
        [Backend::Cuda, Backend::Metal, Backend::Vulkan, Backend::Dx12, Backend::Cpu, Backend::Reference];

    /// A typical device of this kind, to make a [`Plan`] for where none is present.
    pub fn typical(self) -> DeviceInfo {
        let (machine, limits) = match self {
            Backend::Cuda => (Machine::Cuda, Limits::CUDA),
            Backend::Metal => (Machine::Wgpu, Limits::APPLE),
            Backend::Vulkan | Backend::Dx12 => (Machine::Wgpu, Limits::WGPU),
            Backend::Cpu | Backend::Reference => (Machine::Host, Limits::HOST),
        };
        DeviceInfo::new(self, 0, Target::new(format!("a typical {self} device"), machine, limits), false)
    }

    fn find(self) -> std::result::Result<Vec<Found>, Missing> {
        let only =
            |target, driver: Arc<dyn Driver>| vec![Found { target, software: false, open: Box::new(|| Ok(driver)) }];
        match self {
            Backend::Cuda => cuda::find(),
            Backend::Metal | Backend::Vulkan | Backend::Dx12 => wgpu::find(self),
            Backend::Cpu => cpu::open().map(|cpu| only(cpu.target(), Arc::new(cpu))),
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
    pub target: Target,
    pub software: bool,
    pub open: Box<dyn FnOnce() -> Result<Arc<dyn Driver>>>,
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
    /// What plans for it have to keep within.
    pub limits: Limits,
    #[serde(skip)]
    pub(crate) target: Target,
}

impl DeviceInfo {
    fn new(backend: Backend, index: usize, target: Target, software: bool) -> DeviceInfo {
        DeviceInfo { name: target.name.clone(), backend, index, software, limits: target.limits, target }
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

/// An open device. Clones share it.
#[derive(Clone)]
pub struct Device {
    driver: Arc<dyn Driver>,
    info: DeviceInfo,
    warning: Option<String>,
}

impl Device {
    /// The best device present: CUDA, else a hardware GPU through wgpu, else the CPU, else the interpreter with a
    /// [warning](Device::warning).
    pub fn auto() -> Result<Device> {
        let mut warning = None;
        for backend in Backend::ALL {
            let hardware = backend.find().map(|found| found.into_iter().enumerate().find(|(_, found)| !found.software));
            match hardware {
                Ok(Some((index, found))) => match Device::from_found(backend, index, found) {
                    Ok(device) => return Ok(Device { warning, ..device }),
                    Err(error) => warning = Some(format!("{backend} was passed over: {error}")),
                },
                Err(Missing { reason, cure }) if backend == Backend::Cpu => {
                    warning = Some(format!("using the interpreter, which is very slow: {reason}; {cure}"));
                }
                _ => {}
            }
        }
        Err(Error::new(ErrorKind::Bug, "not even the interpreter opened"))
    }

    /// Opens `auto`, `cuda`, `metal`, `vulkan`, `dx12`, `cpu` or `reference`. `vulkan:1` picks among several.
    pub fn open(selector: &str) -> Result<Device> {
        if selector == "auto" {
            return Device::auto();
        }
        let (name, index) = selector.split_once(':').unwrap_or((selector, "0"));
        let backend = Backend::ALL.into_iter().find(|backend| backend.to_string() == name);
        let (Some(backend), Ok(index)) = (backend, index.parse::<usize>()) else {
            let known = Backend::ALL.map(|backend| backend.to_string()).join(", ");
            return Err(Error::new(
                ErrorKind::Input,
                format!("there is no device `{selector}`: use auto, {known}, or one of those with `:N`"),
            ));
        };
        let unavailable = |why: String| {
            Error::new(ErrorKind::Unavailable, format!("the device `{selector}` is not available: {why}"))
        };
        let found = backend.find().map_err(|Missing { reason, cure }| unavailable(format!("{reason}; {cure}")))?;
        let count = found.len();
        let found = found
            .into_iter()
            .nth(index)
            .ok_or_else(|| unavailable(format!("{backend} has {count}, counted from 0")))?;
        Device::from_found(backend, index, found)
    }

    /// Every back end, with its devices or the reason that it has none.
    pub fn survey() -> Vec<Availability> {
        let availability = |backend: Backend| match backend.find() {
            Ok(found) => {
                let info =
                    |(index, found): (usize, Found)| DeviceInfo::new(backend, index, found.target, found.software);
                Availability {
                    backend,
                    devices: found.into_iter().enumerate().map(info).collect(),
                    reason: None,
                    cure: None,
                }
            }
            Err(Missing { reason, cure }) => {
                Availability { backend, devices: Vec::new(), reason: Some(reason), cure: Some(cure) }
            }
        };
        Backend::ALL.map(availability).into()
    }

    /// What it is and what it can do.
    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// Why [`Device::auto`] had to settle for this device, if the user should know.
    pub fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
    }

    /// Optimizes a graph, compiles its kernels and allocates its buffers.
    pub fn compile(&self, graph: &Graph) -> Result<Program> {
        self.compile_with(graph, &Options::default())
    }

    /// [`Device::compile`], with options.
    pub fn compile_with(&self, graph: &Graph, options: &Options) -> Result<Program> {
        let plan = Plan::new(graph, &self.info, options)?;
        let executable = crate::stack::with_deep_stack(|| self.driver.load(&plan.inner))?;
        Program::new(plan, executable)
    }

    fn from_found(backend: Backend, index: usize, found: Found) -> Result<Device> {
        Ok(Device {
            driver: (found.open)()?,
            info: DeviceInfo::new(backend, index, found.target, found.software),
            warning: None,
        })
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info.fmt(f)
    }
}
