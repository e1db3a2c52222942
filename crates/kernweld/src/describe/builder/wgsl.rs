//! WGSL kernels in a graph that is built in Rust.

use std::path::PathBuf;

use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::front::rust::syntax::Type;
use kernweld_compiler::graph::{self, Term};

use super::formulas::{Amount, Formula};
use super::handles::{Stamp, Window};
use crate::describe::resolve::document::{Entry, Kind, Table, Value};
use crate::describe::resolve::{Constant, WgslSource, WgslText, samplers};
use crate::math::{Mat2, Mat3, Mat4};
use crate::texture::{Sampler, TextureRef};
use crate::{BufferRef, Counter, Graph, Number, Param, Vec2, Vec3, Vec4};

/// WGSL source. A graph reads and parses it when one of its entry points is first launched.
///
/// ```
/// use kernweld::prelude::*;
///
/// let source = Wgsl::new("ramp.wgsl", "
///     @group(0) @binding(0) var<storage, read_write> dst: array<u32>;
///     @group(0) @binding(1) var<uniform> step: u32;
///     @compute @workgroup_size(64)
///     fn ramp(@builtin(global_invocation_id) id: vec3u) { dst[id.x] = step * id.x; }");
///
/// let mut graph = Graph::new("ramp");
/// let y = graph.output::<u32>("y", 3);
/// graph.launch(3, source.entry("ramp").arg("dst", y).arg("step", 5));
///
/// let mut program = Device::open("reference")?.compile(&graph)?;
/// program.run()?;
/// assert_eq!(program.read(y)?, [0, 5, 10]);
/// # Ok::<(), kernweld::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Wgsl {
    texts: Vec<WgslText>,
    constants: Vec<(String, Constant)>,
    package: Option<PathBuf>,
}

impl Wgsl {
    /// Text that is at hand. Messages call it `name`. It is WESL if that ends in `.wesl`.
    pub fn new(name: impl Into<String>, text: impl AsRef<str>) -> Wgsl {
        Wgsl {
            texts: vec![WgslText::Given { name: name.into(), text: text.as_ref().into() }],
            constants: Vec::new(),
            package: None,
        }
    }

    /// The text of a file. It is WESL if its name ends in `.wesl`.
    pub fn file(path: impl Into<PathBuf>) -> Wgsl {
        Wgsl { texts: vec![WgslText::File(path.into())], constants: Vec::new(), package: None }
    }

    /// This source and then another, as one module. Messages still point into each.
    ///
    /// If the last is WESL, an earlier text named `noise.wesl` is not joined to it, but is its `package::noise`.
    #[must_use]
    pub fn join(mut self, next: Wgsl) -> Wgsl {
        self.texts.extend(next.texts);
        self.constants.extend(next.constants);
        Wgsl { package: next.package.or(self.package), ..self }
    }

    /// The folder that WESL's `package` stands for. The default is a file's own folder, and for a text the working one.
    #[must_use]
    pub fn package(self, folder: impl Into<PathBuf>) -> Wgsl {
        Wgsl { package: Some(folder.into()), ..self }
    }

    /// Declares a `const` that is a number.
    #[must_use]
    pub fn define(mut self, name: &str, value: impl Into<Number>) -> Wgsl {
        self.constants.push((name.into(), Constant::Number(value.into())));
        self
    }

    /// Declares a `const` that is a `bool`. In WESL it is also a feature for `@if`.
    #[must_use]
    pub fn define_flag(mut self, name: &str, value: bool) -> Wgsl {
        self.constants.push((name.into(), Constant::Bool(value)));
        self
    }

    /// One of its `@compute` entry points, with no arguments yet.
    pub fn entry(&self, name: &str) -> WgslLaunch {
        WgslLaunch { source: self.clone(), entry: name.into(), args: Vec::new() }
    }
}

