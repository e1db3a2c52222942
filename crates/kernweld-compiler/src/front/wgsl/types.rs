//! WGSL's types: their layout in memory, and the conversions that happen by themselves.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use super::tree::{Expression, ExpressionKind, Input};
use crate::front::common::scalar::Scalar;
use crate::front::common::texture::{Class, Declared, Dimension};

/// How the names of textures' types end.
pub const DIMENSIONS: [(&str, Dimension); 4] =
    [("1d", Dimension::Line), ("2d", Dimension::Plane), ("2d_array", Dimension::Layers), ("3d", Dimension::Volume)];
/// Whether a storage texture may be read, and written.
pub const ACCESSES: [(&str, [bool; 2]); 3] =
    [("read", [true, false]), ("write", [false, true]), ("read_write", [true, true])];

/// The type of a scalar. Only a constant can be abstract, and it takes a concrete type from where it is used.
#[derive(Clone, Copy, PartialEq)]
pub enum Component {
    Concrete(Scalar),
    AbstractInt,
    AbstractFloat,
}

#[derive(Clone, PartialEq)]
pub enum Type {
    /// What a function without a result gives.
    Void,
    Scalar(Component),
    Vector(u32, Component),
    /// Columns, then rows.
    Matrix(u32, u32, Component),
    Atomic(Scalar),
    Array(Arc<Array>),
    Struct(Arc<Struct>),
    /// Bytes that `bufferView` gives a type to.
    Buffer(Length),
    Texture(Declared),
    Sampler {
        compares: bool,
    },
    Pointer(Arc<View>),
    /// What a variable's name stands for. It is loaded where a value is needed.
    Reference(Arc<View>),
}

#[derive(PartialEq)]
pub struct Array {
    pub item: Type,
    pub length: Length,
    traits: Traits,
}

#[derive(Clone)]
pub enum Length {
    Fixed(u32),
    Override(Arc<Expression>),
    /// The rest of a binding.
    Runtime,
}

pub struct Struct {
    /// No two structs have the same.
    pub name: String,
    pub members: Vec<Member>,
    /// Whether a built-in function gives it. Only such a struct can have abstract members.
    is_predeclared: bool,
    traits: Traits,
}

pub struct Member {
    pub name: String,
    pub ty: Type,
    pub offset: u64,
    /// Its `@builtin`, if that is one of a compute shader.
    pub input: Option<Input>,
}

/// A member before it is laid out, with the size and alignment that its attributes give it.
pub struct Unplaced {
    pub member: Member,
    pub size: u64,
    pub align: u64,
}

/// The memory that a pointer or a reference leads to.
#[derive(PartialEq)]
pub struct View {
    pub space: Space,
    pub ty: Type,
    pub is_writable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Space {
    Function,
    Private,
    Workgroup,
    Uniform,
    Immediate,
    Storage,
}

/// What follows from all the parts of a type. Arrays and structs keep theirs, as a small file can make a vast tree.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Traits {
    /// In bytes. An array of unknown length counts as one item.
    pub size: u64,
    pub align: u64,
    pub nesting: u32,
    pub has_bool: bool,
    pub has_atomic: bool,
    /// Whether it has a 16-bit scalar.
    pub has_narrow: bool,
    pub is_abstract: bool,
    /// Whether a runtime-sized array ends it.
    pub is_unsized: bool,
    /// Whether there are values of this type, which can be made, loaded, stored and returned.
    pub is_constructible: bool,
}

impl From<Scalar> for Component {
    fn from(scalar: Scalar) -> Self {
        Component::Concrete(scalar)
    }
}

impl From<Scalar> for Type {
    fn from(scalar: Scalar) -> Self {
        Type::Scalar(scalar.into())
    }
}

impl Component {
    /// The type that computes with it.
    pub fn held(self) -> Scalar {
        match self {
            Component::Concrete(scalar) => scalar,
            Component::AbstractInt => Scalar::I64,
            Component::AbstractFloat => Scalar::F64,
        }
    }

