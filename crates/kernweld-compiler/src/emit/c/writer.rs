//! The names and forms of values in C, and the way through a kernel's statements.
//!
//! A gang may be two vectors. Text about vectors has `#` where the vector's number goes, and is written once for each.

use std::fmt::Display;

use rustc_hash::{FxHashMap, FxHashSet};

use super::facts::Facts;
use super::fission::Fission;
use super::neighbours::FieldAddress;
use super::records::Records;
use super::shape::{Level, Shape, Shapes};
use super::sweeps::Calls;
use super::types::{literal, type_name};
use crate::emit::lines::Lines;
use crate::emit::spelling::unsigned;
use crate::ir::{Op, Stmt, StmtKind, Type, Value, walk};

/// With more [expansions](Facts::expansions), long functions are called.
const MAX_INLINED_EXPANSIONS: usize = 200;

/// Writes one version of a kernel's body.
pub(super) struct Writer<'a> {
    pub facts: &'a Facts<'a>,
    pub shapes: &'a Shapes<'a>,
    pub code: &'a mut Lines,
    pub lanes: u32,
    /// The number of vectors in a gang.
    pub vectors: u32,
    /// The lanes that run, unless all do. At least one of the gang's does, except in a block that is flattened.
    pub mask: Option<String>,
    /// Whether it is in a branch that has filtered the lanes by their data.
    pub is_filtered: bool,
    /// Whether long functions of the prelude are called, for the sake of compile time, or inlined.
    pub compact: bool,
    /// Whether the gang is `step` threads past the one that the run-level values were computed for.
    pub stepping: bool,
    /// The step of the [grid-stride loop](super::grid_stride) that it is in.
    pub next_iteration: Option<String>,
    /// The indices that go along a row, in the scalar code for [one thread](super::one_by_one).
    pub along_row: FxHashSet<Value>,
    /// How many loops it is in.
    pub loops: u32,
    /// The record and field that each load takes, by the load's result.
    pub places: FxHashMap<Value, FieldAddress>,
    pub records: Records,
    pub fission: Fission,
    pub calls: Calls,
    names: u32,
}