/// A WGSL entry point with its arguments, for [`Graph::launch`].
#[derive(Clone, Debug)]
#[must_use = "a kernel runs only once it is given to `Graph::launch`"]
pub struct WgslLaunch {
    source: Wgsl,
    entry: String,
    args: Vec<(String, WgslValue)>,
}

impl WgslLaunch {
    /// Gives a value to a binding or an override, or to a member of a uniform struct as `"binding.member"`.
    ///
    /// What is left out takes the buffer, [size](Graph::size) or param of its own name.
    pub fn arg(mut self, name: &str, value: impl Into<WgslValue>) -> WgslLaunch {
        self.args.push((name.into(), value.into()));
        self
    }

    pub(in crate::describe) fn bind(self, graph: &mut Graph, grid: graph::Grid, span: Span) -> Result<graph::Launch> {
        let mut source = WgslSource::new(self.source.texts, self.source.package);
        self.source.constants.iter().try_for_each(|(name, constant)| source.define(name, *constant, span))?;
        let entry_point = graph.entry_point(source, &self.entry, span)?;
        let entries = table(self.args, graph, span)?;
        graph.bind_wgsl(&entry_point, grid, Table { entries: &entries, span }, &self.entry, span)
    }
}

/// What a WGSL argument can be given: a [`BufferRef`], a [`TextureRef`], a [`Sampler`], a number, a `bool`, a [`Vec3`] or the like, a [`Param`], a
/// [`Counter`], a [`Formula`], or an array, `Vec` or tuple of values for a vector, an array or the columns of a matrix.
#[derive(Clone, Debug)]
pub struct WgslValue(Given);

#[derive(Clone, Debug)]
enum Given {
    Buffer(Window),
    Sampler(Sampler),
    Formula(Formula),
    List(Vec<WgslValue>),
    Members(Vec<(String, WgslValue)>),
}

impl WgslValue {
    /// A struct, by the names of its members. Only one that lies in an array needs this.
    pub fn members<'a>(members: impl IntoIterator<Item = (&'a str, impl Into<WgslValue>)>) -> WgslValue {
        WgslValue(Given::Members(members.into_iter().map(|(name, value)| (name.into(), value.into())).collect()))
    }

    /// The part of a param that has this type, and starts at its number `next`.
    fn param(param: Stamp, ty: &Type, next: &mut usize) -> WgslValue {
        let mut part = |ty: &Type| WgslValue::param(param, ty, next);
        WgslValue(match ty {
            Type::Vector(scalar, lanes) => Given::List((0..*lanes).map(|_| part(&Type::Scalar(*scalar))).collect()),
            Type::Array(item, len) => Given::List((0..len.unwrap_or(0)).map(|_| part(item)).collect()),
            Type::Struct(tuple) if matches!(tuple[..], [("0", _), ..]) => {
                Given::List(tuple.iter().map(|(_, ty)| part(ty)).collect())
            }
            Type::Struct(members) => {
                Given::Members(members.iter().map(|(name, ty)| ((*name).into(), part(ty))).collect())
            }
            Type::Scalar(_) => {
                Given::Formula(Formula(vec![Term::Leaf(Amount::Param(param, std::mem::replace(next, *next + 1)))]))
            }
        })
    }

    fn resolve(self, graph: &mut Graph, span: Span) -> Result<Value> {
        let kind = match self.0 {
            Given::Buffer(window) => Kind::View(Box::new(graph.resolve(window, span)?)),
            Given::Sampler(sampler) => samplers::written(sampler, span),
            Given::Formula(formula) => {
                let formula = formula.resolve(graph, span)?;
                formula.fixed().map_or(Kind::Formula(formula), Kind::Number)
            }
            Given::List(items) => {
                Kind::List(items.into_iter().map(|item| item.resolve(graph, span)).collect::<Result<_>>()?)
            }
            Given::Members(members) => Kind::Table(table(members, graph, span)?),
        };
        Ok(Value { kind, span })
    }
}

