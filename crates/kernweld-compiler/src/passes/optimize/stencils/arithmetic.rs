//! What a piece computes at one position, without the indices and accesses that a tile replaces.

use crate::analysis::operations;
use crate::ir::{Binary, Kernel, Op, Stmt, StmtKind, Type, Unary, walk};

/// The share of its cost that counts for a statement that all the elements of a thread's block have in common.
const SHARED: f64 = 0.2;

#[derive(Clone, Copy, Default)]
pub struct Arithmetic {
    pub operations: f64,
    /// Its roots, and its divisions by variables. An exact one has a branch, which nothing is scheduled across.
    pub branches: f64,
    /// Whether the position decides anything but indices.
    pub tests_position: bool,
}

impl Arithmetic {
    pub(super) fn of(kernel: &Kernel) -> Arithmetic {
        let (mut all, definitions) = (Arithmetic::default(), kernel.definitions());
        // Which values follow from the position alone, and which are the same at every position.
        let (mut is_positional, mut is_uniform) = (kernel.types.table(false), kernel.types.table(false));
        walk(&kernel.body, &mut |Stmt { kind, .. }| {
            let (mut follows, mut is_shared, mut tests) = (true, !kind.writes(), false);
            kind.for_each_operand(|used| {
                (follows, is_shared) = (follows && is_positional[used], is_shared && is_uniform[used]);
                tests |= is_positional[used] && kernel.types[used] == Type::Bool;
            });
            let share = if is_shared { SHARED } else { 1.0 };
            if let StmtKind::Let(value, op) = *kind {
                let is_float = kernel.types[value].is_float();
                is_uniform[value] = is_shared && !matches!(op, Op::Builtin(_));
                is_positional[value] = follows && op.is_pure() && !matches!(op, Op::Param(_)) && !is_float;
                if is_positional[value] {
                    return;
                }
                let branches = match op {
                    Op::Binary(Binary::Div, _, by) => is_float && !matches!(definitions[by], Some(Op::Const(_))),
                    _ => matches!(op, Op::Unary(Unary::Sqrt, _)),
                };
                all.branches += if branches { share } else { 0.0 };
            }
            all.tests_position |= tests;
            let is_free = kind.access().is_some() && !kind.is_atomic() || matches!(kind, StmtKind::If(_));
            all.operations += if is_free { 0.0 } else { share * operations(kind, kernel) };
        });
        all
    }
}
