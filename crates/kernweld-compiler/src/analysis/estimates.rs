//! What statements and accesses cost, in simple operations. Only the cost model and the profiler use these.

use super::{Site, Sites, is_index};
use crate::ir::{Binary, Builtin, Kernel, Op, StmtKind, Unary};

/// What a load or a store costs.
pub const ACCESS_OPERATIONS: f64 = 2.0;

/// What a statement costs, without those inside it.
pub fn operations(kind: &StmtKind, kernel: &Kernel) -> f64 {
    match kind {
        _ if kind.is_atomic() => 20.0,
        _ if kind.access().is_some() => ACCESS_OPERATIONS,
        StmtKind::Let(_, Op::Const(_) | Op::Param(_) | Op::Builtin(_) | Op::Bitcast(_) | Op::Uniform(_)) => 0.0,
        StmtKind::Let(
            _,
            Op::Unary(Unary::Sqrt | Unary::InverseSqrt, _) | Op::Binary(Binary::Div | Binary::Rem, ..),
        ) => 6.0,
        StmtKind::Let(_, op) if !op.is_exact() => 16.0,
        // Most of these end up in an address, for nothing.
        StmtKind::Let(value, Op::Binary(Binary::Add | Binary::Sub | Binary::Mul, ..))
            if is_index(kernel.types[*value]) =>
        {
            0.3
        }
        StmtKind::Let(_, Op::Subgroup(..)) | StmtKind::Barrier(_) => 8.0,
        _ => 1.0,
    }
}

impl Sites {
    /// An estimate of the operations that a CPU adds for one thread's strided accesses, since its vectors hold
    /// neighbours along x. A short stride takes a load and a shuffle for each further vector, and a long one a gather.
    pub fn shuffles(&self) -> f64 {
        const GATHER: f64 = 16.0;
        let along_x = [Builtin::GlobalId(0), Builtin::LocalId(0)].map(|builtin| self.id(builtin));
        let added = |site: &Site| match along_x.iter().flatten().map(|&id| site.index.coefficient(id)).sum() {
            -1..=1_i64 => 0.0,
            stride @ 2..=4 => 2.0 * (stride - 1) as f64,
            _ => GATHER,
        };
        self.sites.iter().map(|site| site.frequency * added(site)).sum()
    }

    /// The same for a GPU, whose cache serves a warp one line at a time, in the time of four operations. Cells whose
    /// stride allows it are taken to go four to an access.
    pub fn cache_turns(&self) -> f64 {
        let lines = |site: &Site| match self.id(Builtin::GlobalId(0)).map_or(0, |id| site.index.coefficient(id).abs()) {
            stride if stride % 4 == 0 => stride.min(32) / 4,
            stride => stride.min(32),
        };
        self.sites.iter().map(|site| 4.0 * site.frequency * lines(site) as f64).sum()
    }
}
