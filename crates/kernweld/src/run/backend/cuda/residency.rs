//! How much of the GPU a launch fills, by the driver's own calculator.

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUfunction_attribute as Property};
use kernweld_compiler::plan::Launch;

use super::Kernels;
use super::context::refused;
use crate::Result;
use crate::run::driver::Residency;

pub(super) fn of(Kernels { context, plan, functions, .. }: &Kernels, launch: &Launch) -> Result<Residency> {
    let (function, threads) =
        (functions[launch.kernel].handle, plan.kernels[launch.kernel].workgroup.unwrap_or([1; 3]));
    let (threads, mut found) = (threads.iter().product::<u32>(), [0; 3]);
    let [groups_per_core, registers, local_bytes] = found.each_mut();
    let _entered = context.enter()?;
    // SAFETY: the function is loaded, and the pointers are to live integers.
    unsafe {
        context.check(sys::cuOccupancyMaxActiveBlocksPerMultiprocessor(
            groups_per_core,
            function,
            threads as i32,
            0,
        ))?;
        context.check(sys::cuFuncGetAttribute(registers, Property::CU_FUNC_ATTRIBUTE_NUM_REGS, function))?;
        context.check(sys::cuFuncGetAttribute(local_bytes, Property::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, function))?;
    }
    let attribute = |attribute| super::attribute(context.device, attribute).map(f64::from).map_err(refused);
    let cores = attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
    let room = attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?;
    let groups: f64 = launch.grid.iter().filter_map(|count| count.fixed()).map(f64::from).product();
    let share = |groups_per_core: f64| groups_per_core * f64::from(threads.next_multiple_of(32)) / room;
    Ok(Residency {
        occupancy: share(f64::from(*groups_per_core).min(groups / cores)),
        most_occupancy: share(f64::from(*groups_per_core)),
        registers: *registers as u32,
        local_bytes: *local_bytes as u32,
    })
}