impl<'a> Writer<'a> {
    pub fn new(shapes: &'a Shapes<'a>, code: &'a mut Lines, lanes: u32, vectors: u32) -> Writer<'a> {
        let (facts, fission) = (shapes.facts, Fission::default());
        let compact = facts.expansions > MAX_INLINED_EXPANSIONS;
        Writer {
            facts,
            shapes,
            code,
            lanes,
            vectors,
            mask: None,
            is_filtered: false,
            compact,
            stepping: false,
            next_iteration: None,
            along_row: FxHashSet::default(),
            loops: 0,
            places: FxHashMap::default(),
            records: Records::default(),
            fission,
            calls: Calls::default(),
            names: 0,
        }
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.facts.kernel.types[value]
    }

    /// The C type of one thread's value.
    pub fn type_name(&self, value: Value) -> String {
        type_name(self.type_of(value))
    }

    pub fn is_vector(&self, value: Value) -> bool {
        self.shapes[value] == Shape::Varying
    }

    /// The C type of the variable that holds the value.
    pub fn c_type(&self, value: Value) -> String {
        format!("{}{}", if self.is_vector(value) { "v" } else { "" }, self.type_name(value))
    }

    /// The name of the variable that holds the value.
    pub fn name(&self, value: Value) -> String {
        if self.is_vector(value) { self.numbered(value) } else { value.to_string() }
    }

    /// A name for each of the gang's vectors.
    pub fn numbered(&self, name: impl Display) -> String {
        if self.vectors > 1 { format!("{name}_#") } else { name.to_string() }
    }

    pub fn fresh_name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    pub fn variable(&self, value: Value) -> String {
        if self.fission.is_framed(value) { format!("frame->{}", self.name(value)) } else { self.name(value) }
    }

    /// The value in the gang's first thread. It must not be varying.
    pub fn scalar(&self, value: Value) -> String {
        match (self.facts.constant(value), self.shapes[value]) {
            (Some(bits), _) => literal(self.type_of(value), bits),
            (_, Shape::Linear(stride)) if self.stepping && self.shapes.levels[value] == Level::Run => {
                format!("({})({value} + {stride}u * step)", self.type_name(value))
            }
            _ if let Some(op) = self.facts.definitions[value].filter(|_| self.fission.is_recomputed(value)) => {
                format!("({})({})", self.type_name(value), self.expression(value, op))
            }
            _ => self.variable(value),
        }
    }

    /// The first thread's `first`, advanced to each vector's first lane.
    pub fn in_first_lane(&self, first: impl Display, stride: u32) -> String {
        if self.vectors > 1 {
            format!("({first} + {}u * #)", stride.wrapping_mul(self.lanes))
        } else {
            first.to_string()
        }
    }

    pub fn vector(&self, value: Value) -> String {
        let ty = self.type_name(value);
        match self.shapes[value] {
            Shape::Varying => self.variable(value),
            Shape::Linear(stride) => {
                format!("(v{ty})ramp({}, {stride}u)", self.in_first_lane(self.scalar(value), stride))
            }
            Shape::Shared | Shape::Uniform => format!("splat_v{ty}({})", self.scalar(value)),
        }
    }

    /// The value in the form that `like` is held in.
    pub fn operand(&self, value: Value, like: Value) -> String {
        if self.is_vector(like) { self.vector(value) } else { self.scalar(value) }
    }

    /// A function of the prelude that has both an inlined and a called form.
    pub fn long_function(&self, name: impl Display) -> String {
        format!("{name}{}", if self.compact { "_call" } else { "" })
    }

    /// The text for each of the gang's vectors, or once if it is about none.
    pub fn copies(&self, text: &str) -> Vec<String> {
        let count = if text.contains('#') { self.vectors } else { 1 };
        (0..count).map(|vector| text.replace('#', &vector.to_string())).collect()
    }

    pub fn line(&mut self, text: impl AsRef<str>) {
        for copy in self.copies(text.as_ref()) {
            self.code.line(copy);
        }
    }

    /// Whether any of the gang's lanes is in the mask.
    pub fn any(&self, mask: &str) -> String {
        format!("any({})", self.copies(mask).join(" | "))
    }

    /// The lanes that run and are in `condition`.
    pub fn narrowed(&self, condition: String) -> String {
        self.mask.as_ref().map_or_else(|| condition.clone(), |mask| format!("({mask} & {condition})"))
    }

    /// Makes a value's variable, and gives it its first contents.
    pub fn define(&mut self, value: Value, contents: impl Display) {
        self.go_to(self.shapes[value]);
        let (ty, name) = (self.c_type(value), self.name(value));
        self.define_variable(&ty, &name, self.fission.is_framed(value), contents);
    }

    /// Gives what to call the variable.
    pub fn define_variable(&mut self, ty: &str, name: &str, framed: bool, contents: impl Display) -> String {
        if !framed {
            self.line(format!("{ty} {name} = {contents};"));
            return name.into();
        }
        let fields = self.copies(&format!("{ty} {name};"));
        self.fission.fields.extend(fields);
        self.line(format!("frame->{name} = {contents};"));
        format!("frame->{name}")
    }

    /// Defines a value that is to be assigned later.
    pub fn declare(&mut self, value: Value) {
        self.define(value, format!("({}){{0}}", self.c_type(value)));
    }

    pub fn assign(&mut self, value: Value, contents: impl Display) {
        self.go_to(self.shapes[value]);
        self.line(format!("{} = {contents};", self.variable(value)));
    }

    /// Computes every value of this level, wherever its statement stands.
    pub fn hoist(&mut self, level: Level) {
        let shapes = self.shapes;
        walk(&self.facts.kernel.body, &mut |stmt| match stmt.kind {
            StmtKind::Let(value, op) if shapes.levels[value] == level => self.operation(value, op),
            _ => {}
        });
    }

    pub fn stmt(&mut self, stmt: &Stmt) {
        match &stmt.kind {
            kind if let Some(member) = self.records.member(kind) => self.record_member(kind, member),
            StmtKind::Let(value, op) if self.shapes.levels[*value] == Level::InPlace => self.operation(*value, *op),
            StmtKind::Let(..) => {}
            StmtKind::Store(access, value) => self.store(*access, *value),
            StmtKind::Prefetch(access) => self.prefetch(*access),
            StmtKind::If(branch) => self.branch(branch),
            StmtKind::Loop(repeat) if let Some((call, end)) = self.calls.remove(&repeat.condition) => {
                self.sweep(&call, end)
            }
            StmtKind::Loop(repeat) => self.repeat(repeat),
            StmtKind::Barrier(_) => self.go_to(Shape::Shared),
            StmtKind::LoadWide(..) | StmtKind::StoreWide(..) => unreachable!("only a GPU's plan has wide accesses"),
        }
    }

    fn operation(&mut self, value: Value, op: Op) {
        match op {
            Op::Const(_) => {}
            _ if self.fission.is_recomputed(value) => {}
            Op::AtomicLoad(access) | Op::Atomic(_, access, _) | Op::CompareExchange { access, .. } => {
                self.atomic(value, op, access);
            }
            Op::Subgroup(op, operand) => self.subgroup(value, op, operand),
            _ => {
                op.access().into_iter().for_each(|access| self.fetch_for_load(access));
                self.define(value, self.expression(value, op));
            }
        }
    }

    fn expression(&self, value: Value, op: Op) -> String {
        let ty = self.type_of(value);
        match op {
            Op::Param(slot) if ty == Type::Bool => format!("launch->params[{slot}] != 0"),
            Op::Param(slot) => format!("BITCAST({}, {}, launch->params[{slot}])", type_name(ty), unsigned(ty)),
            Op::Builtin(builtin) => self.builtin(value, builtin),
            Op::Uniform(operand) => self.operand(operand, value),
            Op::Load(access) => self.load(value, access),
            _ => self.arithmetic(value, op),
        }
    }
}
