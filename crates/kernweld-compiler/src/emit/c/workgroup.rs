//! Kernels with workgroups. One processor runs a whole workgroup, and its gangs take turns.
//!
//! A *collective* statement is one that no gang may pass before the others reach it, or an `if` or loop around one.
//! The statements between two of them are a *turn*, which runs in a loop over the gangs. What a gang needs in a later
//! turn it keeps in its *frame*; shared values are computed once, outside the turns.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Isa;
use super::facts::Facts;
use super::shape::{Gang, Level, Shape, Shapes};
use super::sweeps::Calls;
use super::writer::{Function, Writer};
use crate::interpret::SUBGROUP_SIZE;
use crate::ir::{Binary, Builtin, Op, Stmt, StmtKind, Value, any_stmt, walk};

/// The most operations that are repeated at each use of an index, to keep it out of the frame.
const MAX_RECOMPUTED_OPERATIONS: u32 = 8;

pub(super) fn is_collective(kind: &StmtKind) -> bool {
    let waits = |kind: &StmtKind| matches!(kind, StmtKind::Barrier(_)) || is_subgroup_operation(kind);
    waits(kind) || kind.blocks().any(|block| any_stmt(block, &waits))
}

fn is_subgroup_operation(kind: &StmtKind) -> bool {
    matches!(kind, StmtKind::Let(_, Op::Subgroup(..)))
}

/// Cuts a block into turns, each with the collective statement that ends it, if one does.
fn turns(block: &[Stmt]) -> impl Iterator<Item = (&[Stmt], Option<&Stmt>)> {
    block.split_inclusive(|stmt| is_collective(&stmt.kind)).map(|piece| match piece.split_last() {
        Some((last, turn)) if is_collective(&last.kind) => (turn, Some(last)),
        _ => (piece, None),
    })
}

/// The part of a built-in that depends on the thread's local index: `index / unit % radix`.
#[derive(Clone, Copy)]
pub(super) struct Digit {
    unit: u32,
    radix: u32,
}

impl Digit {
    pub fn of(builtin: Builtin, size: [u32; 3]) -> Option<Digit> {
        let (unit, radix) = match builtin {
            Builtin::LocalId(axis) | Builtin::GlobalId(axis) => {
                (size[..usize::from(axis)].iter().product(), size[usize::from(axis)])
            }
            Builtin::SubgroupLane => (1, SUBGROUP_SIZE),
            Builtin::SubgroupId => (SUBGROUP_SIZE, subgroups(size)),
            _ => return None,
        };
        (radix > 1).then_some(Digit { unit, radix })
    }

    fn text(self, index: &str, size: [u32; 3]) -> String {
        let units = if self.unit > 1 { format!("{index} / {}", self.unit) } else { index.into() };
        if self.unit * self.radix < threads(size) { format!("{units} % {}", self.radix) } else { units }
    }

    pub fn shape(self, size: [u32; 3], gang_threads: u32) -> Shape {
        if self.unit.is_multiple_of(gang_threads) {
            Shape::Uniform
        } else if self.unit == 1 && (self.radix.is_multiple_of(gang_threads) || self.radix >= threads(size)) {
            Shape::Linear(1)
        } else {
            Shape::Varying
        }
    }
}

fn threads(size: [u32; 3]) -> u32 {
    size.iter().product()
}

fn subgroups(size: [u32; 3]) -> u32 {
    threads(size).div_ceil(SUBGROUP_SIZE)
}

/// Where the writer stands in relation to the loop over gangs.
#[derive(Clone, Copy, Default, PartialEq)]
enum Position {
    /// In a statement that one gang runs by itself, as it does every statement of a free kernel.
    #[default]
    Alone,
    BetweenTurns,
    InTurn,
}

#[derive(Default)]
pub(super) struct Turns {
    position: Position,
    threads: u32,
    gang_threads: u32,
    /// Whether the gangs have a frame each, or use one in turn.
    has_frames: bool,
    framed: FxHashSet<Value>,
    /// Indices that follow from the gang's position, each with its number of operations. They have no variable, so
    /// that the C compiler can see how addresses relate.
    recomputed: FxHashMap<Value, u32>,
    /// The frame's declarations.
    pub fields: Vec<String>,
    /// A gang takes its turn if all of these hold.
    conditions: Vec<String>,
}

