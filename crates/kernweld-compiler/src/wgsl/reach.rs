//! Which of a module's declarations an entry point can reach.

use std::collections::BTreeSet;

use naga::{ArraySize, Block, Expression, GlobalVariable, Handle, Override, Statement, TypeInner};

#[derive(Default)]
pub(super) struct Reach {
    pub globals: BTreeSet<Handle<GlobalVariable>>,
    pub overrides: BTreeSet<Handle<Override>>,
}

impl Reach {
    pub fn of(module: &naga::Module, entry: &naga::EntryPoint) -> Reach {
        let mut reach = Reach::default();
        let (mut functions, mut called) = (vec![&entry.function], BTreeSet::new());
        while let Some(function) = functions.pop() {
            for (_, expression) in function.expressions.iter() {
                match *expression {
                    Expression::GlobalVariable(global) => drop(reach.globals.insert(global)),
                    Expression::Override(handle) => drop(reach.overrides.insert(handle)),
                    _ => {}
                }
            }
            each_statement(&function.body, &mut |statement, _| match *statement {
                Statement::Call { function, .. } if called.insert(function) => {
                    functions.push(&module.functions[function]);
                }
                _ => {}
            });
        }

        let mut pending: Vec<_> = entry.workgroup_size_overrides.into_iter().flatten().flatten().collect();
        for &global in &reach.globals {
            let global = &module.global_variables[global];
            pending.extend(global.init);
            if let TypeInner::Array { size: ArraySize::Pending(length), .. } = module.types[global.ty].inner {
                reach.overrides.insert(length);
            }
        }
        pending.extend(reach.overrides.iter().filter_map(|&handle| module.overrides[handle].init));
        let mut seen = BTreeSet::new();
        while let Some(handle) = pending.pop() {
            match module.global_expressions[handle] {
                _ if !seen.insert(handle) => {}
                Expression::Override(handle) => {
                    reach.overrides.insert(handle);
                    pending.extend(module.overrides[handle].init);
                }
                ref other => pending.extend(operands(other)),
            }
        }
        reach
    }
}

/// The operands of an expression that is made of constants and overrides.
pub(super) fn operands(expression: &Expression) -> Vec<Handle<Expression>> {
    match *expression {
        Expression::Compose { ref components, .. } => components.clone(),
        Expression::AccessIndex { base: a, .. }
        | Expression::Splat { value: a, .. }
        | Expression::Swizzle { vector: a, .. }
        | Expression::Unary { expr: a, .. }
        | Expression::Relational { argument: a, .. }
        | Expression::As { expr: a, .. }
        | Expression::Bitcast { expr: a, .. } => vec![a],
        Expression::Access { base: a, index: b } | Expression::Binary { left: a, right: b, .. } => vec![a, b],
        Expression::Select { condition, accept, reject } => vec![condition, accept, reject],
        Expression::Math { arg, arg1, arg2, arg3, .. } => [Some(arg), arg1, arg2, arg3].into_iter().flatten().collect(),
        _ => Vec::new(),
    }
}

pub(super) fn inner_blocks(statement: &Statement) -> Vec<&Block> {
    match statement {
        Statement::Block(block) => vec![block],
        Statement::If { accept, reject, .. } => vec![accept, reject],
        Statement::Switch { cases, .. } => cases.iter().map(|case| &case.body).collect(),
        Statement::Loop { body, continuing, .. } => vec![body, continuing],
        _ => Vec::new(),
    }
}

/// Visits the statements at every depth, in no particular order.
pub(super) fn each_statement<'a>(block: &'a Block, visit: &mut impl FnMut(&'a Statement, naga::Span)) {
    let mut blocks = vec![block];
    while let Some(block) = blocks.pop() {
        for (statement, &span) in block.span_iter() {
            visit(statement, span);
            blocks.extend(inner_blocks(statement));
        }
    }
}