    /// The type that it takes where nothing asks for another.
    pub fn concrete(self) -> Component {
        match self {
            Component::AbstractInt => Scalar::I32.into(),
            Component::AbstractFloat => Scalar::F32.into(),
            concrete => concrete,
        }
    }

    pub fn is_abstract(self) -> bool {
        self != self.concrete()
    }

    pub fn is_bool(self) -> bool {
        self.held() == Scalar::Bool
    }

    pub fn is_float(self) -> bool {
        self.held().is_float()
    }

    pub fn is_integer(self) -> bool {
        !self.is_bool() && !self.is_float()
    }

    /// Whether it has negative numbers.
    pub fn is_signed(self) -> bool {
        self.is_float() || self.held().is_signed()
    }

    /// Whether this integer type has the number.
    pub fn holds(self, number: i128) -> bool {
        let end = 1 << (self.held().width() - u64::from(self.is_signed()));
        (if self.is_signed() { -end } else { 0 }..end).contains(&number)
    }

    pub fn converts_to(self, other: Component) -> bool {
        match self {
            Component::Concrete(_) => self == other,
            Component::AbstractInt => !other.is_bool(),
            Component::AbstractFloat => other.is_float(),
        }
    }

    /// The type that both convert to.
    pub fn join(self, other: Component) -> Option<Component> {
        self.converts_to(other).then_some(other).or(other.converts_to(self).then_some(self))
    }
}

impl Type {
    /// A scalar for one lane, or else a vector.
    pub fn of_lanes(lanes: u32, component: Component) -> Type {
        if lanes == 1 { Type::Scalar(component) } else { Type::Vector(lanes, component) }
    }

    pub fn array(item: Type, length: Length) -> Type {
        let (inner, count) = (item.traits(), length.fixed());
        let traits = Traits {
            size: item.stride().saturating_mul(count.unwrap_or(1).into()),
            nesting: inner.nesting + 1,
            is_unsized: matches!(length, Length::Runtime),
            is_constructible: inner.is_constructible && count.is_some(),
            ..inner
        };
        Type::Array(Arc::new(Array { item, length, traits }))
    }

    /// Lays the members out. The struct is aligned as its most aligned member is, `@align` included.
    pub fn structure(name: String, unplaced: Vec<Unplaced>, is_predeclared: bool) -> Type {
        let (mut members, mut all) = (Vec::new(), Traits { align: 1, is_constructible: true, ..Traits::default() });
        for Unplaced { member, size, align } in unplaced {
            let (own, offset) = (member.ty.traits(), all.size.next_multiple_of(align));
            all = Traits {
                size: offset + size,
                align: all.align.max(align),
                nesting: all.nesting.max(own.nesting + 1),
                has_bool: all.has_bool || own.has_bool,
                has_narrow: all.has_narrow || own.has_narrow,
                has_atomic: all.has_atomic || own.has_atomic,
                is_abstract: all.is_abstract || own.is_abstract,
                is_unsized: own.is_unsized,
                is_constructible: all.is_constructible && own.is_constructible,
            };
            members.push(Member { offset, ..member });
        }
        let traits = Traits { size: all.size.next_multiple_of(all.align), ..all };
        Type::Struct(Arc::new(Struct { name, members, is_predeclared, traits }))
    }

    /// The struct of two members that `frexp`, `modf` or `atomicCompareExchangeWeak` gives.
    pub fn predeclared(members: [(&str, Type); 2]) -> Type {
        let name = format!("struct {{ {}: {}, {}: {} }}", members[0].0, members[0].1, members[1].0, members[1].1);
        let unplaced = members.map(|(name, ty)| {
            let Traits { size, align, .. } = ty.traits();
            Unplaced { member: Member { name: name.into(), ty, offset: 0, input: None }, size, align }
        });
        Type::structure(name, unplaced.into(), true)
    }

