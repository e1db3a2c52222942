//! What the compiler knows of a device. It is all data, so any device's plan can be made anywhere.
//!
//! `kernweld` exports [`Limits`], so its fields, methods and constants are public API.

use serde::Serialize;

/// What a device can do. To plan within less, change the fields of a copy, and give that in the options.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Limits {
    /// Buffers in one launch.
    pub max_bindings: u32,
    /// Bytes in one buffer.
    pub max_buffer_bytes: u64,
    /// Bytes of workgroup memory in one launch.
    pub max_workgroup_memory_bytes: u32,
    /// Bytes of private arrays in one thread.
    pub max_private_memory_bytes: u32,
    /// Threads in one workgroup.
    pub max_workgroup_threads: u32,
    /// Threads along each axis of a workgroup.
    pub max_workgroup_size: [u32; 3],
    /// Workgroups along each axis of a grid. Larger grids run too: kernweld folds them.
    pub max_workgroups: [u32; 3],
    /// Whether kernels may use `f64`.
    pub f64: bool,
    /// Whether kernels may use `exp`, `sin` and the like on `f64`, as those in Rust can.
    pub f64_functions: bool,
    /// Whether kernels may use `atomicMin` and `atomicMax` on 64-bit buffer elements, without the old value.
    pub int64_atomic_min_max: bool,
    /// Whether kernels may use every 64-bit atomic.
    pub int64_atomics: bool,
    /// Whether kernels may use subgroup operations.
    pub subgroups: bool,
    /// Whether those may take 64-bit operands.
    pub subgroups_64: bool,
    /// Whether kernels may use subgroup barriers.
    pub subgroup_barriers: bool,
}

/// The limits of the `cpu` and `reference` devices.
pub const HOST: Limits = Limits {
    max_bindings: 4096,
    max_buffer_bytes: 1 << 35,
    max_workgroup_memory_bytes: 1 << 20,
    max_private_memory_bytes: 1 << 18,
    max_workgroup_threads: 1024,
    max_workgroup_size: [1024; 3],
    max_workgroups: [u32::MAX; 3],
    f64: true,
    f64_functions: true,
    int64_atomic_min_max: true,
    int64_atomics: true,
    subgroups: true,
    subgroups_64: true,
    subgroup_barriers: true,
};

/// The limits of every NVIDIA GPU through CUDA.
pub const CUDA: Limits = Limits {
    // A kernel's arguments take at most 4 KB.
    max_bindings: 500,
    max_workgroup_memory_bytes: 48 << 10,
    max_workgroup_size: [1024, 1024, 64],
    max_workgroups: [i32::MAX as u32, 65535, 65535],
    ..HOST
};

/// The limits of a typical desktop GPU through wgpu.
pub const WGPU: Limits = Limits {
    max_bindings: 64,
    max_buffer_bytes: i32::MAX as u64 & !15,
    max_workgroups: [65535; 3],
    f64_functions: false,
    ..CUDA
};

/// The limits of a typical GPU through wgpu's DX12 back end.
pub const DX12: Limits = Limits { max_workgroup_memory_bytes: 32 << 10, f64: false, subgroup_barriers: false, ..WGPU };

impl Limits {
    /// What every Apple GPU can do through wgpu, from the M1 on.
    pub const APPLE: Limits = Limits {
        // wgpu leaves 29 slots, and the params take one.
        max_bindings: 28,
        max_buffer_bytes: u32::MAX as u64 & !15,
        max_workgroup_memory_bytes: 32 << 10,
        max_workgroups: [65535; 3],
        f64: false,
        f64_functions: false,
        int64_atomic_min_max: false,
        int64_atomics: false,
        subgroups_64: false,
        ..HOST
    };

    /// What both devices can do.
    #[must_use]
    pub fn within(self, other: Limits) -> Limits {
        let each = |a: [u32; 3], b: [u32; 3]| [0, 1, 2].map(|axis| a[axis].min(b[axis]));
        Limits {
            max_bindings: self.max_bindings.min(other.max_bindings),
            max_buffer_bytes: self.max_buffer_bytes.min(other.max_buffer_bytes),
            max_workgroup_memory_bytes: self.max_workgroup_memory_bytes.min(other.max_workgroup_memory_bytes),
            max_private_memory_bytes: self.max_private_memory_bytes.min(other.max_private_memory_bytes),
            max_workgroup_threads: self.max_workgroup_threads.min(other.max_workgroup_threads),
            max_workgroup_size: each(self.max_workgroup_size, other.max_workgroup_size),
            max_workgroups: each(self.max_workgroups, other.max_workgroups),
            f64: self.f64 && other.f64,
            f64_functions: self.f64_functions && other.f64_functions,
            int64_atomic_min_max: self.int64_atomic_min_max && other.int64_atomic_min_max,
            int64_atomics: self.int64_atomics && other.int64_atomics,
            subgroups: self.subgroups && other.subgroups,
            subgroups_64: self.subgroups_64 && other.subgroups_64,
            subgroup_barriers: self.subgroup_barriers && other.subgroup_barriers,
        }
    }
}

/// How a back end runs a plan, which decides the plan's form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    /// The host runs each launch to its end and can read memory between them. Free kernels and dynamic grids stay.
    Host,
    /// Every kernel has a workgroup size and a fixed grid. Loops end on the device.
    Cuda,
    /// As `Cuda`, but the host records iterations ahead, so the launches of an `until` loop test a flag.
    Wgpu,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// What messages call the device.
    pub name: String,
    pub machine: Machine,
    pub limits: Limits,
    /// Whether a multiply and an add are cheaper as one operation.
    pub fma: bool,
    /// How many threads keep the device busy. Past that, each thread takes several elements.
    pub resident_threads: u32,
    /// Whether a CPU's vectors have 512 bits.
    pub has_wide_vectors: bool,
}

impl Target {
    /// What one CPU core counts for in `resident_threads`: about one workgroup.
    pub const THREADS_PER_CORE: u32 = 256;

    /// A typical device of its kind.
    pub fn new(name: impl Into<String>, machine: Machine, limits: Limits) -> Target {
        let resident_threads = if machine == Machine::Host { 4 * Target::THREADS_PER_CORE } else { 1 << 17 };
        Target { name: name.into(), machine, limits, fma: true, resident_threads, has_wide_vectors: true }
    }
}
