//! Writes one entry point out as scalar IR, with its helpers inlined and its overrides fixed.

mod expression;
mod intrinsic;
mod statement;
mod texture;
mod types;

use rustc_hash::FxHashMap;

use super::tree::{Definition, Expression, GlobalId, Input, Kernel};
use super::types::{Space, Type};
use super::{MAX_DEPTH, Module, Overrides, Textures, too_deep};
use crate::diagnostic::{Diagnostic, Result};
use crate::front::common::code::Code;
use crate::front::common::item::Item;
use crate::front::common::place::{Home, Place};
use crate::front::common::scalar::Scalar;
use crate::front::common::scalar_value::ScalarValue;
use crate::front::common::types::Ty;
use crate::graph::{BindingKind, Function};
use crate::ir::{Builtin, Emit, Memory};
use statement::Frame;

struct Importer<'k> {
    module: &'k Module,
    code: &'k Code,
    given: &'k Overrides,
    textures: &'k Textures,
    /// Arrays and structs, by the address of their description.
    types: FxHashMap<*const (), Ty>,
    /// The values of overrides, and pointers to variables.
    globals: FxHashMap<GlobalId, Item<'k>>,
    /// The values of constant arrays and structs, by the address of their parts.
    constants: FxHashMap<*const (), Item<'k>>,
    /// That of the innermost call.
    frame: Frame<'k>,
    depth: usize,
}

pub(super) fn import(module: &Module, entry: GlobalId, given: &Overrides, textures: &Textures) -> Result<Function> {
    let global = &module.globals[entry];
    let Definition::Function(function) = module.definition(entry)? else { unreachable!("an entry is a function") };
    let Some(kernel) = &function.kernel else { unreachable!("an entry is a compute entry point") };
    let code = Code::new(global.name_span);
    let mut importer = Importer {
        module,
        code: &code,
        given,
        textures,
        types: FxHashMap::default(),
        globals: FxHashMap::default(),
        constants: FxHashMap::default(),
        frame: Frame::default(),
        depth: 0,
    };
    let size = importer.workgroup_size(kernel)?;
    code.builder().kernel().workgroup = Some(size);
    module.dependencies(entry).into_iter().try_for_each(|id| importer.declare(id))?;

    code.locate(global.name_span);
    let input = |input: &Option<Input>| input.map(|input| built_in(&code, input, size));
    let arguments = kernel.inputs.iter().zip(&function.parameters).map(|(own, ty)| match ty {
        Type::Struct(inputs) => inputs.members.iter().filter_map(|member| input(&member.input)).collect(),
        _ => Item::from_lanes(input(own).iter().flat_map(Item::lanes).collect()),
    });
    importer.inline(function, arguments.collect())?;

    drop(importer);
    code.finish(global.name.clone(), global.name_span)
}

fn built_in(code: &Code, input: Input, size: [u32; 3]) -> Item<'_> {
    let along_axes = |builtin: fn(u8) -> Builtin| [0, 1, 2].map(|axis| code.builtin(builtin(axis)));
    let linear = |builtin, size: [u32; 3]| {
        let ([x, y, z], groups) = (along_axes(builtin), along_axes(Builtin::GroupCount));
        let [width, height] = [0, 1].map(|axis| groups[axis] * u64::from(size[axis]));
        x + (y + z * height) * width
    };
    match input {
        Input::GlobalId => along_axes(Builtin::GlobalId).into_iter().collect(),
        Input::LocalId => along_axes(Builtin::LocalId).into_iter().collect(),
        Input::WorkgroupId => along_axes(Builtin::GroupId).into_iter().collect(),
        Input::WorkgroupCount => along_axes(Builtin::GroupCount).into_iter().collect(),
        Input::GlobalIndex => linear(Builtin::GlobalId, size).into(),
        Input::WorkgroupIndex => linear(Builtin::GroupId, [1; 3]).into(),
        Input::LocalIndex => code.local_index(size).into(),
        Input::SubgroupLane => code.builtin(Builtin::SubgroupLane).into(),
        Input::SubgroupSize => code.builtin(Builtin::SubgroupSize).into(),
        Input::SubgroupId => code.builtin(Builtin::SubgroupId).into(),
        Input::SubgroupCount => code.builtin(Builtin::SubgroupCount).into(),
    }
}

