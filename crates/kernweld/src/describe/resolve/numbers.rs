//! What a value that was written down means as a number.

use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{Element, Formula, Leaf, Number, Operator, View};

use super::document::{Kind, Value};
use super::views::indexed;
use super::{Constant, Meaning, Names, expression};
use crate::{Graph, NameKind};

/// How many terms the names in one expression have brought in. A call that hands `p * p` on to itself doubles them each
/// time, and so does an index within an index.
#[derive(Default)]
pub(crate) struct Expansion(usize);

impl Expansion {
    const MAX: usize = 100_000;

    /// Counts the formula that a name stands for.
    pub fn admit(&mut self, formula: Formula, span: Span) -> Result<Formula> {
        self.0 += formula.terms().len() - 1;
        if self.0 <= Self::MAX {
            return Ok(formula);
        }
        let excess = format!("with its names written out, this expression has more than {} terms", Self::MAX);
        Err(Diagnostic::unsupported(span, format!("{excess}, which is the limit")))
    }
}

impl Names<'_> {
    fn leaf(&mut self, name: &str, indices: Vec<Formula>, span: Span) -> Result<Formula> {
        let error = |message| Diagnostic::input(span, message);
        match (self.get(name), indices.is_empty()) {
            (Some(Meaning::Size(_)), true) => self.size(name, span).map(|size| Formula::number(size.number())),
            (Some(Meaning::Param(param)), true) => Ok(Leaf::Param(param).into()),
            (Some(Meaning::Bound(formula)), true) => Ok(Formula::clone(&formula)),
            (Some(Meaning::Counter(counter)), true) => Ok(Leaf::Counter(counter).into()),
            (Some(Meaning::Iteration(iteration)), true) => Ok(Formula::number(iteration)),
            (Some(Meaning::Later(kind)), _) => {
                let subject = if kind == NameKind::Param { "a size or a shape" } else { "this expression" };
                Err(error(format!(
                    "{subject} is fixed when the graph is compiled, so it cannot follow the {kind} `{name}`"
                )))
            }
            (Some(Meaning::Buffer(_)), true) => {
                Err(error(format!("`{name}` is a buffer, but a number is needed here"))
                    .note(format!("an element of a `u32` buffer is one, as in `{name}[0]`")))
            }
            (Some(Meaning::Buffer(view)), false) => element(&view, indices, span),
            (Some(Meaning::List(_)), true) => Err(error(format!("`{name}` is a list, but a number is needed here"))
                .note(format!("its first is `{name}[0]`"))),
            (Some(Meaning::List(_)), false) => {
                let fixed =
                    |index: &Formula| index.fixed().ok_or_else(|| index.not_fixed("an index into a list", span));
                self.leaf(&item_name(name, indices.iter().map(fixed).collect::<Result<_>>()?), Vec::new(), span)
            }
            (Some(other), false) => Err(error(format!("`{name}` is a {}, which takes no index", other.kind()))),
            (None, _) if let Some(shape) = self.shape(name) => {
                let axis = indices.first().filter(|_| indices.len() == 1).and_then(Formula::fixed);
                let fault = || error(format!("`{name}` is {shape:?}: give the number of one axis, as in `{name}[0]`"));
                axis.and_then(|axis| extent(&shape, axis)).map(Formula::from).ok_or_else(fault)
            }
            (None, _)
                if let Some(buffer) = name.strip_suffix(".shape")
                    && let Some(Meaning::Later(NameKind::Buffer)) = self.get(buffer) =>
            {
                Err(error(format!("`{name}` is not known until `{buffer}` is declared"))
                    .note("sizes and params come before buffers: use the sizes that make up the shape"))
            }
            (None, _) => {
                let known = self.of(&[NameKind::Size, NameKind::Param, NameKind::Buffer, NameKind::Counter]);
                Err(error(format!("`{name}` is not a size, param or buffer")).suggest(name, known))
            }
        }
    }

    /// What `buffer.shape` stands for.
    pub fn shape(&self, text: &str) -> Option<Vec<u64>> {
        let Meaning::Buffer(view) = self.get(text.trim().strip_suffix(".shape")?)? else { return None };
        Some(view.item_shape())
    }

    /// The items of a list that is named: a param, or a buffer's shape.
    pub fn items(&self, list: &Value) -> Option<Vec<Value>> {
        let text = list.text("").ok()?;
        let kinds: Vec<Kind> = match self.named(list) {
            Some(Meaning::List(len)) => {
                (0..len).map(|index| Kind::Text(item_name(text.trim(), vec![index.into()]))).collect()
            }
            _ => self.shape(text)?.into_iter().map(|extent| Kind::Number(extent.into())).collect(),
        };
        Some(kinds.into_iter().map(|kind| Value { kind, span: list.span }).collect())
    }

    /// Also says whether it uses anything but sizes, as a formula with the counter of an unrolled loop does not show.
    pub fn parse(&mut self, text: &str, span: Span) -> Result<(Formula, bool)> {
        let (mut varies, mut expansion) = (false, Expansion::default());
        let mut leaf = |name: &str, indices| {
            varies |= !matches!(self.get(name), Some(Meaning::Size(_)) | None);
            expansion.admit(self.leaf(name, indices, span)?, span)
        };
        expression::parse(text, span, &mut leaf).map(|formula| (formula, varies))
    }

    pub fn formula(&mut self, value: &Value, what: &str) -> Result<Formula> {
        match &value.kind {
            &Kind::Number(number) => Ok(Formula::number(number)),
            &Kind::Bool(truth) => Ok(Formula::number(truth)),
            Kind::Formula(formula) => Ok(formula.clone()),
            Kind::Text(name) if self.get(name).is_some() => self.leaf(name, Vec::new(), value.span),
            Kind::Text(text) => self.parse(text, value.span).map(|(formula, _)| formula),
            _ => Err(value.mismatch(what, "a number or an expression")),
        }
    }

    /// A number that is known now.
    pub fn number(&mut self, value: &Value, what: &str) -> Result<Number> {
        let formula = self.formula(value, what)?;
        formula.fixed().ok_or_else(|| formula.not_fixed(what, value.span))
    }

    pub fn constant(&mut self, value: &Value, what: &str) -> Result<Constant> {
        match (&value.kind, self.named(value)) {
            (&Kind::Bool(truth), _) => Ok(Constant::Bool(truth)),
            (Kind::Text(name), Some(Meaning::Size(_))) => self.size(name.trim(), value.span),

            _ => self.number(value, what).map(Constant::Number),
        }
    }

    /// An integer or a size expression.
    pub fn integer(&mut self, value: &Value, what: &str) -> Result<i128> {
        value.refuse_boolean(what)?;
        match self.number(value, what)? {
            Number::Int(integer) => Ok(integer),
            float => {
                Err(value.error(format!("{what} must be an integer, not {float}")).note("`floor` and `ceil` give one"))
            }
        }
    }

    /// An integer or a size expression that `T` can hold.
    pub fn natural<T: TryFrom<i128>>(&mut self, value: &Value, what: &str) -> Result<T> {
        natural(self.integer(value, what)?, what, value.span)
    }
}

