//! One call of a kernel, whose buffers can change.

use std::ffi::c_void;
use std::ptr::null_mut;

use cudarc::driver::sys;
use kernweld_compiler::Arena;
use kernweld_compiler::plan::{AllocationId, Launch, Word};

use super::Kernels;
use super::modules::Function;

/// Where each allocation is on the device.
pub(super) type Addresses = Arena<AllocationId, u64>;

/// Every argument of our kernels takes 8 bytes.
#[derive(Clone, Copy)]
pub(super) enum Argument {
    Value(u64),
    /// So many bytes into an allocation.
    Address(AllocationId, u64),
}

impl From<Word> for Argument {
    fn from(word: Word) -> Argument {
        Argument::Address(word.allocation, 4 * u64::from(word.index))
    }
}

pub(super) struct Call {
    function: Function,
    grid: [u32; 3],
    block: [u32; 3],
    arguments: Vec<Argument>,
    values: Vec<u64>,
    /// To each of `values`.
    pointers: Vec<*mut c_void>,
}

// SAFETY: the pointers are into its own vector.
unsafe impl Send for Call {}

impl Call {
    pub fn new(function: &Function, grid: [u32; 3], block: [u32; 3], arguments: Vec<Argument>) -> Call {
        Call { function: function.clone(), grid, block, arguments, values: Vec::new(), pointers: Vec::new() }
    }

    /// `params` is the address of the launch's params.
    pub fn of_launch(launch: &Launch, params: u64, kernels: &Kernels) -> Call {
        let bindings = launch.bindings.iter().map(|&allocation| Argument::Address(allocation, 0));
        let fixed =
            launch.grid.map(|count| count.fixed().unwrap_or_else(|| unreachable!("a CUDA plan's grids are fixed")));
        let block = kernels.plan.kernels[launch.kernel].workgroup.unwrap_or([1; 3]);
        let arguments = std::iter::once(Argument::Value(params)).chain(bindings).collect();
        Call::new(&kernels.functions[launch.kernel], fixed, block, arguments)
    }

    /// Says whether anything changed.
    pub fn bind(&mut self, addresses: &Addresses) -> bool {
        let values = self.arguments.iter().map(|argument| match *argument {
            Argument::Value(value) => value,
            Argument::Address(allocation, offset) => addresses[allocation] + offset,
        });
        let changes = !values.clone().eq(self.values.iter().copied());
        if changes {
            self.values = values.collect();
            self.pointers = self.values.iter_mut().map(|value| std::ptr::from_mut(value).cast()).collect();
        }
        changes
    }

    /// It points into `self`. The driver copies what it points to.
    pub fn params(&mut self) -> sys::CUDA_KERNEL_NODE_PARAMS {
        sys::CUDA_KERNEL_NODE_PARAMS {
            func: self.function.handle,
            gridDimX: self.grid[0],
            gridDimY: self.grid[1],
            gridDimZ: self.grid[2],
            blockDimX: self.block[0],
            blockDimY: self.block[1],
            blockDimZ: self.block[2],
            sharedMemBytes: 0,
            kernelParams: self.pointers.as_mut_ptr(),
            extra: null_mut(),
            kern: null_mut(),
            ctx: null_mut(),
        }
    }

    /// # Safety
    /// It is bound to memory that outlives the launch.
    pub unsafe fn launch(&mut self, stream: sys::CUstream) -> sys::CUresult {
        let ([x, y, z], [width, height, depth], arguments) = (self.grid, self.block, self.pointers.as_mut_ptr());
        // SAFETY: the arguments match the emitted signature.
        unsafe {
            sys::cuLaunchKernel(self.function.handle, x, y, z, width, height, depth, 0, stream, arguments, null_mut())
        }
    }
}