impl Turns {
    pub fn are_being_taken(&self) -> bool {
        self.position != Position::Alone
    }

    pub fn is_recomputed(&self, value: Value) -> bool {
        self.recomputed.contains_key(&value)
    }

    pub fn is_framed(&self, value: Value) -> bool {
        self.framed.contains(&value)
    }
}

pub(super) fn function(facts: &Facts<'_>, size: [u32; 3], calls: Calls, isa: Isa) -> Function {
    let (body, threads) = (&facts.kernel.body, threads(size));
    let vectors = if calls.is_empty() && facts.gains_by_interleaving() && size[0].is_multiple_of(2 * isa.lanes()) {
        2
    } else {
        1
    };
    // Half a vector that stays in one row is faster than a whole one that must gather from two.
    let has_short_rows = size[0] < threads && size[0] % isa.lanes() == isa.lanes() / 2;
    let gang_threads = if has_short_rows { isa.lanes() / 2 } else { vectors * isa.lanes() };
    let shapes = Shapes::of(facts, Gang::InWorkgroup { size, threads: gang_threads });
    let has_frames = body.iter().any(|stmt| is_collective(&stmt.kind));
    let mut framed = FxHashSet::default();
    find_framed(body, &mut framed);
    framed.retain(|&value| shapes[value] != Shape::Shared);

    let mut function = Function::new(facts, vectors);
    if has_frames {
        function.frames = threads.div_ceil(gang_threads);
    }
    if any_stmt(body, &is_subgroup_operation) {
        function.shared.push(format!("Subgroup subgroups[{}];", subgroups(size)));
        function.body.line("FOR_SUBGROUPS(subgroup) {}");
    }
    let mut writer = Writer::new(&shapes, &mut function.body, isa.lanes(), vectors);
    writer.calls = calls;
    writer.hoist(Level::Launch);
    let (position, recomputed) = (Position::BetweenTurns, find_recomputed(&shapes));
    writer.turns = Turns { position, threads, gang_threads, has_frames, framed, recomputed, ..Turns::default() };
    if has_short_rows {
        writer.mask = Some(format!("first_lanes({gang_threads})"));
    } else if !threads.is_multiple_of(gang_threads) {
        writer.mask = Some(format!("first_lanes({threads} - thread)"));
    }
    writer.code.open("FOR_ROWS(row, 1) for (u32 x = row.x; x < row.end; x++)");
    writer.block(body);
    writer.go_to(Shape::Shared);
    writer.code.close();
    function.frame.append(&mut writer.turns.fields);
    function
}

/// Collects the values that a collective statement touches, or that a turn uses and does not define.
fn find_framed(block: &[Stmt], framed: &mut FxHashSet<Value>) {
    for (turn, collective) in turns(block) {
        let (mut own, mut used) = (FxHashSet::default(), Vec::new());
        walk(turn, &mut |stmt| {
            own.extend(definitions(&stmt.kind));
            stmt.kind.for_each_operand(|operand| used.push(operand));
        });
        framed.extend(used.into_iter().filter(|value| !own.contains(value)));
        if let Some(Stmt { kind, .. }) = collective {
            framed.extend(definitions(kind));
            kind.for_each_operand(|operand| _ = framed.insert(operand));
            kind.blocks().for_each(|inner| find_framed(inner, framed));
        }
    }
}

fn find_recomputed(shapes: &Shapes<'_>) -> FxHashMap<Value, u32> {
    let mut recomputed = FxHashMap::default();
    walk(&shapes.facts.kernel.body, &mut |stmt| {
        let StmtKind::Let(value, op) = stmt.kind else { return };
        let is_cheap = matches!(
            op,
            Op::Builtin(_) | Op::Bitcast(_) | Op::Convert(_) | Op::Binary(Binary::Add | Binary::Sub | Binary::Mul, ..)
        );
        let mut operations = 1;
        op.for_each_operand(|operand| {
            if shapes[operand] != Shape::Shared {
                operations += recomputed.get(&operand).copied().unwrap_or(MAX_RECOMPUTED_OPERATIONS);
            }
        });
        if is_cheap
            && operations <= MAX_RECOMPUTED_OPERATIONS
            && matches!(shapes[value], Shape::Uniform | Shape::Linear(_))
        {
            recomputed.insert(value, operations);
        }
    });
    recomputed
}

