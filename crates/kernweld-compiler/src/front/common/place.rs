//! Pointers: where a value lies, whether that is in bounds, and how it is loaded and stored.

use std::rc::Rc;

use super::code::Code;
use super::convert::bitcast;
use super::item::Item;
use super::scalar::Scalar;
use super::scalar_value::ScalarValue;
use super::types::{Extent, Kind, Shape, Ty};
use crate::diagnostic::{Diagnostic, Result};
use crate::ir::{Access, AtomicOp, Emit, Memory, MemoryId, Op, Type};

/// An array with more scalars than this is copied or zeroed by a loop. A smaller one may end up in registers.
const MAX_UNROLLED_SCALARS: u64 = 128;

/// The memory behind a variable or a binding.
#[derive(Clone)]
pub enum Home {
    Binding(MemoryId),
    /// A memory for each of [`Scalar::ALL`] that the variable has, and the type of its cells.
    Variable(Rc<[Option<(MemoryId, Type)>]>),
    /// Memory that is laid out in bytes as a binding is, and so is read as any type, but whose cells have only this one.
    Untyped(MemoryId, Scalar),
}

impl Home {
    pub fn private(code: &Code, ty: &Ty) -> Home {
        let is_lone = matches!(ty.kind, Kind::Scalar(_));
        let cell = |scalar: Scalar| if is_lone { scalar.register() } else { scalar.wide().element().cell() };
        Home::variable(code, ty, cell, |ty, len| Memory::Private { ty, len })
    }

    pub fn workgroup(code: &Code, ty: &Ty) -> Home {
        let cell = |scalar: Scalar| if scalar.width() == 8 { scalar.register() } else { scalar.element().cell() };
        Home::variable(code, ty, cell, |ty, len| Memory::Workgroup { ty, len, zeroed: true })
    }

    fn variable(code: &Code, ty: &Ty, cell: impl Fn(Scalar) -> Type, memory: fn(Type, u32) -> Memory) -> Home {
        let allocate = |scalar| {
            let (cell, len) = (cell(scalar), ty.size.count(scalar));
            (len > 0).then(|| (code.builder().kernel().memories.push(memory(cell, len)), cell))
        };
        Home::Variable(Scalar::ALL.map(allocate).into())
    }

    /// The memory that holds the scalars of one type, and the type of their cells.
    pub fn cells(&self, scalar: Scalar) -> (MemoryId, Type) {
        match self {
            Home::Binding(memory) => (*memory, scalar.element().cell()),
            Home::Untyped(memory, cell) => (*memory, cell.element().cell()),
            Home::Variable(memories) => memories[scalar as usize].expect("a variable has a memory for each scalar"),
        }
    }

    fn distance(&self, extent: Extent, scalar: Scalar) -> u32 {
        match self {
            Home::Binding(_) => extent.bytes / scalar.element().size() as u32,
            Home::Untyped(_, cell) => extent.bytes / cell.element().size() as u32,
            Home::Variable(_) => extent.count(scalar),
        }
    }
}