/// Nests the values whose names have dots.
pub(crate) fn table(values: Vec<(String, WgslValue)>, graph: &mut Graph, span: Span) -> Result<Vec<Entry>> {
    let mut root = Vec::new();
    for (path, value) in values {
        let twice = || Diagnostic::input(span, format!("`{path}` is given twice"));
        let entry = |key: &str, value| Entry { key: key.into(), key_span: span, value };
        let mut keys = path.split('.');
        let (last, mut entries) = (keys.next_back().unwrap_or_default(), &mut root);
        for key in keys {
            let position = entries.iter().position(|entry: &Entry| entry.key == key).unwrap_or_else(|| {
                entries.push(entry(key, Value { kind: Kind::Table(Vec::new()), span }));
                entries.len() - 1
            });
            let Kind::Table(inner) = &mut entries[position].value.kind else { return Err(twice()) };
            entries = inner;
        }
        if entries.iter().any(|entry| entry.key == last) {
            return Err(twice());
        }
        entries.push(entry(last, value.resolve(graph, span)?));
    }
    Ok(root)
}

macro_rules! values {
    ($([$($generics:tt)*] $ty:ty, $pattern:pat => $given:expr;)*) => {$(
        impl<$($generics)*> From<$ty> for WgslValue {
            fn from($pattern: $ty) -> WgslValue {
                WgslValue($given)
            }
        }
    )*};
}

macro_rules! numbers {
    ($($ty:ty),*) => { values!($([] $ty, number => Given::Formula(number.into());)*); };
}

numbers!(bool, i8, u8, i16, u16, i32, u32, i64, u64, isize, usize, half::f16, half::bf16, f32, f64);

values! {
    [] Number, number => Given::Formula(number.into());
    [T] BufferRef<T>, buffer => Given::Buffer(buffer.window);
    [] TextureRef, texture => Given::Buffer(texture.window);
    [] Sampler, sampler => Given::Sampler(sampler);
    [T: crate::Value] Param<T>, param => WgslValue::param(param.stamp, &T::describe(), &mut 0).0;
    [] Counter, counter => Given::Formula(counter.into());
    [] Formula, formula => Given::Formula(formula);
    [T: crate::Scalar + Into<WgslValue>] Vec2<T>, lanes => WgslValue::from(lanes.to_array()).0;
    [T: crate::Scalar + Into<WgslValue>] Vec3<T>, lanes => WgslValue::from(lanes.to_array()).0;
    [T: crate::Scalar + Into<WgslValue>] Vec4<T>, lanes => WgslValue::from(lanes.to_array()).0;
    [T: crate::Scalar + Into<WgslValue>] Mat2<T>, m => WgslValue::from([m.x_axis, m.y_axis]).0;
    [T: crate::Scalar + Into<WgslValue>] Mat3<T>, m => WgslValue::from([m.x_axis, m.y_axis, m.z_axis]).0;
    [T: crate::Scalar + Into<WgslValue>] Mat4<T>, m => WgslValue::from([m.x_axis, m.y_axis, m.z_axis, m.w_axis]).0;
    [V: Into<WgslValue>, const N: usize] [V; N], items => Given::List(items.map(Into::into).into());
    [V: Into<WgslValue>] Vec<V>, items => Given::List(items.into_iter().map(Into::into).collect());
    [A: Into<WgslValue>, B: Into<WgslValue>] (A, B), (a, b) => Given::List(vec![a.into(), b.into()]);
    [A: Into<WgslValue>, B: Into<WgslValue>, C: Into<WgslValue>] (A, B, C), (a, b, c) =>
        Given::List(vec![a.into(), b.into(), c.into()]);
    [A: Into<WgslValue>, B: Into<WgslValue>, C: Into<WgslValue>, D: Into<WgslValue>] (A, B, C, D), (a, b, c, d) =>
        Given::List(vec![a.into(), b.into(), c.into(), d.into()]);
}