impl<'k> Importer<'k> {
    /// Runs one level of a recursion that the input drives.
    fn deeper<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(too_deep(self.code.span()));
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    fn workgroup_size(&mut self, kernel: &'k Kernel) -> Result<[u32; 3]> {
        let mut size = [1; 3];
        for (extent, expression) in size.iter_mut().zip(&kernel.workgroup_size) {
            *extent = self.positive(expression, "the workgroup size of this entry point")?;
        }
        if size.into_iter().try_fold(1, u32::checked_mul).is_none() {
            let message = format!("workgroups of {} x {} x {} threads are not supported", size[0], size[1], size[2]);
            return Err(Diagnostic::unsupported(self.code.span(), message));
        }
        Ok(size)
    }

    /// A count that overrides decide.
    fn positive(&mut self, count: &Expression, what: &str) -> Result<u32> {
        let number = self.evaluate(count)?.lane().convert(Scalar::I64).known_bits().unwrap_or_default() as i64;
        u32::try_from(number).ok().filter(|&number| number > 0).ok_or_else(|| {
            Diagnostic::input(count.span, format!("with these overrides, {what} is {number}"))
                .note(format!("it must be from 1 to {}", u32::MAX))
        })
    }

    fn override_value(&mut self, id: GlobalId) -> Result<Item<'k>> {
        if let Some(value) = self.globals.get(&id) {
            return Ok(value.clone());
        }
        let (name, declared_at) = (&self.module.globals[id].name, self.module.globals[id].span);
        let Definition::Override(scalar, default) = self.module.definition(id)? else {
            unreachable!("not an override")
        };
        let value = match (self.given.get(name), default) {
            (Some(&(number, given_at)), _) => {
                ScalarValue::from_number(self.code, *scalar, number).map(Item::from).ok_or_else(|| {
                    let message =
                        format!("{number} does not fit the override `{name}`, which is {}", Type::from(*scalar));
                    Diagnostic::input(given_at, message).label(declared_at, "declared here")
                })?
            }
            (None, Some(default)) => self.evaluate(default)?,
            (None, None) => {
                let message = format!("the override `{name}` has no default, and was given no value");
                return Err(Diagnostic::input(declared_at, message));
            }
        };
        self.globals.insert(id, value.clone());
        Ok(value)
    }

    /// Gives a variable its memory. Bindings are matched by name, so `@group` and `@binding` do not matter.
    fn declare(&mut self, id: GlobalId) -> Result<()> {
        let (code, global) = (self.code, &self.module.globals[id]);
        let (view, initializer) = match self.module.definition(id)? {
            Definition::Variable(view, initializer) => (view, initializer),
            Definition::Handle(ty) => return self.handle(global, ty).map(|handle| _ = self.globals.insert(id, handle)),
            _ => return Ok(()),
        };
        let ty = self.ty(&view.ty)?;
        code.locate(global.span);
        let place = match view.space {
            Space::Storage => code.bind(global.name.clone(), BindingKind::Storage, ty)?,
            Space::Uniform | Space::Immediate => code.bind(global.name.clone(), BindingKind::Uniform, ty)?,
            Space::Workgroup if matches!(view.ty, Type::Buffer(_)) => {
                // No scalar may be smaller than a cell, or storing it would race with stores to its neighbour.
                let cell = if self.module.has_narrow_views { Scalar::U16 } else { Scalar::U32 };
                let len = ty.size.bytes.div_ceil(cell.element().size() as u32);
                let memory = Memory::Workgroup { ty: cell.element().cell(), len, zeroed: true };
                let memory = code.builder().kernel().memories.push(memory);
                Place::new(code, Home::Untyped(memory, cell), ty)
            }
            Space::Workgroup => Place::new(code, Home::workgroup(code, &ty), ty),
            Space::Private | Space::Function => {
                let initial =
                    initializer.as_ref().map_or_else(|| Ok(Item::zero(code, &ty)), |value| self.evaluate(value))?;
                let place = Place::private(code, ty);
                place.store(&initial)?;
                place
            }
        };
        self.globals.insert(id, Item::Pointer(place));
        Ok(())
    }
}