#[derive(Clone)]
pub struct Place<'k> {
    code: &'k Code,
    home: Home,
    pub ty: Ty,
    /// Its offset is the sum of `stride * index` over these pairs.
    steps: Vec<(Extent, ScalarValue<'k>)>,
    /// Whether every index on the way was in bounds.
    guard: Option<ScalarValue<'k>>,
    /// The number of items in the list that it is or ends in, if that is a [range](Place::range) or a [view](Place::view).
    length: Option<ScalarValue<'k>>,
    /// The extents of a list that is [shaped](Place::shaped), as `u32`s below 2^31.
    shape: Option<Rc<[ScalarValue<'k>]>>,
    /// Within an item of such a list, the item's coordinates and then the extents, for an inspection to show.
    shown: Option<Rc<[ScalarValue<'k>]>>,
}

impl<'k> Place<'k> {
    pub fn new(code: &'k Code, home: Home, ty: Ty) -> Self {
        Place { code, home, ty, steps: Vec::new(), guard: None, length: None, shape: None, shown: None }
    }

    /// A new variable of the thread's own, with undefined contents.
    pub fn private(code: &'k Code, ty: Ty) -> Self {
        Place::new(code, Home::private(code, &ty), ty)
    }

    fn step(&self, ty: &Ty, extent: Extent, times: ScalarValue<'k>) -> Self {
        let steps = self.steps.iter().copied().chain([(extent, times)]).collect();
        let (home, shown) = (self.home.clone(), self.shown.clone());
        Place { code: self.code, home, ty: ty.clone(), steps, guard: self.guard, length: None, shape: None, shown }
    }

    /// Whether its scalars of this type are the thread's own.
    pub fn is_private(&self, scalar: Scalar) -> bool {
        matches!(self.code.builder().kernel().memories[self.home.cells(scalar).0], Memory::Private { .. })
    }

    /// A member of a struct, or an item of a list.
    pub fn part(&self, index: u32) -> Self {
        match &self.ty.kind {
            Kind::Struct(members) => Place {
                length: self.length.filter(|_| index + 1 == self.ty.parts()),
                ..self.step(self.ty.part(index), members[index as usize].offset, self.code.u32(1))
            },
            _ => self.item(self.code.u32(index)),
        }
    }

    /// An item of a list, by an index of any integer type, which may be out of bounds.
    pub fn item(&self, index: ScalarValue<'k>) -> Self {
        let (index, inside) = checked(index, self.length());
        let mut item = self.item_inside(index);
        if inside.known_bits() != Some(1) {
            item.guard = Some(self.guard.map_or(inside, |guard| guard & inside));
        }
        item
    }

    /// The same place, out of bounds unless a condition holds.
    pub fn only_if(self, condition: ScalarValue<'k>) -> Self {
        Place { guard: Some(self.guard.map_or(condition, |guard| guard & condition)), ..self }
    }

    fn item_inside(&self, index: ScalarValue<'k>) -> Self {
        let Kind::List(list) = &self.ty.kind else { unreachable!("only a list has items") };
        self.step(&list.item, list.stride, index)
    }

    /// A list as a row-major array. One that is too short for the shape has only the leading rows that it holds whole.
    pub fn shaped(self, shape: &[u32]) -> Self {
        let mut extents: Vec<_> = shape.iter().map(|&extent| self.code.u32(extent)).collect();
        let row = shape[1..].iter().fold(1_u32, |row, &extent| row.saturating_mul(extent));
        if row > 0 {
            extents[0] = extents[0].min(self.length() / u64::from(row));
        }
        Place { shape: Some(extents.into()), ..self }
    }

    /// The extents of a list that is shaped.
    pub fn shape(&self) -> Option<&[ScalarValue<'k>]> {
        self.shape.as_deref()
    }

    /// Whether each coordinate of a shaped list, an `i32`, is within its own axis.
    pub fn contains(&self, coordinates: &[ScalarValue<'k>]) -> ScalarValue<'k> {
        let axes = coordinates.iter().zip(self.shape().unwrap_or_default());
        let inside = axes.map(|(coordinate, &extent)| coordinate.convert(Scalar::U32).lt(extent));
        inside.reduce(|all, inside| all & inside).unwrap_or(self.code.bool(true))
    }

    /// An item of a shaped list, by coordinates that are `i32`s and may be out of bounds.
    pub fn item_at(&self, coordinates: &[ScalarValue<'k>]) -> Self {
        let (shape, inside) = (self.shape().unwrap_or_default(), self.contains(coordinates));
        let coordinates: Vec<_> = coordinates.iter().map(|coordinate| coordinate.convert(Scalar::U32)).collect();
        let index = (1..shape.len()).fold(coordinates[0], |index, axis| index * shape[axis] + coordinates[axis]);
        let guard = Some(self.guard.map_or(inside, |guard| guard & inside));
        Place { guard, shown: Some([&coordinates, shape].concat().into()), ..self.item_inside(index) }
    }

    /// An item of a list that is seen as a strided array, which starts at the item `first`. Each axis has a coordinate, an
    /// extent and a stride. The caller sees to it that the whole array is within the list.
    pub fn strided(&self, first: u32, axes: &[(ScalarValue<'k>, u32, i64)]) -> Self {
        let code = self.code;
        let coordinates: Vec<_> = axes.iter().map(|(coordinate, ..)| coordinate.convert(Scalar::U32)).collect();
        let extents: Vec<_> = axes.iter().map(|&(_, extent, _)| code.u32(extent)).collect();
        let guard = coordinates.iter().zip(&extents).map(|(at, &extent)| at.lt(extent)).reduce(|all, own| all & own);
        let steps = coordinates.iter().zip(axes).map(|(&at, &(.., stride))| at * code.u32(stride as u32));
        let index = steps.fold(code.u32(first), |index, step| index + step);
        let guard = guard.filter(|guard| guard.known_bits() != Some(1));
        Place { guard, shown: guard.map(|_| [coordinates, extents].concat().into()), ..self.item_inside(index) }
    }

    /// The items `start..end` of a list, cut to those that it has.
    pub fn range(&self, start: ScalarValue<'k>, end: Option<ScalarValue<'k>>) -> Self {
        let Kind::List(list) = &self.ty.kind else { unreachable!("only a list has items") };
        let end = end.map_or_else(|| self.length(), |end| end.min(self.length()));
        let start = if start.known_bits() == Some(0) { start } else { start.min(end) };
        let ty = Shape::list(list.item.clone(), None, list.stride.bytes, true);
        Place { length: Some(end - start), ..self.step(&ty, list.stride, start) }
    }

    /// Reads bytes as another type, from `offset` rounded down to its alignment. A type that ends in a runtime-sized
    /// array takes `size` bytes, or all the rest. The whole view is out of bounds if it does not fit.
    pub fn view(&self, ty: Ty, align: u32, offset: ScalarValue<'k>, size: Option<ScalarValue<'k>>) -> Self {
        let (bytes, multiples) = (self.length(), offset / u64::from(align));
        let offset = multiples * u64::from(align);
        let rest = bytes - offset.min(bytes);
        let size = size.unwrap_or(rest);
        let tail = ty.open_end();
        let least = tail.map_or(ty.size.bytes, |(start, stride)| start + stride);
        let fits = !size.lt(u64::from(least)) & !rest.lt(size);
        let length = tail.map(|(start, stride)| fits.select((size - u64::from(start)) / u64::from(stride), 0));
        Place { guard: Some(fits), length, ..self.step(&ty, Extent::of_bytes(align), multiples) }
    }

    /// The cells of untyped memory that hold a scalar.
    fn cells(&self, scalar: Scalar) -> Option<impl Iterator<Item = Self>> {
        let Home::Untyped(_, cell) = self.home else { return None };
        let ty = Shape::leaf(Kind::Scalar, cell);
        let cells = (0..(scalar.width() / cell.width()) as u32).map(move |n| self.step(&ty, ty.size, self.code.u32(n)));
        (scalar != cell).then_some(cells)
    }

    /// The number of items in a list.
    pub fn length(&self) -> ScalarValue<'k> {
        if let Some(length) = self.length {
            return length;
        }
        match (&self.ty.kind, &self.home) {
            (Kind::List(list), &Home::Binding(memory)) if list.count.is_none() => {
                // Such an array is the binding or its last member, so no step is taken more than once.
                let offset = self.steps.iter().map(|(extent, _)| extent.bytes).sum();
                self.code.op(Scalar::U32, Op::Length { memory, offset, stride: list.stride.bytes })
            }
            _ => self.code.u32(self.ty.parts()),
        }
    }

    /// The cell of a scalar, at `index * stride + ... + constant`. The caller makes no other access before this one.
    pub fn access(&self, scalar: Scalar) -> Access {
        let (mut terms, mut constant) = (Vec::new(), 0_u32);
        for &(extent, times) in &self.steps {
            match (self.home.distance(extent, scalar), times.known_bits()) {
                (distance, Some(times)) => constant = constant.wrapping_add(distance.wrapping_mul(times as u32)),
                (1, None) => terms.push(times),
                (distance, None) => terms.push(times * self.code.u32(distance)),
            }
        }
        if constant != 0 {
            terms.push(self.code.u32(constant));
        }
        let index = terms.into_iter().reduce(|sum, term| sum + term).unwrap_or(self.code.u32(0));
        if let Some(shown) = &self.shown {
            let memory = self.code.builder().kernel().memories.push(Memory::Coordinates);
            for index in shown.iter().map(|lane| lane.value()) {
                self.code.builder().load(Access { memory, ty: Type::U32, index, guard: None });
            }
        }
        let (memory, ty) = self.home.cells(scalar);
        Access { memory, ty, index: index.value(), guard: self.guard.map(ScalarValue::value) }
    }

    /// The value that it holds now.
    pub fn load(&self) -> Result<Item<'k>> {
        self.code.spend(1)?;
        Ok(match self.ty.kind {
            Kind::Scalar(scalar) if let Some(cells) = self.cells(scalar) => {
                let cells = cells.map(|cell| cell.load()).collect::<Result<Item<'k>>>()?;
                Item::from_lanes(bitcast(&cells.lanes(), scalar))
            }
            Kind::Scalar(scalar) => {
                let access = self.access(scalar);
                ScalarValue::from_cell(self.code, scalar, access.ty, Op::Load(access)).into()
            }
            Kind::Atomic(scalar) => self.code.op(scalar, Op::AtomicLoad(self.access(scalar))).into(),
            // An array may be indexed at run time, so it stays in memory. If it never is, that memory is promoted.
            _ if self.ty.is_array() => {
                let copy = Place::private(self.code, self.ty.clone());
                copy.store(&Item::Snapshot(self.clone()))?;
                Item::Snapshot(copy)
            }
            _ => (0..self.ty.parts()).map(|index| self.part(index).load()).collect::<Result<_>>()?,
        })
    }

    /// As [`Place::load`], for memory that does not change.
    pub fn snapshot(self) -> Result<Item<'k>> {
        if self.ty.is_array() || matches!(self.ty.kind, Kind::Struct(_)) {
            Ok(Item::Snapshot(self))
        } else {
            self.load()
        }
    }

    pub fn store(&self, item: &Item<'k>) -> Result<()> {
        self.code.spend(1)?;
        match item {
            Item::ScalarValue(lane)
                if let (Some(cells), &Home::Untyped(_, cell)) = (self.cells(lane.scalar), &self.home) =>
            {
                cells.zip(bitcast(&[*lane], cell)).try_for_each(|(cell, bits)| cell.store(&bits.into()))
            }
            Item::ScalarValue(lane) => {
                let access = self.access(lane.scalar);
                let value = lane.to_cell(access.ty).value();
                if let Kind::Atomic(scalar) = self.ty.kind {
                    self.code.op(scalar, Op::Atomic(AtomicOp::Exchange, access, value));
                } else {
                    self.code.builder().store(access, value);
                }
                Ok(())
            }
            Item::Parts(parts) => parts.iter().zip(0..).try_for_each(|(part, index)| self.part(index).store(part)),
            Item::Zero(_) => self.store_parts(|part| Ok(Item::zero(self.code, &part(self).ty))),
            Item::Snapshot(source) => self.store_parts(|part| part(source).snapshot()),
            Item::Pointer(_) => unreachable!("pointers are not stored"),
            Item::Texture(_) => {
                Err(Diagnostic::unsupported(self.code.span(), "a kernel cannot choose or keep a texture at run time"))
            }
        }
    }

    /// Stores each part in turn. `source` is given the way from a whole to that part.
    fn store_parts(&self, source: impl Fn(&dyn Fn(&Self) -> Self) -> Result<Item<'k>>) -> Result<()> {
        let store = |part: &dyn Fn(&Self) -> Self| part(self).store(&source(part)?);
        if self.ty.is_array() && self.ty.size.total() > MAX_UNROLLED_SCALARS {
            self.code.repeat(self.code.u32(self.ty.parts()), |index| store(&|whole| whole.item_inside(index)))
        } else {
            (0..self.ty.parts()).try_for_each(|index| store(&|whole| whole.part(index)))
        }
    }
}

/// An index of any integer type as a `u32`, and whether it is below `length`.
pub fn checked<'k>(index: ScalarValue<'k>, length: ScalarValue<'k>) -> (ScalarValue<'k>, ScalarValue<'k>) {
    let index = index.retag(index.scalar.wide());
    // Read as unsigned, a negative index is past every length up to this one.
    let length = if index.scalar == Scalar::I32 { length.min(1 << 31) } else { length };
    let unsigned = index.convert(index.scalar.unsigned());
    let inside = unsigned.lt(length.convert(unsigned.scalar));
    (unsigned.convert(Scalar::U32), inside)
}
