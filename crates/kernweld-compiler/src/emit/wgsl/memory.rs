//! WGSL has no pointer casts, so each memory is declared as one array of words, typed by its accesses. Accesses of
//! any other type or size are built from those words.

use std::collections::BTreeSet;
use std::fmt::Display;

use super::Features;
use super::expressions::{binary, constant, join, reinterpret, split};
use crate::Arena;
use crate::emit::lines::Lines;
use crate::emit::spelling::{AXES, unsigned};
use crate::ir::{Access, AtomicOp, Binary, Kernel, Memory, MemoryId, Op, StmtKind, Type, Value, walk};

pub(super) struct Array {
    name: String,
    /// `U16` stands for `f16`, the 16-bit type that most devices have.
    word: Type,
    form: Form,
    pub is_writable: bool,
    /// Whether a 64-bit value is a [pair](super::pairs).
    has_pairs: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Scalar,
    Atomic,
    /// An array of 16-byte vectors. A store to one lane might rewrite its neighbours, so every store must be wide.
    Vector,
}

#[derive(Clone, Default)]
struct Usage {
    types: BTreeSet<Type>,
    stored: BTreeSet<Type>,
    atomic: BTreeSet<Type>,
    wide: bool,
    narrow_stores: bool,
}

/// naga makes each workgroup variable an argument, and Metal allows 31. One is kept for [`Array::hand_over`].
const MAX_WORKGROUP_VARIABLES: usize = 30;

/// Whether its workgroup arrays are the members of one struct.
fn is_packed(kernel: &Kernel) -> bool {
    kernel.memories.items().iter().filter(|memory| matches!(memory, Memory::Workgroup { .. })).count()
        > MAX_WORKGROUP_VARIABLES
}

/// Declares the memories that are not a thread's own.
pub(super) fn declare_shared(out: &mut Lines, kernel: &Kernel, arrays: &Arena<MemoryId, Array>) {
    let (is_packed, mut members) = (is_packed(kernel), Vec::new());
    for (id, memory) in kernel.memories.iter() {
        let ty = arrays[id].ty(memory);
        match *memory {
            Memory::Binding(slot) => {
                let mode = if arrays[id].is_writable { "read_write" } else { "read" };
                out.line(format!("@group(0) @binding({}) var<storage, {mode}> {id}: {ty};", slot + 1));
            }
            Memory::Workgroup { .. } if is_packed => members.push(format!("{id}: {ty}")),
            Memory::Workgroup { .. } => out.line(format!("var<workgroup> {id}: {ty};")),
            _ => {}
        }
    }
    if is_packed {
        out.line(format!("struct Arrays {{ {} }}", members.join(", ")));
        out.line("var<workgroup> arrays: Arrays;");
    }
}

pub(super) fn arrays(kernel: &Kernel, features: Features) -> Arena<MemoryId, Array> {
    let (is_packed, has_pairs) = (is_packed(kernel), !features.int64);
    let mut usage = kernel.memories.table(Usage::default());
    walk(&kernel.body, &mut |stmt| {
        let Some(Access { memory, ty, .. }) = stmt.kind.access() else { return };
        let usage = &mut usage[memory];
        usage.types.insert(ty);
        usage.stored.extend(stmt.kind.writes().then_some(ty));
        usage.atomic.extend(stmt.kind.is_atomic().then_some(ty));
        usage.wide |= matches!(stmt.kind, StmtKind::LoadWide(..) | StmtKind::StoreWide(..));
        usage.narrow_stores |= matches!(stmt.kind, StmtKind::Store(..));
    });
    let array = |(name, usage): (MemoryId, &Usage)| {
        let sole = |types: &BTreeSet<Type>| types.first().copied().filter(|_| types.len() == 1);
        let is_binding = matches!(kernel.memories[name], Memory::Binding(_));
        let word = match (sole(&usage.atomic), sole(&usage.types)) {
            (Some(ty), only)
                if ty.is_integer() && (only.is_some() || usage.types.iter().all(|other| other.size() == ty.size())) =>
            {
                ty
            }
            (Some(Type::F32), Some(_)) if features.float_atomics && is_binding => Type::F32,
            _ if usage.atomic.iter().any(|ty| ty.size() == 8) => Type::U64,
            (None, Some(ty)) if ty.size() == 8 && has_pairs => Type::U32,
            (None, Some(ty)) if ty.size() >= 4 || ty == Type::U16 && features.f16 => ty,
            _ => Type::U32,
        };
        let form = if !usage.atomic.is_empty() || usage.stored.iter().any(|ty| ty.size() < word.size()) {
            Form::Atomic
        } else if usage.wide && !usage.narrow_stores && usage.types.iter().all(|ty| ty.size() == word.size()) {
            Form::Vector
        } else {
            Form::Scalar
        };
        // After a loop, SwiftShader reuses a read-only load of its last iteration, which gave zero to the threads that had
        // left. All bindings are declared alike, since wgpu refuses one buffer that is bound both ways.
        let is_writable = !usage.stored.is_empty() || form == Form::Atomic || is_binding && features.is_for_swiftshader;
        let is_member = is_packed && matches!(kernel.memories[name], Memory::Workgroup { .. });
        let name = if is_member { format!("arrays.{name}") } else { name.to_string() };
        Array { name, word, form, is_writable, has_pairs }
    };
    usage.iter().map(array).collect()
}

