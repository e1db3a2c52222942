//! Loads and stores: scalar, whole-vector, masked, strided or gathered, by the shape of the index.

use std::fmt::Display;

use super::arithmetic::binary;
use super::neighbours::{Field, FieldAddress};
use super::shape::{Level, Shape};
use super::types::{from_words, to_words, type_name};
use super::writer::Writer;
use crate::emit::spelling::unsigned;
use crate::ir::{Access, Binary, Memory, Op, Type, Value};

/// The widest stride that the prelude has shuffles for.
pub(super) const MAX_SHUFFLED_STRIDE: u32 = 4;

impl Writer<'_> {
    pub(super) fn load(&self, result: Value, access: Access) -> String {
        let (ty, c_type) = (self.type_of(result), self.c_type(result));
        let zero = format!("({c_type}){{0}}");
        let mut loaded = match self.lanes_of(access) {
            _ if !self.is_vector(result) => self.scalar_cell(access),
            _ if let Some(&place) = self.places.get(&result) => from_words(ty, &self.load_in_run(access, place)),
            Some(mask) if self.has_one_cell(access) => {
                let all = format!("splat_{c_type}({})", self.scalar_cell(access));
                format!("any({mask}) ? select_{c_type}({mask}, {all}, {zero}) : {zero}")
            }
            _ => from_words(ty, &self.load_upsampled(access).unwrap_or_else(|| self.vector_access(access, None))),
        };
        if let Some(guard) = self.uniform_guard(access) {
            // A guard is mostly a bounds check.
            loaded = format!("RARELY(!({guard})) ? {zero} : ({loaded})");
        }
        self.steadied(result, access, loaded)
    }

    /// What was loaded, in a form that a race cannot change between a bounds check and its access.
    pub(super) fn steadied(&self, result: Value, access: Access, loaded: String) -> String {
        // A private array counts, since the C compiler may forward a racing load through it.
        let may_change = !self.facts.is_read_only(access.memory);
        if may_change && self.facts.steers[result] {
            format!("SNAPSHOT({}, {loaded})", self.c_type(result))
        } else {
            loaded
        }
    }

    pub(super) fn store(&mut self, access: Access, value: Value) {
        let is_dense = self.shapes[access.index] == Shape::Linear(1) && access.ty.size() == 4;
        if is_dense && self.facts.may_stream[access.memory] && self.next_iteration.is_none() {
            let (cells, first) = (self.cells(access, "u32"), self.in_first_lane(self.scalar(access.index), 1));
            let words = to_words(self.type_of(value), &self.vector(value));
            let store = match self.lanes_of(access) {
                None => format!("store_output({cells} + {first}, {words}, streams);"),
                Some(mask) => {
                    format!(
                        "{}({cells}, {first}, {words}, {mask}, streams);",
                        self.long_function("store_masked_output")
                    )
                }
            };
            return self.guarded_line(access, store);
        }
        let is_scalar = |value| self.shapes[value].is_uniform();
        let store = if self.has_one_cell(access) && is_scalar(value) && access.guard.is_none_or(is_scalar) {
            format!("{} = {}", self.scalar_cell(access), self.scalar(value))
        } else {
            self.vector_access(access, Some(to_words(self.type_of(value), &self.vector(value))))
        };
        if self.next_iteration.is_some() {
            self.fetch_for_next_iteration(access);
        } else {
            self.fetch_ahead(access);
        }
        self.guarded_line(access, format!("{store};"));
    }

    fn is_stream(&self, access: Access) -> bool {
        matches!(self.shapes[access.index], Shape::Linear(1..=MAX_SHUFFLED_STRIDE))
            && self.facts.is_buffer(access.memory)
            && !self.facts.is_cached[access.memory]
    }

    pub(super) fn prefetch(&mut self, access: Access) {
        if let Some(first) = self.first_lane(access.index).filter(|_| self.facts.is_buffer(access.memory)) {
            self.line(format!("FETCH_FOR_LATER({}, (u32){first});", self.cells(access, type_name(access.ty))));
        }
    }

    /// An index in each vector's first lane, if scalar code can compute that.
    fn first_lane(&self, index: Value) -> Option<String> {
        match (self.shapes[index], self.facts.definitions[index]) {
            (Shape::Linear(stride), _) => Some(self.in_first_lane(self.scalar(index), stride)),
            (Shape::Shared | Shape::Uniform, _) => Some(self.scalar(index)),
            (_, Some(Op::Binary(op @ (Binary::Add | Binary::Div), a, b))) => {
                Some(format!("({})", binary(op, Type::U32, "", &self.first_lane(a)?, &self.first_lane(b)?)))
            }
            _ => None,
        }
    }

    /// Prefetches where a processor would fall behind. AMD's do not fetch ahead of masked loads, and any is held back by
    /// mispredicted branches, as a filter has and as the end of each short row is.
    pub(super) fn fetch_for_load(&mut self, access: Access) {
        let is_bounded_workgroup = self.facts.kernel.workgroup.is_some() && self.loops == 0 && self.mask.is_some();
        if self.next_iteration.is_some() {
            self.fetch_for_next_iteration(access);
        } else if self.is_filtered || is_bounded_workgroup {
            self.fetch_ahead(access);
        } else if self.along_row.contains(&access.index) && self.facts.is_buffer(access.memory) {
            let cells = self.cells(access, type_name(access.ty));
            self.line(format!("FETCH_AHEAD({cells}, {});", self.scalar(access.index)));
        } else {
            self.fetch_for_gather(access);
        }
    }

    fn fetch_ahead(&mut self, access: Access) {
        if let (Shape::Linear(stride), true) = (self.shapes[access.index], self.is_stream(access)) {
            let first = self.in_first_lane(self.scalar(access.index), stride);
            self.line(format!("FETCH_AHEAD({}, {first});", self.cells(access, type_name(access.ty))));
        }
    }

    fn fetch_for_next_iteration(&mut self, access: Access) {
        if let (Some(step), Shape::Linear(stride), true) =
            (&self.next_iteration, self.shapes[access.index], self.is_stream(access))
        {
            let first = self.in_first_lane(self.scalar(access.index), stride);
            let cells = self.cells(access, type_name(access.ty));
            self.line(format!("FETCH({cells}, (u32)({first} + {stride}u * {step}));"));
        }
    }

    pub(super) fn guarded_line(&mut self, access: Access, line: String) {
        self.line(self.uniform_guard(access).map_or_else(|| line.clone(), |guard| format!("if ({guard}) {line}")));
    }

    /// A pointer to the memory's first cell.
    pub(super) fn cells(&self, access: Access, cell: impl Display) -> String {
        let id = access.memory;
        match self.facts.kernel.memories[id] {
            Memory::Printer(_) | Memory::Value | Memory::Coordinates => unreachable!("binding drops what is for show"),
            Memory::Binding(_) => format!("({cell} *){id}"),
            Memory::Workgroup { .. } => format!("({cell} *)scratch->{id}"),
            Memory::Private { .. } => format!("({cell} *)frame->{id}[{}]", if self.vectors > 1 { "#" } else { "0" }),
        }
    }

    /// The lanes that run and pass a varying guard, unless that is all of them.
    pub(super) fn lanes_of(&self, access: Access) -> Option<String> {
        match access.guard {
            Some(guard) if self.is_vector(guard) => Some(self.narrowed(self.vector(guard))),
            _ => self.mask.clone(),
        }
    }

    pub(super) fn has_one_cell(&self, access: Access) -> bool {
        self.shapes[access.index].is_uniform() && !self.facts.is_private(access.memory)
    }

    fn uniform_guard(&self, access: Access) -> Option<String> {
        access.guard.filter(|&guard| !self.is_vector(guard)).map(|guard| self.scalar(guard))
    }

    fn scalar_cell(&self, access: Access) -> String {
        format!("({})[{}]", self.cells(access, type_name(access.ty)), self.scalar(access.index))
    }

    fn load_in_run(&self, access: Access, FieldAddress { anchor, offset, field }: FieldAddress) -> String {
        let (Field { stride, cell, last }, name) = (field, unsigned(access.ty));
        let cells = format!("{} + {anchor} + {stride}ull * step", self.cells(access, name));
        let record = self.in_first_lane(format!("{offset}ll"), stride);
        if stride == 1 {
            format!("load_{name}({cells} + {record}, 0)")
        } else {
            format!("load_field_{stride}_{cell}_{last}({cells} + {record})")
        }
    }

    /// Whether a buffer is read in a loop that only its last iteration is likely to mask, as a reduction's is.
    fn is_in_long_loop(&self, access: Access) -> bool {
        self.loops > 0 && self.facts.kernel.workgroup.is_some() && self.facts.is_buffer(access.memory) && !self.compact
    }

    /// A dense index that all of a run's threads use, in 64 bits. They are all in bounds, so it does not wrap, and the C
    /// compiler can keep one counter for all such accesses.
    fn unwrapped(&self, access: Access) -> Option<String> {
        let is_dense = self.shapes[access.index] == Shape::Linear(1) && !self.facts.is_private(access.memory);
        (is_dense && self.stepping && self.shapes.levels[access.index] == Level::Run)
            .then(|| self.in_first_lane(format!("(u64)(u32){} + step", access.index), 1))
    }

    /// A call that loads words, or stores the ones given.
    fn vector_access(&self, access: Access, stored: Option<String>) -> String {
        let (cell, mask) = (unsigned(access.ty), self.lanes_of(access));
        let (verb, apart) = if stored.is_some() { ("store", "scatter") } else { ("load", "gather") };
        let long = |kind: &str| self.long_function(format_args!("{verb}_{kind}_{cell}"));
        let sign = if self.facts.is_buffer(access.memory) { "" } else { "(i32)" };
        let first = |stride| format!("{sign}{}", self.in_first_lane(self.scalar(access.index), stride));
        // A private array has a vector for each cell, so threads that agree on the index are side by side.
        let (stride, index) = match (self.shapes[access.index], self.facts.is_private(access.memory)) {
            (shape, true) if shape.is_uniform() => (Some(1), format!("(i32){} * LANES", self.scalar(access.index))),
            (_, true) => (None, format!("{} * LANES + ramp(0, 1)", self.vector(access.index))),
            (Shape::Linear(1), _) => (Some(1), first(1)),
            (Shape::Linear(stride @ ..=MAX_SHUFFLED_STRIDE), _) if access.ty.size() == 4 => {
                (Some(stride), first(stride))
            }
            _ => (None, self.vector(access.index)),
        };
        let is_whole = stride == Some(1) && mask.is_none();
        let index = self.unwrapped(access).filter(|_| is_whole).unwrap_or(index);
        let function = match stride {
            _ if is_whole => format!("{verb}_{cell}"),
            Some(1) if stored.is_none() && self.is_in_long_loop(access) => format!("load_likely_whole_{cell}"),
            Some(1) => long("masked"),
            Some(stride) => long(&format!("stride{stride}")),
            None if self.is_vector(access.index) => long("indexed"),
            None => format!("{apart}_{cell}"),
        };
        let mask = (!is_whole).then(|| or_every_lane(mask));
        let arguments: Vec<String> = [self.cells(access, cell), index].into_iter().chain(stored).chain(mask).collect();
        format!("{function}({})", arguments.join(", "))
    }
}

pub(super) fn or_every_lane(mask: Option<String>) -> String {
    mask.unwrap_or_else(|| "splat_vtruth(1)".into())
}
