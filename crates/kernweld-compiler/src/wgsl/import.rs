//! One entry point: its overrides, its variables and bindings, and its built-in arguments.

use naga::{AddressSpace, BuiltIn, Expression, GlobalVariable, Handle, Override, TypeInner};
use rustc_hash::FxHashMap;

use super::expression::Scope;
use super::reach::Reach;
use super::{Module, Overrides};
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::front::code::Code;
use crate::front::item::Item;
use crate::front::lane::Lane;
use crate::front::place::{Home, Place};
use crate::front::scalar::Scalar;
use crate::front::table::Tables;
use crate::front::types::Ty;
use crate::graph::{BindingKind, Function};
use crate::ir::{Builtin, Emit};

/// How deep calls, blocks and the definitions of constants may lie within each other.
const MAX_DEPTH: usize = 6_000;

pub(super) struct Importer<'k> {
    pub module: &'k Module,
    pub code: &'k Code,
    overrides: &'k Overrides,
    pub types: FxHashMap<Handle<naga::Type>, Ty>,
    /// The values of expressions outside functions. They are all known, so they are visible everywhere.
    constants: FxHashMap<Handle<Expression>, Item<'k>>,
    /// One that cannot be had is refused at the line that uses it.
    globals: FxHashMap<Handle<GlobalVariable>, Result<Place<'k>>>,
    pub tables: Tables,
    depth: usize,
}

pub(super) fn import(module: &Module, index: usize, overrides: &Overrides) -> Result<Function> {
    let entry = &module.naga.entry_points[index];
    let span = module.functions.get(&entry.name).copied().unwrap_or(Span::NONE);
    let code = Code::new(span);
    let mut importer = Importer {
        module,
        code: &code,
        overrides,
        types: FxHashMap::default(),
        constants: FxHashMap::default(),
        globals: FxHashMap::default(),
        tables: Tables::default(),
        depth: 0,
    };
    let size = importer.workgroup_size(entry)?;
    code.builder().kernel().workgroup = Some(size);
    for global in Reach::of(&module.naga, entry).globals {
        let place = importer.declare(global);
        importer.globals.insert(global, place);
    }
    code.locate(span);
    let arguments =
        entry.function.arguments.iter().map(|argument| importer.input(argument.ty, &argument.binding, size));
    let arguments = arguments.collect::<Result<_>>()?;
    importer.inline(&entry.function, module.info.get_entry_point(index), arguments)?;

    let tables = importer.tables;
    code.finish(entry.name.clone(), span, tables)
}

impl<'k> Importer<'k> {
    pub fn locate(&self, span: naga::Span) {
        self.code.locate(self.module.origin.span(span));
    }

    pub fn refuse(&self, feature: &str) -> Diagnostic {
        Diagnostic::unsupported(self.code.span(), format!("{feature} are not supported"))
    }

    /// Runs one level of a recursion that the input drives.
    pub fn deeper<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(self.refuse(&format!("calls, blocks and definitions nested more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    fn workgroup_size(&mut self, entry: &naga::EntryPoint) -> Result<[u32; 3]> {
        let mut size = entry.workgroup_size;
        for (extent, expression) in size.iter_mut().zip(entry.workgroup_size_overrides.unwrap_or_default()) {
            if let Some(expression) = expression {
                let value = self.constant(expression)?.lane();
                *extent = self.positive(value, "the workgroup size of this entry point")?;
            }
        }
        if size.into_iter().try_fold(1, u32::checked_mul).is_none() {
            return Err(self.refuse(&format!("workgroups of {} x {} x {} threads", size[0], size[1], size[2])));
        }
        Ok(size)
    }

    /// A count that overrides decide.
    pub fn positive(&self, count: Lane<'k>, what: &str) -> Result<u32> {
        let count = count.convert(Scalar::I64).known_bits().unwrap_or_default() as i64;
        u32::try_from(count).ok().filter(|&count| count > 0).ok_or_else(|| {
            Diagnostic::input(self.code.span(), format!("with these overrides, {what} is {count}"))
                .note(format!("it must be from 1 to {}", u32::MAX))
        })
    }

    /// The value of an expression outside any function.
    pub fn constant(&mut self, handle: Handle<Expression>) -> Result<Item<'k>> {
        if let Some(item) = self.constants.get(&handle) {
            return Ok(item.clone());
        }
        let item = self.deeper(|this| this.evaluate(Scope::Module, handle))?;
        self.constants.insert(handle, item.clone());
        Ok(item)
    }

    pub fn override_value(&mut self, handle: Handle<Override>) -> Result<Lane<'k>> {
        let naga = &self.module.naga;
        let (declared, declared_at) =
            (&naga.overrides[handle], self.module.origin.span(naga.overrides.get_span(handle)));
        let name = declared.name.as_deref().unwrap_or_default();
        let Some(&(number, given_at)) = self.overrides.get(name) else {
            let missing = || {
                Diagnostic::input(declared_at, format!("the override `{name}` has no default, and was given no value"))
            };
            return Ok(self.constant(declared.init.ok_or_else(missing)?)?.lane());
        };
        let scalar = naga.types[declared.ty].inner.scalar().map_or(Scalar::Bool, Scalar::of);
        Lane::from_number(self.code, scalar, number).ok_or_else(|| {
            let ty = format!("{scalar:?}").to_lowercase();
            Diagnostic::input(given_at, format!("{number} does not fit the override `{name}`, which is {ty}"))
                .label(declared_at, "declared here")
        })
    }