impl Array {
    pub fn is_f16(&self) -> bool {
        self.word == Type::U16
    }

    fn lanes(&self) -> u64 {
        if self.form == Form::Vector { 16 / self.word.size() } else { 1 }
    }

    fn word_type(&self) -> String {
        if self.is_f16() { "f16".to_owned() } else { self.word.to_string() }
    }

    fn item_type(&self) -> String {
        let word = self.word_type();
        match self.form {
            Form::Scalar => word,
            Form::Atomic => format!("atomic<{word}>"),
            Form::Vector => format!("vec{}<{word}>", self.lanes()),
        }
    }

    pub fn ty(&self, memory: &Memory) -> String {
        match *memory {
            Memory::Printer(_) | Memory::Value | Memory::Coordinates => unreachable!("binding drops what is for show"),
            Memory::Binding(_) => format!("array<{}>", self.item_type()),
            Memory::Workgroup { ty, len, .. } | Memory::Private { ty, len } => {
                let items = (u64::from(len) * ty.size()).div_ceil(self.word.size() * self.lanes());
                format!("array<{}, {items}>", self.item_type())
            }
        }
    }

    /// The body of a function that gives every thread the first one's `word`, which is 0 or 1, for a kernel with no
    /// workgroup memory to spare. It borrows this array's first item.
    pub fn hand_over(&self) -> String {
        let (place, word) = (format!("{}[0]", self.name), self.word_type());
        let (item, load, lane) = match self.form {
            Form::Scalar => (word.clone(), place.clone(), ""),
            Form::Atomic => (word.clone(), format!("atomicLoad(&{place})"), ""),
            Form::Vector => (self.item_type(), place.clone(), ".x"),
        };
        let store = |value: &str| match self.form {
            Form::Atomic => format!("if (is_first) {{ atomicStore(&{place}, {value}); }}"),
            _ => format!("if (is_first) {{ {place} = {value}; }}"),
        };
        let lines = [
            format!("var kept = {item}();"),
            "workgroupBarrier();".to_owned(),
            format!("if (is_first) {{ kept = {load}; }}"),
            store(&format!("{item}({word}(word))")),
            format!("let heard = u32(workgroupUniformLoad(&{place}){lane});"),
            store("kept"),
            "workgroupBarrier();".to_owned(),
            "return heard;".to_owned(),
        ];
        lines.map(|line| format!("    {line}\n")).concat()
    }

    fn word_at(&self, index: &str) -> String {
        let (name, lanes) = (&self.name, self.lanes());
        match self.form {
            Form::Scalar => format!("{name}[{index}]"),
            Form::Atomic => format!("atomicLoad(&{name}[{index}])"),
            Form::Vector => format!("{name}[({index}) / {lanes}u][({index}) % {lanes}u]"),
        }
    }

    fn set_word(&self, out: &mut Lines, index: &str, word: &str) {
        let name = &self.name;
        out.line(if self.form == Form::Atomic {
            format!("atomicStore(&{name}[{index}], {word});")
        } else {
            format!("{name}[{index}] = {word};")
        });
    }

    /// The index of the word that holds a cell, and the cell's position in it in bits.
    fn locate(&self, ty: Type, index: &str) -> (String, String) {
        match self.word.size() / ty.size() {
            1 => (index.to_owned(), String::new()),
            cells => (format!("({index}) / {cells}u"), format!("(({index}) % {cells}u * {}u)", 8 * ty.size())),
        }
    }

    /// A cell, from the word that holds it.
    fn extract(&self, word: &str, ty: Type, shift: &str) -> String {
        match ty.size() {
            _ if self.is_f16() => format!("bitcast<u32>(vec2({word}, 0h))"),
            size if size == self.word.size() => reinterpret(word, self.word, ty),
            _ => reinterpret(format!("(u32({word} >> {shift}) & {:#x}u)", ty.mask()), Type::U32, ty.register()),
        }
    }

    /// The mask that clears a cell in its word, and the bits that then set it.
    fn insertion(&self, value: impl Display, ty: Type, shift: &str) -> (String, String) {
        let bits = format!("{}({} & {:#x}u)", self.word, reinterpret(value, ty.register(), Type::U32), ty.mask());
        (format!("~({} << {shift})", constant(self.word, ty.mask())), format!("({bits} << {shift})"))
    }

