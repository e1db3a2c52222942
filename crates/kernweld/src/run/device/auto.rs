//! What `auto` opens, and what it says of the devices that it passes over.

use std::path::Path;

use super::Device;
use crate::compile::Missing;
use crate::run::cache::Cache;
use crate::run::driver::Found;
use crate::{Backend, DeviceInfo, Error, ErrorKind, Result};

/// The makers of GPUs, by their PCI ids, with the back end that suits each best on Linux.
const MAKERS: [(&str, &str, Backend); 3] =
    [("0x10de", "NVIDIA", Backend::Cuda), ("0x1002", "AMD", Backend::Vulkan), ("0x8086", "Intel", Backend::Vulkan)];

pub(super) const INTERPRETING: &str = "using the interpreter, which is very slow";

/// The first device that opens, other than a GPU driver in software.
pub(super) fn choose(cache: Cache) -> Result<Device> {
    let (mut warnings, mut absent) = (Vec::new(), Vec::new());
    for backend in Backend::ALL {
        if backend == Backend::Cpu && warnings.is_empty() {
            warnings.extend(gpu_without_a_driver("/sys/bus/pci/devices".as_ref(), &absent));
        }
        let found = backend.find(&cache).unwrap_or_else(|missing| {
            match backend {
                Backend::Cpu => warnings.push(format!("{INTERPRETING}: {missing}")),
                _ if missing.has_gpu => warnings.push(format!("{backend} was passed over: {missing}")),
                _ => absent.push((backend, missing)),
            }
            Vec::new()
        });
        let has_several = found.len() > 1;
        for (index, Found { hardware, open }) in found.into_iter().enumerate() {
            if hardware.software {
                absent.push((backend, Missing::new("its only driver runs in software", "install the GPU's own")));
                continue;
            }
            match open() {
                Ok(driver) => {
                    let lines: Vec<String> = warnings.iter().map(|warning| warning.replace('\n', " ")).collect();
                    return Ok(Device::new(
                        driver,
                        DeviceInfo::new(backend, index, hardware),
                        cache,
                        Some(lines.join("\n")),
                    ));
                }
                Err(error) if has_several => warnings.push(format!("{backend}:{index} was passed over: {error}")),
                Err(error) => warnings.push(format!("{backend} was passed over: {error}")),
            }
        }
    }
    Err(Error::new(ErrorKind::Bug, "not even the interpreter opened"))
}

/// No back end sees a GPU that has no driver, but Linux lists it. Windows and macOS bring their own drivers.
fn gpu_without_a_driver(pci_devices: &Path, absent: &[(Backend, Missing)]) -> Option<String> {
    let read = |device: &Path, name| std::fs::read_to_string(device.join(name)).unwrap_or_default();
    let devices = pci_devices.read_dir().ok()?.flatten().map(|entry| entry.path());
    let displays = devices.filter(|device| read(device, "class").starts_with("0x03"));
    let vendors: Vec<String> = displays.map(|device| read(&device, "vendor")).collect();
    let (_, maker, backend) = MAKERS.iter().find(|(id, ..)| vendors.iter().any(|vendor| vendor.trim() == *id))?;
    let (_, missing) = absent.iter().find(|(other, _)| other == backend)?;
    Some(format!("this machine has an {maker} GPU, but {backend} was passed over: {missing}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_without_a_driver_is_named_with_its_cure() {
        let folder = tempfile::tempdir().unwrap();
        let absent =
            [(Backend::Cuda, Missing::new("no CUDA", "get it")), (Backend::Vulkan, Missing::new("none", "get one"))];
        let plug_in = |slot: &str, class: &str, vendor: &str| {
            let device = folder.path().join(slot);
            std::fs::create_dir(&device).unwrap();
            std::fs::write(device.join("class"), format!("{class}\n")).unwrap();
            std::fs::write(device.join("vendor"), format!("{vendor}\n")).unwrap();
            gpu_without_a_driver(folder.path(), &absent).unwrap_or_default()
        };
        assert_eq!(plug_in("an Intel bridge", "0x060000", "0x8086"), "");
        assert_eq!(plug_in("a server's console", "0x030000", "0x1a03"), "");
        let amd = plug_in("amd", "0x030000", "0x1002");
        assert_eq!(amd, "this machine has an AMD GPU, but vulkan was passed over: none; get one");
        assert!(
            plug_in("nvidia", "0x030200", "0x10de").ends_with("NVIDIA GPU, but cuda was passed over: no CUDA; get it")
        );
    }
}
