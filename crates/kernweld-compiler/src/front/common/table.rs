//! Indexing a value. A constant array that is indexed at run time is written to private memory once, when the kernel
//! starts.

use rustc_hash::FxHashMap;

use super::code::Code;
use super::item::Item;
use super::place::{Home, Place, checked};
use super::scalar::Scalar;
use super::scalar_value::ScalarValue;
use super::types::Ty;
use crate::diagnostic::{Result, Span};
use crate::ir::{Access, Emit, Kernel, Memory, Type};

/// The type and bits of each scalar, in order. A front end repeats a constant at each use, so this is its only identity.
type Contents = Vec<(Scalar, u64)>;

#[derive(Default)]
pub struct Tables {
    /// Each with its number, which keeps the kernel's text the same from run to run.
    homes: FxHashMap<Contents, (usize, Home, Span)>,
}

impl Tables {
    pub(super) fn index<'k>(
        &mut self,
        code: &'k Code,
        list: &Item<'k>,
        ty: Ty,
        index: ScalarValue<'k>,
    ) -> Result<Item<'k>> {
        let zero = Item::zero(code, ty.part(0));
        let parts = match list {
            Item::Snapshot(place) => return place.item(index).snapshot(),
            Item::Zero(_) => &[],
            list => list.parts(),
        };
        let is_fixed = index.known_bits().is_some() || parts.is_empty();
        if !is_fixed && ty.is_array() {
            return self.place(code, list, ty)?.item(index).snapshot();
        }
        show_bounds(code, index, ty.parts());
        if is_fixed {
            let index = index.convert(Scalar::U64).known_bits().and_then(|index| usize::try_from(index).ok());
            return Ok(index.and_then(|index| parts.get(index)).map_or(zero, Item::clone));
        }
        Ok(parts.iter().zip(0_u64..).fold(zero, |others, (part, number)| {
            Item::zip(&[index.eq(number).into(), part.clone(), others], &|x| x[0].select(x[1], x[2]))
        }))
    }

    /// A place that holds the array `item` for as long as the kernel needs it.
    fn place<'k>(&mut self, code: &'k Code, item: &Item<'k>, ty: Ty) -> Result<Place<'k>> {
        // Walking a constant is far cheaper than writing a statement, and a table is walked at every use.
        code.spend(ty.size.total() / 32)?;
        let mut contents = Contents::new();
        if flatten(code, item, &mut contents).is_none() {
            let copy = Place::private(code, ty);
            copy.store(item)?;
            return Ok(copy);
        }
        if !self.homes.contains_key(&contents) {
            code.spend(3 * ty.size.total())?;
        }
        let number = self.homes.len();
        let (_, home, _) =
            self.homes.entry(contents).or_insert_with(|| (number, Home::private(code, &ty), code.span()));
        Ok(Place::new(code, home.clone(), ty))
    }

    /// Puts the stores before a finished kernel. Every load of a table has a computed index, so none was promoted.
    pub fn prepend_to(self, kernel: &mut Kernel) {
        let mut tables: Vec<_> = self.homes.into_iter().collect();
        tables.sort_by_key(|(_, (number, ..))| *number);
        kernel.rebuild(|cursor, body| {
            for (contents, (_, home, span)) in tables {
                cursor.span = span;
                let mut stored = Scalar::ALL.map(|_| 0);
                for (scalar, bits) in contents {
                    let (memory, ty) = home.cells(scalar);
                    let (cell, value) = (cursor.cell(memory, ty, stored[scalar as usize]), cursor.constant(ty, bits));
                    cursor.store(cell, value);
                    stored[scalar as usize] += 1;
                }
            }
            cursor.append(body);
        });
    }
}

/// Lets an inspection see an index into a value, which takes no access.
fn show_bounds<'k>(code: &'k Code, index: ScalarValue<'k>, length: u32) {
    let (index, inside) = checked(index, code.u32(length));
    if inside.known_bits() != Some(1) {
        let memory = code.builder().kernel().memories.push(Memory::Value);
        let access = Access { memory, ty: Type::U32, index: index.value(), guard: Some(inside.value()) };
        code.builder().load(access);
    }
}

/// Gives `None` unless every scalar is known.
fn flatten<'k>(code: &'k Code, item: &Item<'k>, contents: &mut Contents) -> Option<()> {
    match item {
        Item::ScalarValue(lane) => lane.known_bits().map(|bits| contents.push((lane.scalar, bits))),
        Item::Parts(parts) => parts.iter().try_for_each(|part| flatten(code, part, contents)),
        Item::Zero(ty) => (0..ty.parts()).try_for_each(|n| flatten(code, &Item::zero(code, ty.part(n)), contents)),
        Item::Snapshot(_) | Item::Pointer(_) | Item::Texture(_) => None,
    }
}