    pub fn load(&self, ty: Type, index: &str) -> String {
        if ty.size() > self.word.size() {
            let words = [0, 1].map(|half| self.word_at(&format!("2u * ({index}) + {half}u")));
            return if self.has_pairs { format!("vec2u({})", words.join(", ")) } else { join(words, ty) };
        }
        let (index, shift) = self.locate(ty, index);
        self.extract(&self.word_at(&index), ty, &shift)
    }

    pub fn load_wide(&self, out: &mut Lines, Access { ty, index, .. }: Access, name: &str) -> Vec<String> {
        let lanes = 0..16 / ty.size() as usize;
        if self.form != Form::Vector {
            return lanes.map(|lane| self.load(ty, &format!("{index} + {lane}u"))).collect();
        }
        out.line(format!("let {name} = {}[{index} / {}u];", self.name, self.lanes()));
        lanes.map(|lane| reinterpret(format!("{name}.{}", AXES[lane]), self.word, ty)).collect()
    }

    pub fn store(&self, out: &mut Lines, Access { ty, index, .. }: Access, values: &[Value]) {
        if self.form == Form::Vector {
            let words: Vec<String> = values.iter().map(|value| reinterpret(value, ty, self.word)).collect();
            return out.line(format!("{0}[{index} / {1}u] = vec{1}({2});", self.name, self.lanes(), words.join(", ")));
        }
        for (lane, value) in values.iter().enumerate() {
            let index = if lane == 0 { index.to_string() } else { format!("{index} + {lane}u") };
            if self.is_f16() {
                self.set_word(out, &index, &format!("bitcast<vec2<f16>>({value}).x"));
            } else if ty.size() == self.word.size() {
                self.set_word(out, &index, &reinterpret(value, ty, self.word));
            } else if ty.size() > self.word.size() {
                let words =
                    if self.has_pairs { [0, 1].map(|half| format!("{value}[{half}]")) } else { split(value, ty) };
                for (half, word) in words.iter().enumerate() {
                    self.set_word(out, &format!("2u * ({index}) + {half}u"), word);
                }
            } else {
                let (index, shift) = self.locate(ty, &index);
                let (clear, set) = self.insertion(value, ty, &shift);
                out.line(format!("atomicAnd(&{0}[{index}], {clear}); atomicOr(&{0}[{index}], {set});", self.name));
            }
        }
    }

    /// An atomic update: by its own instruction if the word has one, and otherwise by compare-and-swap.
    pub fn atomic(&self, out: &mut Lines, result: Value, op: Op, used: bool) -> Option<String> {
        let Access { ty, index, .. } = op.access()?;
        let (index, shift) = self.locate(ty, &index.to_string());
        let pointer = format!("&{}[{index}]", self.name);
        let same_bits = |op: Binary| ty == self.word || ty.is_integer() && !matches!(op, Binary::Min | Binary::Max);
        let direct = match op {
            _ if ty.size() != self.word.size() => None,
            Op::Atomic(AtomicOp::Exchange, _, value) => Some(("Exchange".to_owned(), value)),
            Op::Atomic(AtomicOp::Apply(op), _, value) if same_bits(op) => Some((format!("{op:?}"), value)),
            _ => None,
        };
        if let Some((name, value)) = direct {
            let call = format!("atomic{name}({pointer}, {})", reinterpret(value, ty, self.word));
            if !used {
                out.line(format!("{call};"));
            }
            return used.then(|| reinterpret(call, self.word, ty));
        }
        let seen = format!("seen_{result}");
        let old = self.extract(&seen, ty, &shift);
        out.line(format!("var {seen} = atomicLoad({pointer});"));
        out.line("loop {");
        let new = match op {
            Op::CompareExchange { expected, value, .. } => {
                out.line(format!("if ({old} != {expected}) {{ break; }}"));
                value.to_string()
            }
            Op::Atomic(AtomicOp::Apply(op), _, value) => binary(op, ty, &old, value),
            Op::Atomic(AtomicOp::Exchange, _, value) => value.to_string(),
            _ => return None,
        };
        let word = if unsigned(ty) == unsigned(self.word) {
            reinterpret(new, ty, self.word)
        } else {
            let (clear, set) = self.insertion(format!("({new})"), ty, &shift);
            format!("({seen} & {clear}) | {set}")
        };
        out.line(format!("let attempt = atomicCompareExchangeWeak({pointer}, {seen}, {word});"));
        out.line("if (attempt.exchanged) { break; }");
        out.line(format!("{seen} = attempt.old_value;"));
        out.line("}");
        Some(old)
    }
}
