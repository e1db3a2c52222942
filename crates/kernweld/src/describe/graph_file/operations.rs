//! The `op` nodes.

use kernweld_compiler::diagnostic::{Diagnostic, Result};
use kernweld_compiler::graph::{Operand, Operation, Reduction};

use crate::Graph;
use crate::describe::resolve::document::{Kind, Table, Value};

type Read = fn(&mut Arguments<'_>) -> Result<Operation>;

const REDUCTION: &[&str] = &["input", "output", "axis"];

/// The arguments of each, and how they are read.
const OPERATIONS: [(&str, (&[&str], Read)); 13] = [
    ("sum", (REDUCTION, |args| args.reduce(Reduction::Sum))),
    ("min", (REDUCTION, |args| args.reduce(Reduction::Min))),
    ("max", (REDUCTION, |args| args.reduce(Reduction::Max))),
    ("argmin", (REDUCTION, |args| args.reduce(Reduction::ArgMin))),
    ("argmax", (REDUCTION, |args| args.reduce(Reduction::ArgMax))),
    ("scan", (&["input", "output", "exclusive"], |args| args.scan())),
    ("sort", (&["keys", "values"], |args| args.sort())),
    ("top_k", (&["input", "values", "indices"], |args| args.top_k())),
    ("compact", (&["input", "keep", "output", "count"], |args| args.compact())),
    (
        "histogram",
        (&["input", "output"], |args| {
            Ok(Operation::Histogram { input: args.array("input")?, output: args.array("output")? })
        }),
    ),
    (
        "transpose",
        (&["input", "output"], |args| {
            Ok(Operation::Transpose { input: args.array("input")?, output: args.array("output")? })
        }),
    ),
    ("matmul", (&["a", "b", "output", "transpose_a", "transpose_b"], |args| args.matmul())),
    ("random", (&["output", "seed", "distribution"], |args| args.random())),
];

/// `op` is the value of the node's key of that name.
pub(super) fn operation(graph: &mut Graph, node: Table<'_>, op: &Value, name: Option<&str>) -> Result<Operation> {
    let ((keys, read), table) = (op.choice("library operation", &OPERATIONS)?, node.table("args")?);
    table.allow("argument", keys)?;
    let op = op.text("`op`")?;
    read(&mut Arguments { graph, table: Table { span: node.span, ..table }, op, name: name.unwrap_or(op) })
}

struct Arguments<'a> {
    graph: &'a mut Graph,
    table: Table<'a>,
    op: &'a str,
    /// The node's.
    name: &'a str,
}

impl Arguments<'_> {
    /// One that is left out takes what has its name.
    fn required<T>(&mut self, key: &str, read: impl FnOnce(&mut Graph, &Value) -> Result<T>) -> Result<T> {
        if let Some(value) = self.table.get(key) {
            return read(self.graph, value);
        }
        let span = self.table.span;
        let missing = || Diagnostic::input(span, format!("`{}` needs the argument `{key}`", self.op));
        let source = self.graph.scope.names.get(key).ok_or_else(missing)?.kind();
        self.graph.note_bound_by_name(self.name, key, source);
        read(self.graph, &Value { kind: Kind::Text(key.into()), span })
    }

    fn array(&mut self, key: &str) -> Result<Operand> {
        self.required(key, |graph, value| {
            let view = graph.view_of(value, &format!("`{key}`"))?;
            Ok(Operand { element: view.element, view, width: None })
        })
    }

    fn reduce(&mut self, reduction: Reduction) -> Result<Operation> {
        let axis =
            self.table.get("axis").map(|axis| self.graph.scope_mut().names.integer(axis, "`axis`")).transpose()?;
        Ok(Operation::Reduce { reduction, input: self.array("input")?, output: self.array("output")?, axis })
    }

    /// One that is left out is false.
    fn flag(&self, key: &str) -> Result<bool> {
        match self.table.get(key) {
            None => Ok(false),
            Some(&Value { kind: Kind::Bool(flag), .. }) => Ok(flag),
            Some(other) => Err(other.mismatch(&format!("`{key}`"), "`true` or `false`")),
        }
    }

    fn scan(&mut self) -> Result<Operation> {
        let exclusive = self.flag("exclusive")?;
        Ok(Operation::Scan { input: self.array("input")?, output: self.array("output")?, exclusive })
    }

    fn sort(&mut self) -> Result<Operation> {
        let keys = self.array("keys")?;
        Ok(Operation::Sort { keys, values: self.table.get("values").map(|_| self.array("values")).transpose()? })
    }

    fn top_k(&mut self) -> Result<Operation> {
        Ok(Operation::TopK {
            input: self.array("input")?,
            values: self.array("values")?,
            indices: self.array("indices")?,
        })
    }

    fn compact(&mut self) -> Result<Operation> {
        let (input, keep) = (self.array("input")?, self.array("keep")?);
        Ok(Operation::Compact { input, keep, output: self.array("output")?, count: self.array("count")? })
    }

    fn matmul(&mut self) -> Result<Operation> {
        let transposed = [self.flag("transpose_a")?, self.flag("transpose_b")?];
        Ok(Operation::Matmul { a: self.array("a")?, b: self.array("b")?, output: self.array("output")?, transposed })
    }

    fn random(&mut self) -> Result<Operation> {
        let output = self.array("output")?;
        let seed = self.required("seed", |graph, seed| {
            seed.refuse_boolean("`seed`").and_then(|()| graph.formula(seed, "`seed`"))
        })?;
        let law = |law: &Value| law.choice("distribution", &[("uniform", false), ("normal", true)]);
        let normal = self.table.get("distribution").map_or(Ok(false), law)?;
        Ok(Operation::Random { output, seed, normal })
    }
}