fn definitions(kind: &StmtKind) -> Vec<Value> {
    match kind {
        StmtKind::Let(value, _) => vec![*value],
        StmtKind::If(branch) => branch.merges.iter().map(|merge| merge.result).collect(),
        StmtKind::Loop(repeat) => repeat.carried.iter().flat_map(|carry| [carry.current, carry.result]).collect(),
        _ => Vec::new(),
    }
}

impl Writer<'_> {
    pub(super) fn collective_block(&mut self, block: &[Stmt]) {
        for (turn, collective) in turns(block) {
            let (shared, own): (Vec<&Stmt>, _) = (turn.iter())
                .partition(|stmt| matches!(stmt.kind, StmtKind::Let(value, _) if self.shapes[value] == Shape::Shared));
            shared.into_iter().for_each(|stmt| self.stmt(stmt));
            for stmt in own {
                self.go_to(Shape::Varying);
                self.turns.position = Position::Alone;
                self.stmt(stmt);
                self.turns.position = Position::InTurn;
            }
            collective.into_iter().for_each(|stmt| self.stmt(stmt));
        }
    }

    /// Enters or leaves the loop over gangs, so as to stand where a value of this shape is computed.
    pub(super) fn go_to(&mut self, shape: Shape) {
        match (self.turns.position, shape) {
            (Position::InTurn, Shape::Shared) => {
                self.code.close();
                self.turns.position = Position::BetweenTurns;
            }
            (Position::BetweenTurns, Shape::Uniform | Shape::Linear(_) | Shape::Varying) => {
                let (threads, gang) = (self.turns.threads, self.turns.gang_threads);
                self.code.open(format_args!("for (u32 thread = 0; thread < {threads}; thread += {gang})"));
                if self.turns.has_frames {
                    self.code.line(format_args!("frame = &scratch->frames[thread / {gang}];"));
                }
                if !self.turns.conditions.is_empty() {
                    self.code.line(format_args!("if (!({})) continue;", self.turns.conditions.join(" && ")));
                }
                self.turns.position = Position::InTurn;
            }
            _ => {}
        }
    }

    pub(super) fn skipping_gangs_outside(&mut self, mask: &str, write: impl FnOnce(&mut Self)) {
        if !self.turns.are_being_taken() {
            return write(self);
        }
        self.go_to(Shape::Shared);
        self.turns.conditions.push(self.any(mask));
        write(self);
        self.go_to(Shape::Shared);
        self.turns.conditions.pop();
    }

    /// Whether the mask holds any of the threads that run this statement: the gang's, or the workgroup's.
    pub(super) fn any_in_scope(&mut self, mask: &str) -> String {
        if !self.turns.are_being_taken() {
            return self.any(mask);
        }
        let flag = self.fresh_name("any");
        self.go_to(Shape::Shared);
        self.line(format!("truth {flag} = 0;"));
        self.go_to(Shape::Varying);
        self.line(format!("if ({}) {{ {flag} = 1; break; }}", self.any(mask)));
        self.go_to(Shape::Shared);
        flag
    }

    pub(super) fn builtin(&self, value: Value, builtin: Builtin) -> String {
        let position = |axis: u8| ["x", "row.y", "row.z"][usize::from(axis)];
        let size = self.facts.kernel.workgroup.unwrap_or([1; 3]);
        let thread = if self.is_vector(value) {
            format!("ramp({}, 1)", self.in_first_lane("thread", 1))
        } else {
            "thread".into()
        };
        let digit = Digit::of(builtin, size).map_or("0".into(), |digit| digit.text(&thread, size));
        match builtin {
            Builtin::GlobalId(axis) if self.facts.kernel.workgroup.is_none() => position(axis).into(),
            Builtin::GlobalId(axis) => format!("{} * {} + {digit}", position(axis), size[usize::from(axis)]),
            Builtin::GroupId(axis) => position(axis).into(),
            Builtin::GroupCount(axis) => format!("launch->grid[{axis}]"),
            Builtin::SubgroupSize => SUBGROUP_SIZE.to_string(),
            Builtin::SubgroupCount => subgroups(size).to_string(),
            Builtin::LocalId(_) | Builtin::SubgroupLane | Builtin::SubgroupId => digit,
        }
    }
}
