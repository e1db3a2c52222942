//! Refuses, by name and at its line, what the device lacks.

use crate::diagnostic::{Diagnostic, Result, Span};
use crate::graph::Function;
use crate::ir::{AtomicOp, Binary, Builtin, Fence, Kernel, Memory, Op, StmtKind, Type, Unary, walk};
use crate::target::{Limits, Target};

fn too_much(span: Span, what: String, limit: impl std::fmt::Display, target: &Target) -> Result<()> {
    Err(Diagnostic::unsupported(span, format!("{what}, and the limit of {} is {limit}", target.name)))
}

pub(super) fn check_workgroup_size(function: &Function, target: &Target) -> Result<()> {
    let (size, limits) = (function.kernel.workgroup.unwrap_or([1; 3]), &target.limits);
    let threads = size.iter().fold(1_u128, |product, &extent| product * u128::from(extent));
    if threads > limits.max_workgroup_threads.into() {
        let what = format!("the workgroup size of `{}` is {threads} threads", function.name);
        return too_much(function.span, what, limits.max_workgroup_threads, target);
    }
    if size.iter().zip(limits.max_workgroup_size).any(|(&extent, limit)| extent > limit) {
        let what = format!("the workgroup size of `{}` is {size:?}", function.name);
        return too_much(function.span, what, format!("{:?}", limits.max_workgroup_size), target);
    }
    Ok(())
}

pub(super) fn check_kernel(kernel: &Kernel, function: &Function, target: &Target) -> Result<()> {
    let limits = &target.limits;
    let first_use = |wanted: fn(&Memory) -> bool| {
        let mut span = Span::NONE;
        walk(&kernel.body, &mut |stmt| {
            if stmt.kind.access().is_some_and(|access| wanted(&kernel.memories[access.memory])) {
                span = span.or(stmt.span);
            }
        });
        span.or(function.span)
    };
    if kernel.workgroup_bytes() > limits.max_workgroup_memory_bytes.into() {
        let what = format!("`{}` needs {} bytes of workgroup memory", function.name, kernel.workgroup_bytes());
        return too_much(
            first_use(|memory| matches!(memory, Memory::Workgroup { .. })),
            what,
            limits.max_workgroup_memory_bytes,
            target,
        );
    }
    if kernel.private_bytes() > limits.max_private_memory_bytes.into() {
        let what =
            format!("`{}` needs {} bytes of private memory in each thread", function.name, kernel.private_bytes());
        return too_much(
            first_use(|memory| matches!(memory, Memory::Private { .. })),
            what,
            limits.max_private_memory_bytes,
            target,
        );
    }

    let mut used = kernel.types.table(false);
    walk(&kernel.body, &mut |stmt| stmt.kind.for_each_operand(|operand| used[operand] = true));
    // A constant stands where it was first seen, which may be far from its use.
    let mut missing: Option<(bool, Span, String)> = None;
    walk(&kernel.body, &mut |stmt| {
        let feature = match stmt.kind {
            StmtKind::Barrier(Fence::Subgroup) if !limits.subgroups => Some("subgroup operations".into()),
            StmtKind::Barrier(Fence::Subgroup) if !limits.subgroup_barriers => Some("subgroup barriers".into()),
            StmtKind::Let(value, op) => missing_feature(kernel, op, kernel.types[value], used[value], limits),
            _ => None,
        };
        let is_leaf = matches!(stmt.kind, StmtKind::Let(_, Op::Const(_) | Op::Param(_)));
        if let Some(feature) = feature.filter(|_| missing.as_ref().is_none_or(|(leaf, ..)| *leaf && !is_leaf)) {
            missing = Some((is_leaf, stmt.span.or(function.span), feature));
        }
    });
    match missing {
        Some((_, span, feature)) => Err(Diagnostic::unsupported(
            span,
            format!("`{}` uses {feature}, which {} lacks", function.name, target.name),
        )),
        None => Ok(()),
    }
}

fn missing_feature(kernel: &Kernel, op: Op, ty: Type, used: bool, limits: &Limits) -> Option<String> {
    let is_wide_integer = matches!(ty, Type::I64 | Type::U64);
    match op {
        _ if ty == Type::F64 && !limits.f64 => Some(ty.to_string()),
        Op::Unary(Unary::InverseSqrt, _) => None,
        Op::Unary(name, _) if ty == Type::F64 && !op.is_exact() && !limits.f64_functions => {
            Some(format!("{name} on f64"))
        }
        Op::Binary(name, ..) if ty == Type::F64 && !op.is_exact() && !limits.f64_functions => {
            Some(format!("{name} on f64"))
        }
        Op::Atomic(AtomicOp::Apply(Binary::Min | Binary::Max), access, _)
            if limits.int64_atomic_min_max && !used && matches!(kernel.memories[access.memory], Memory::Binding(_)) =>
        {
            None
        }
        Op::AtomicLoad(_) | Op::Atomic(..) | Op::CompareExchange { .. } if is_wide_integer && !limits.int64_atomics => {
            Some(format!("this atomic on {ty}"))
        }
        Op::Subgroup(..)
        | Op::Builtin(Builtin::SubgroupLane | Builtin::SubgroupSize | Builtin::SubgroupId | Builtin::SubgroupCount)
            if !limits.subgroups =>
        {
            Some("subgroup operations".into())
        }
        Op::Subgroup(..) if ty.size() == 8 && !limits.subgroups_64 => Some(format!("subgroup operations on {ty}")),
        _ => None,
    }
}