/// `integer`, if `T` can hold it.
pub(crate) fn natural<T: TryFrom<i128>>(integer: i128, what: &str, span: Span) -> Result<T> {
    let fault = if integer < 0 { "is negative".into() } else { format!("overflows {} bits", 8 * size_of::<T>()) };
    T::try_from(integer).map_err(|_| Diagnostic::input(span, format!("{what} is {integer}, which {fault}")))
}

impl Graph {
    pub(crate) fn formula(&mut self, value: &Value, what: &str) -> Result<Formula> {
        self.scope_mut().names.formula(value, what)
    }

    /// A number of threads, workgroups or iterations.
    pub(crate) fn count(&mut self, value: &Value, what: &str) -> Result<Formula> {
        value.refuse_boolean(what)?;
        let mut count = self.formula(value, what)?;
        let is_unrolled = |name: &str| matches!(self.scope.names.get(name), Some(Meaning::Iteration(_)));
        // As it would be on the device, had the loop not been unrolled.
        if matches!(&value.kind, Kind::Text(text) if expression::words(text).any(is_unrolled)) {
            count = count.with(Operator::Max, 0);
        }
        self.check_ceil(value, what);
        require_count(count, what, value.span)
    }
}

/// Refuses a number that cannot count. Validation checks any other formula.
pub(crate) fn require_count(count: Formula, what: &str, span: Span) -> Result<Formula> {
    match count.fixed() {
        Some(Number::Int(integer)) => natural::<u32>(integer, what, span).map(|_| count),
        Some(float) => Err(Diagnostic::input(span, format!("{what} is {float}, and not an integer"))),
        None => Ok(count),
    }
}

/// The name of one item of a list, such as `matrix[1][0]`.
pub(super) fn item_name(list: &str, indices: Vec<Number>) -> String {
    indices.iter().fold(list.into(), |name, index| format!("{name}[{index}]"))
}

/// A negative axis counts from the last.
pub(super) fn extent(shape: &[u64], axis: Number) -> Option<u64> {
    let Number::Int(axis) = axis else { return None };
    shape.get(usize::try_from(if axis < 0 { axis + shape.len() as i128 } else { axis }).ok()?).copied()
}

/// One element of a `u32` buffer, which the device reads.
fn element(view: &View, indices: Vec<Formula>, span: Span) -> Result<Formula> {
    let (View { name, element, .. }, shape) = (view, view.shape());
    if *element != Element::U32 {
        return Err(Diagnostic::input(
            span,
            format!("an expression can read only a u32 buffer, but `{name}` is {element}"),
        ));
    }
    if indices.len() < shape.len() {
        let (rank, given) = (shape.len(), indices.len());
        return Err(Diagnostic::input(
            span,
            format!("`{name}` has shape {shape:?}, so one element takes {rank} indices, not {given}"),
        ));
    }
    // A load checks its own bounds. Going by a view would repeat the index several times.
    if let (Some(slice), [index]) = (view.fixed().filter(|slice| slice.len > 0), &indices[..])
        && index.fixed().is_none()
    {
        return Ok(index.clone().load_from(slice));
    }
    // A buffer with no axis has an element 0 too.
    let mut array = if shape.is_empty() { view.reshaped(vec![1]) } else { view.clone() };
    array.holds_structs = false;
    indexed(&array, indices, span).map(|element| element.word(0))
}