    pub fn traits(&self) -> Traits {
        let of_columns = |columns: u32, rows: u32, component: Component| {
            let bytes = component.held().width() / 8;
            let align = bytes * u64::from(rows.next_power_of_two());
            let size = if columns == 1 { bytes * u64::from(rows) } else { align * u64::from(columns) };
            let (has_bool, is_abstract) = (component.is_bool(), component.is_abstract());
            Traits {
                size,
                align,
                has_bool,
                has_narrow: bytes == 2,
                is_abstract,
                is_constructible: true,
                ..Traits::default()
            }
        };
        match self {
            Type::Scalar(component) => of_columns(1, 1, *component),
            Type::Vector(lanes, component) => of_columns(1, *lanes, *component),
            Type::Matrix(columns, rows, component) => of_columns(*columns, *rows, *component),
            Type::Atomic(scalar) => {
                Traits { has_atomic: true, is_constructible: false, ..of_columns(1, 1, (*scalar).into()) }
            }
            Type::Array(array) => array.traits,
            Type::Struct(structure) => structure.traits,
            Type::Buffer(length) => Traits { align: 1, is_unsized: *length == Length::Runtime, ..Traits::default() },
            Type::Void | Type::Texture(_) | Type::Sampler { .. } | Type::Pointer(_) | Type::Reference(_) => {
                Traits { align: 1, ..Traits::default() }
            }
        }
    }

    /// Whether it is a texture or a sampler, which a function can be given and no memory can hold.
    pub fn is_handle(&self) -> bool {
        matches!(self, Type::Texture(_) | Type::Sampler { .. })
    }

    /// The distance between the items of an array of this type, in bytes.
    pub fn stride(&self) -> u64 {
        let Traits { size, align, .. } = self.traits();
        size.next_multiple_of(align)
    }

    /// The number of lanes of a scalar or a vector, and their type.
    pub fn lanes(&self) -> Option<(u32, Component)> {
        match *self {
            Type::Scalar(component) => Some((1, component)),
            Type::Vector(lanes, component) => Some((lanes, component)),
            _ => None,
        }
    }

    /// That of a scalar, a vector or a matrix.
    pub fn component(&self) -> Option<Component> {
        match *self {
            Type::Scalar(component) | Type::Vector(_, component) | Type::Matrix(.., component) => Some(component),
            _ => None,
        }
    }

    /// The type of the items of a vector, a matrix or an array, and their number if that is a constant.
    pub fn items(&self) -> Option<(Type, Option<u32>)> {
        match self {
            Type::Vector(lanes, component) => Some((Type::Scalar(*component), Some(*lanes))),
            Type::Matrix(columns, rows, component) => Some((Type::Vector(*rows, *component), Some(*columns))),
            Type::Array(array) => Some((array.item.clone(), array.length.fixed())),
            _ => None,
        }
    }

    /// The type of a member or an item.
    pub fn part(&self, index: usize) -> Type {
        match self {
            Type::Struct(structure) => structure.members[index].ty.clone(),
            list => list.items().map_or(Type::Void, |(item, _)| item),
        }
    }

    /// The same shape with other scalars. A struct of the user's stays as it is.
    pub fn map(&self, f: &impl Fn(Component) -> Component) -> Type {
        match self {
            Type::Scalar(component) => Type::Scalar(f(*component)),
            Type::Vector(lanes, component) => Type::Vector(*lanes, f(*component)),
            Type::Matrix(columns, rows, component) => Type::Matrix(*columns, *rows, f(*component)),
            Type::Array(array) => Type::array(array.item.map(f), array.length.clone()),
            Type::Struct(structure) if structure.is_predeclared => {
                Type::predeclared([0, 1].map(|n| (&*structure.members[n].name, structure.members[n].ty.map(f))))
            }
            other => other.clone(),
        }
    }

    pub fn concrete(&self) -> Type {
        if self.traits().is_abstract { self.map(&Component::concrete) } else { self.clone() }
    }

