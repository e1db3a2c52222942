//! Rust import. `#[kernel]` writes a function down as [`syntax`], after rustc has checked its types. Here it is written
//! out as scalar IR, with its helpers inlined.
//!
//! Importing recurses as deep as expressions and calls nest, which may take more than a default stack.

mod call;
mod control;
mod expression;
pub(super) mod float;
mod integer;
mod intrinsic;
mod method;
mod operator;
mod pattern;
mod sequence;
mod shaped;
pub mod syntax;
mod texture;
mod value;

pub use method::Method;
pub use shaped::{Geometry, Shapes};

pub use crate::front::common::scalar::Scalar;

use crate::diagnostic::{Diagnostic, Result, Sources, Span};
use crate::front::common::code::Code;
use crate::front::common::types::Kind;
use crate::graph::{BindingKind, Function, Layout};
use crate::ir::{Builtin, Emit};
use syntax::{At, Instance, Type};
use value::Value;

/// A function that can be launched.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub instance: Instance,
    pub parameters: Vec<Parameter>,
    /// The size of a workgroup. Without one, each thread is on its own.
    pub workgroup: Option<[u64; 3]>,
    /// The function maps elements: it takes one of each slice but the last parameter, to which its result goes.
    pub is_elementwise: bool,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: &'static str,
    pub at: At,
    pub ty: Type,
    pub is_reference: bool,
    /// The number of its axes, if it is a slice that is shaped, or a texture.
    pub rank: Option<usize>,
    /// If so, `ty` is that of one channel.
    pub is_texture: bool,
}

/// Why an expression has no value.
enum Stop {
    /// No thread gets past it.
    Diverged,
    Refused(Diagnostic),
}

impl From<Diagnostic> for Stop {
    fn from(error: Diagnostic) -> Stop {
        Stop::Refused(error)
    }
}

type Outcome<T> = std::result::Result<T, Stop>;

/// `None` if it diverged.
fn reached<T>(outcome: Outcome<T>) -> Result<Option<T>> {
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(Stop::Diverged) => Ok(None),
        Err(Stop::Refused(error)) => Err(error),
    }
}

struct Importer<'k> {
    code: &'k Code,
    sources: &'k mut Sources,
    workgroup: Option<[u32; 3]>,
    /// The shape that it is launched over.
    domain: Option<&'k [u32]>,
    calls: usize,
    /// What `thread::count_x` and its like have given.
    thread_counts: Vec<crate::ir::Value>,
}

fn refuse(code: &Code, what: &str, instead: &str) -> Diagnostic {
    Diagnostic::unsupported(code.span(), format!("a kernel cannot {what}")).note(instead)
}

pub fn import(kernel: &Kernel, shapes: &Shapes, sources: &mut Sources) -> Result<Function> {
    let syntax = kernel.instance.syntax;
    let span = sources.point(syntax.file, syntax.at.0, syntax.at.1);
    let workgroup = kernel.workgroup.map(|size| workgroup_size(size, span)).transpose()?;
    let code = Code::new(span);
    code.builder().kernel().workgroup = Some(workgroup.unwrap_or([1; 3]));

    let mut arguments = Vec::new();
    for (parameter, given) in kernel.parameters.iter().zip(&shapes.arguments) {
        let Parameter { name, at, ty, is_reference, .. } = parameter;
        code.locate(sources.point(syntax.file, at.0, at.1));
        if let Geometry::Texture(texture) = given {
            arguments.push(texture::bind(&code, parameter, texture)?);
            continue;
        }
        let ty = value::shape(&code, ty)?;
        if matches!(&ty.kind, Kind::List(list) if list.stride.bytes == 0) {
            return Err(refuse(&code, "take items that have no size", "leave the parameter out"));
        }
        let kind = if *is_reference { BindingKind::Storage } else { BindingKind::Uniform };
        let place = code.bind((*name).into(), kind, ty.clone())?;
        let place = if let Geometry::Shaped(shape) = given { place.shaped(shape) } else { place };
        arguments.push(if *is_reference { Value::Reference(place) } else { Value::Data(ty, place.snapshot()?) });
    }

    code.locate(span);
    let domain = shapes.domain.as_deref();
    let mut importer = Importer { code: &code, sources, workgroup, domain, calls: 0, thread_counts: Vec::new() };
    if kernel.is_elementwise {
        reached(importer.map_elements(&kernel.instance, arguments))?;
    } else {
        reached(importer.inline(&kernel.instance, arguments))?;
    }
    code.finish(syntax.name.into(), span)
}

/// How a type lies in a buffer.
pub fn layout(ty: &Type) -> Result<Layout> {
    let code = Code::new(Span::NONE);
    value::shape(&code, ty)?.layout(&code)
}

fn workgroup_size(size: [u64; 3], span: Span) -> Result<[u32; 3]> {
    let threads = size.into_iter().fold(1, u64::saturating_mul);
    if threads == 0 || threads > u32::MAX.into() {
        return Err(Diagnostic::input(span, format!("a workgroup cannot have the size {size:?}")));
    }
    Ok(size.map(|extent| extent as u32))
}

impl<'k> Importer<'k> {
    fn map_elements(&mut self, instance: &Instance, mut arguments: Vec<Value<'k>>) -> Outcome<()> {
        let index = self.code.builtin(Builtin::GlobalId(0));
        let Some(Value::Reference(output)) = arguments.pop() else { unreachable!("the output is a slice") };
        let element = |argument| match argument {
            Value::Reference(list) => Value::load(&list.item(index)),
            captured => Ok(captured),
        };
        let result = self.inline(instance, arguments.into_iter().map(element).collect::<Result<_>>()?)?;
        Ok(result.store(self.code, &output.item(index))?)
    }
}
