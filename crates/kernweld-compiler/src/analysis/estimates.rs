//! What statements and accesses cost, in simple operations. Only the cost model and the profiler use these.

use rustc_hash::FxHashMap;

use super::{Form, Site, Sites, is_index};
use crate::ir::{Binary, Builtin, Kernel, Op, StmtKind, Unary, Value};

/// What a load or a store costs.
pub const ACCESS_OPERATIONS: f64 = 2.0;

/// The threads in a CPU's vector.
pub const LANES_PER_CORE: f64 = 16.0;
/// The edge rules that a stride is followed through: the two of a clamp, for a stencil of a stencil.
const EDGE_RULES: u32 = 4;
/// What a CPU adds for an access whose lanes may be anywhere.
const GATHER: f64 = 16.0;
/// What it adds for an access whose neighbouring lanes share cells, which takes a prefetch and a permutation.
const UPSAMPLING: f64 = 3.0;

/// Cells that are fewer apart are taken to be in one row.
const MIN_ROW: i64 = 64;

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

/// A short stride takes a CPU a load and a shuffle for each further vector, and a long one a gather.
fn shuffles_for(stride: i64) -> f64 {
    match stride {
        -1..=1 => 0.0,
        2..=4 => 2.0 * (stride - 1) as f64,
        _ => GATHER,
    }
}

impl Sites {
    /// What a CPU adds for one thread's accesses, since its vectors hold neighbours along x.
    pub fn shuffles(&self) -> f64 {
        let divides_x = |atom: Value| match self.facts.op(atom) {
            Some(Op::Binary(Binary::Div, a, by)) => {
                self.facts.constant(by).is_some_and(|by| (by as f64) < LANES_PER_CORE)
                    && self.stride(&self.facts.form(a), EDGE_RULES) != 0
            }
            _ => false,
        };
        let added = |site: &Site| match self.stride(&site.index, EDGE_RULES) {
            0 if site.index.atoms().any(divides_x) => site.frequency * UPSAMPLING,
            stride => site.frequency * shuffles_for(stride),
        };
        self.sites.iter().map(added).sum::<f64>() + self.gathers_at_ends()
    }

    /// The part of that for clamps and wraps, which take a gather in the vector at each end of a row.
    pub fn gathers_at_ends(&self) -> f64 {
        let at_ends = (2.0 * LANES_PER_CORE / self.domain.range(Builtin::GlobalId(0)).count() as f64).min(1.0);
        let added = |site: &Site| match self.stride(&site.index, EDGE_RULES) {
            stride if stride == self.stride(&site.index, 0) => 0.0,
            stride => site.frequency * (GATHER - shuffles_for(stride)),
        };
        at_ends * self.sites.iter().map(added).sum::<f64>()
    }

    /// How much an index grows from one thread to the next along x, away from the edges of so many clamps and wraps.
    pub fn stride(&self, index: &Form, edge_rules: u32) -> i64 {
        self.stride_along(0, index, edge_rules)
    }

    /// The same along y.
    pub fn row_stride(&self, index: &Form, follows_edge_rules: bool) -> i64 {
        self.stride_along(1, index, if follows_edge_rules { EDGE_RULES } else { 0 })
    }

    fn stride_along(&self, axis: u8, index: &Form, edge_rules: u32) -> i64 {
        let of_atom = |atom: Value| {
            let inside = |value: Value| self.stride_along(axis, &self.facts.form(value), edge_rules - 1);
            match self.facts.op(atom) {
                Some(Op::Builtin(Builtin::GlobalId(own) | Builtin::LocalId(own))) if own == axis => 1,
                _ if edge_rules == 0 => 0,
                Some(Op::Binary(Binary::Min | Binary::Max, a, b) | Op::Select(_, a, b)) => inside(a).max(inside(b)),
                Some(Op::Binary(Binary::Rem, a, _)) => inside(a),
                _ => 0,
            }
        };
        let terms =
            index.terms().iter().filter_map(|&(term, scale)| Some(scale.wrapping_mul(of_atom(term.as_atom()?))));
        terms.fold(0, i64::wrapping_add)
    }

    /// What a GPU adds for strided accesses. Its cache serves a warp one line at a time, in the time of four
    /// operations. Cells that are aligned for it are taken to go four to an access.
    pub fn cache_line_operations(&self) -> f64 {
        let lines = |site: &Site| {
            let stride = self.stride(&site.index, 0).abs().min(32);
            if site.index.terms().iter().all(|(_, scale)| scale % 4 == 0) { stride / 4 } else { stride }
        };
        self.sites.iter().map(|site| 4.0 * site.frequency * lines(site) as f64).sum()
    }

    /// Whether each access would be aligned for four cells, if its thread took four along x.
    pub fn has_aligned_rows(&self) -> bool {
        let mut scales = self.sites.iter().flat_map(|site| site.index.terms());
        scales.all(|(_, scale)| scale.abs() < MIN_ROW || scale % 4 == 0)
    }

    /// The bytes that one thread loads of the arrays that it reads several rows of, with each row counted once. Rows are told
    /// apart by the parts of an index that take long steps.
    pub fn bytes_of_rows(&self, kernel: &Kernel) -> f64 {
        let mut rows = FxHashMap::default();
        for site in self.sites.iter().filter(|site| !site.writes && kernel.binding_of(site.access.memory).is_some()) {
            let long: Vec<_> = site.index.terms().iter().filter(|(_, scale)| scale.abs() >= MIN_ROW).collect();
            let row = (site.index.constant + MIN_ROW / 2).div_euclid(MIN_ROW);
            let of_array: &mut FxHashMap<_, _> = rows.entry(site.access.memory).or_default();
            of_array.insert((long, row), site.frequency * site.access.ty.size() as f64);
        }
        rows.values().filter(|rows| rows.len() > 1).flat_map(FxHashMap::values).sum()
    }
}