    /// Whether a value of this type may stand where the other is needed.
    pub fn converts_to(&self, other: &Type) -> bool {
        match (self, other) {
            _ if self == other => true,
            (Type::Array(from), Type::Array(to)) => from.length == to.length && from.item.converts_to(&to.item),
            (Type::Struct(from), Type::Struct(to)) if from.is_predeclared && to.is_predeclared => from
                .members
                .iter()
                .zip(&to.members)
                .all(|(from, to)| from.name == to.name && from.ty.converts_to(&to.ty)),
            // A buffer may be passed as a smaller one, or as one of any size.
            (Type::Pointer(from), Type::Pointer(to))
                if (from.space, from.is_writable) == (to.space, to.is_writable) =>
            {
                matches!((&from.ty, &to.ty), (Type::Buffer(have), Type::Buffer(need))
                    if *need == Length::Runtime || need.fixed().is_some() && have.fixed() >= need.fixed())
            }
            _ => other.component().is_some_and(|to| {
                self.component().is_some_and(|from| from.converts_to(to)) && self.map(&|_| to) == *other
            }),
        }
    }
}

impl Length {
    pub fn fixed(&self) -> Option<u32> {
        if let Length::Fixed(count) = *self { Some(count) } else { None }
    }
}

/// Lengths that overrides decide are the same only if they are the same override, or were written once.
impl PartialEq for Length {
    fn eq(&self, other: &Length) -> bool {
        match (self, other) {
            (Length::Fixed(a), Length::Fixed(b)) => a == b,
            (Length::Override(a), Length::Override(b)) => match (&a.kind, &b.kind) {
                (ExpressionKind::Override(a), ExpressionKind::Override(b)) => a == b,
                _ => Arc::ptr_eq(a, b),
            },
            _ => matches!((self, other), (Length::Runtime, Length::Runtime)),
        }
    }
}

impl PartialEq for Struct {
    fn eq(&self, other: &Struct) -> bool {
        self.name == other.name
    }
}

impl Display for Component {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Component::Concrete(scalar) => f.write_str(&format!("{scalar:?}").to_lowercase()),
            Component::AbstractInt => f.write_str("AbstractInt"),
            Component::AbstractFloat => f.write_str("AbstractFloat"),
        }
    }
}

impl Display for Space {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let count = |length: &Length| length.fixed().map_or("an override".into(), |count| count.to_string());
        match self {
            Type::Void => f.write_str("no value"),
            Type::Scalar(component) => write!(f, "{component}"),
            Type::Vector(lanes, component) => write!(f, "vec{lanes}<{component}>"),
            Type::Matrix(columns, rows, component) => write!(f, "mat{columns}x{rows}<{component}>"),
            Type::Atomic(scalar) => write!(f, "atomic<{}>", Component::from(*scalar)),
            Type::Array(array) if array.traits.is_unsized => write!(f, "array<{}>", array.item),
            Type::Array(array) => write!(f, "array<{}, {}>", array.item, count(&array.length)),
            Type::Struct(structure) => f.write_str(&structure.name),
            Type::Buffer(Length::Runtime) => f.write_str("buffer"),
            Type::Buffer(length) => write!(f, "buffer<{}>", count(length)),
            Type::Texture(Declared { dimension, class }) => {
                let dimension = DIMENSIONS.iter().find(|(_, each)| each == dimension).map_or("", |(name, _)| name);
                match *class {
                    Class::Sampled(element) => write!(f, "texture_{dimension}<{element}>"),
                    Class::Depth => write!(f, "texture_depth_{dimension}"),
                    Class::Storage { format, reads, writes } => {
                        let access = ACCESSES.iter().find(|each| each.1 == [reads, writes]).map_or("", |each| each.0);
                        write!(f, "texture_storage_{dimension}<{format}, {access}>")
                    }
                }
            }
            Type::Sampler { compares } => f.write_str(if *compares { "sampler_comparison" } else { "sampler" }),
            Type::Pointer(view) if view.space == Space::Storage && view.is_writable => {
                write!(f, "ptr<storage, {}, read_write>", view.ty)
            }
            Type::Pointer(view) => write!(f, "ptr<{}, {}>", view.space, view.ty),
            Type::Reference(view) => view.ty.fmt(f),
        }
    }
}
