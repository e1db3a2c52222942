//! What CUDA and WGSL have in common: one thread's statements, in a language with braces.

use super::lines::Lines;
use crate::Arena;
use crate::ir::{Access, Fence, Kernel, Op, Stmt, StmtKind, Type, Value};

/// How one language spells things. A guard is already dealt with when an access reaches these.
pub(super) trait Dialect {
    /// The start of a declaration, up to its `=`.
    fn declare(&self, name: Value, ty: Type, mutable: bool) -> String;

    /// An expression for an operation, after any statements that it needs. `None` only if the result is not `used`.
    fn expression(&self, out: &mut Lines, result: Value, op: Op, used: bool) -> Option<String>;

    /// Expressions for the cells of a wide load. `name` is free to use.
    fn load_wide(&self, out: &mut Lines, access: Access, name: &str) -> Vec<String>;

    /// Stores one value, or a wide access's several.
    fn store(&self, out: &mut Lines, access: Access, values: &[Value]);

    /// A language that has no such hint leaves it out.
    fn prefetch(&self, _out: &mut Lines, _access: Access) {}

    fn barrier(&self, fence: Fence) -> &'static str;

    fn zero(&self, ty: Type) -> String;

    /// Lines to put before a branch or loop, where its threads part ways, and after it. `position` is free to name with.
    fn around(&self, _stmt: &Stmt, _condition: Value, _position: usize) -> Option<[String; 3]> {
        None
    }
}

pub(super) fn print_body(kernel: &Kernel, dialect: &impl Dialect, out: &mut Lines) {
    Printer { kernel, dialect, out, used: kernel.used_values() }.block(&kernel.body);
}

struct Printer<'a, D> {
    kernel: &'a Kernel,
    dialect: &'a D,
    out: &'a mut Lines,
    used: Arena<Value, bool>,
}

impl<D: Dialect> Printer<'_, D> {
    fn bind(&mut self, name: Value, mutable: bool, expression: impl std::fmt::Display) {
        self.out.line(format!("{} = {expression};", self.dialect.declare(name, self.kernel.types[name], mutable)));
    }

    fn variable(&mut self, name: Value) {
        self.bind(name, true, self.dialect.zero(self.kernel.types[name]));
    }

    fn block(&mut self, block: &[Stmt]) {
        block.iter().for_each(|stmt| self.stmt(stmt));
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let around = |printer: &Self, condition| printer.dialect.around(stmt, condition, printer.out.text.len());
        let extra = |out: &mut Lines, lines: &Option<[String; 3]>, which: usize| {
            lines.iter().for_each(|lines| out.line(&lines[which]))
        };
        match &stmt.kind {
            StmtKind::Barrier(fence) => self.out.line(self.dialect.barrier(*fence)),
            StmtKind::If(branch) => {
                let lines = around(self, branch.condition);
                branch.merges.iter().for_each(|merge| self.variable(merge.result));
                (0..2).for_each(|which| extra(self.out, &lines, which));
                self.out.line(format!("if ({}) {{", branch.condition));
                self.block(&branch.then);
                branch.merges.iter().for_each(|merge| self.out.line(format!("{} = {};", merge.result, merge.then)));
                if !branch.otherwise.is_empty() || !branch.merges.is_empty() {
                    self.out.line("} else {");
                    self.block(&branch.otherwise);
                    branch
                        .merges
                        .iter()
                        .for_each(|merge| self.out.line(format!("{} = {};", merge.result, merge.otherwise)));
                }
                self.out.line("}");
                extra(self.out, &lines, 2);
            }
            StmtKind::Loop(repeat) => {
                let lines = around(self, repeat.condition);
                repeat.carried.iter().for_each(|carry| self.bind(carry.result, true, carry.initial));
                extra(self.out, &lines, 0);
                self.out.line("for (;;) {");
                repeat.carried.iter().for_each(|carry| self.bind(carry.current, false, carry.result));
                self.block(&repeat.test);
                extra(self.out, &lines, 1);
                self.out.line(format!("if (!{}) {{ break; }}", repeat.condition));
                self.block(&repeat.body);
                repeat.carried.iter().for_each(|carry| self.out.line(format!("{} = {};", carry.result, carry.next)));
                self.out.line("}");
                extra(self.out, &lines, 2);
            }
            leaf => self.leaf(leaf),
        }
    }

    fn leaf(&mut self, kind: &StmtKind) {
        let guard = kind.access().and_then(|access| access.guard);
        let results = match kind {
            StmtKind::Let(value, _) => std::slice::from_ref(value),
            StmtKind::LoadWide(values, _) => values,
            _ => &[],
        };
        if let Some(guard) = guard {
            results.iter().for_each(|&result| self.variable(result));
            self.out.line(format!("if ({guard}) {{"));
        }
        let expressions = match kind {
            StmtKind::Let(value, op) => {
                self.dialect.expression(self.out, *value, *op, self.used[*value]).into_iter().collect()
            }
            StmtKind::LoadWide(values, access) => {
                self.dialect.load_wide(self.out, *access, &format!("wide_{}", values[0]))
            }
            StmtKind::Store(access, value) => {
                self.dialect.store(self.out, *access, &[*value]);
                Vec::new()
            }
            StmtKind::Prefetch(access) => {
                self.dialect.prefetch(self.out, *access);
                Vec::new()
            }
            StmtKind::StoreWide(access, values) => {
                self.dialect.store(self.out, *access, values);
                Vec::new()
            }
            _ => Vec::new(),
        };
        for (&result, expression) in results.iter().zip(expressions) {
            match guard {
                Some(_) => self.out.line(format!("{result} = {expression};")),
                None => self.bind(result, false, expression),
            }
        }
        if guard.is_some() {
            self.out.line("}");
        }
    }
}