    fn declare(&mut self, handle: Handle<GlobalVariable>) -> Result<Place<'k>> {
        let (code, global) = (self.code, &self.module.naga.global_variables[handle]);
        self.locate(self.module.naga.global_variables.get_span(handle));
        let ty = self.ty(global.ty)?;
        let kind = match global.space {
            AddressSpace::Storage { .. } => BindingKind::Storage,
            AddressSpace::Uniform | AddressSpace::Immediate => BindingKind::Uniform,
            AddressSpace::WorkGroup => return Ok(Place::new(code, Home::workgroup(code, &ty), ty)),
            AddressSpace::Private => {
                let initial = global.init.map_or_else(|| Ok(Item::zero(code, &ty)), |init| self.constant(init))?;
                let place = Place::private(code, ty);
                place.store(&initial)?;
                return Ok(place);
            }
            _ => return Err(self.refuse("task and ray payloads")),
        };
        code.bind(global.name.clone().unwrap_or_default(), kind, ty)
    }

    pub fn global(&self, handle: Handle<GlobalVariable>) -> Result<Place<'k>> {
        let name = self.module.naga.global_variables[handle].name.as_deref().unwrap_or_default();
        self.globals[&handle].clone().map_err(|error| error.label(self.code.span(), format!("`{name}` is used here")))
    }

    /// An argument of the entry point: a built-in value, or a struct of them.
    fn input(&self, ty: Handle<naga::Type>, binding: &Option<naga::Binding>, size: [u32; 3]) -> Result<Item<'k>> {
        let code = self.code;
        if let TypeInner::Struct { members, .. } = &self.module.naga.types[ty].inner {
            return members.iter().map(|member| self.input(member.ty, &member.binding, size)).collect();
        }
        let along_axes = |builtin: fn(u8) -> Builtin| (0..3).map(|axis| code.builtin(builtin(axis))).collect();
        Ok(match binding.as_ref().and_then(naga::Binding::to_built_in) {
            Some(BuiltIn::GlobalInvocationId) => along_axes(Builtin::GlobalId),
            Some(BuiltIn::LocalInvocationId) => along_axes(Builtin::LocalId),
            Some(BuiltIn::WorkGroupId) => along_axes(Builtin::GroupId),
            Some(BuiltIn::NumWorkGroups) => along_axes(Builtin::GroupCount),
            Some(BuiltIn::WorkGroupSize) => size.into_iter().map(|extent| code.u32(extent)).collect(),
            Some(BuiltIn::LocalInvocationIndex) => code.local_index(size).into(),
            Some(BuiltIn::SubgroupInvocationId) => code.builtin(Builtin::SubgroupLane).into(),
            Some(BuiltIn::SubgroupSize) => code.builtin(Builtin::SubgroupSize).into(),
            Some(BuiltIn::SubgroupId) => code.builtin(Builtin::SubgroupId).into(),
            Some(BuiltIn::NumSubgroups) => code.builtin(Builtin::SubgroupCount).into(),
            _ => return Err(self.refuse("inputs other than the built-in values of a compute shader")),
        })
    }
}
