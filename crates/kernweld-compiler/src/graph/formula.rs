//! Arithmetic on numbers, params, loop counters and elements of buffers. A formula stands wherever a node takes a number.
//!
//! The host works out a formula of numbers and params before each run. One that has a counter or a load is left to the
//! device, which works it out when its node starts.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use super::{BufferId, CounterId, Fault, Graph, Number, Operator, ParamId, Slice};
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::{Arena, Id};

/// The most terms that substitution may make. A call that hands `p * p` on to itself doubles them each time.
const MAX_TERMS: usize = 100_000;

#[derive(Clone, Copy, Debug)]
pub enum Leaf {
    Number(Number),
    Param(ParamId),
    /// The iteration of a loop around the node.
    Counter(CounterId),
}

impl Leaf {
    /// What tells it from other leaves. A float goes by its bits.
    fn key(self) -> (u8, i128) {
        match self {
            Leaf::Number(Number::Int(integer)) => (0, integer),
            Leaf::Number(Number::Float(float)) => (1, float.to_bits().into()),
            Leaf::Param(param) => (2, param.index() as i128),
            Leaf::Counter(counter) => (3, counter.index() as i128),
        }
    }
}

impl Ord for Leaf {
    fn cmp(&self, other: &Leaf) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl PartialOrd for Leaf {
    fn partial_cmp(&self, other: &Leaf) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Leaf {
    fn eq(&self, other: &Leaf) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Leaf {}

impl Hash for Leaf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Term<L = Leaf> {
    Leaf(L),
    Apply(Operator),
}

impl<L: Copy> Term<L> {
    /// Makes something of each leaf of a formula, and then of each operator with what its operands gave.
    pub fn fold<C, T, E>(
        terms: &[Self],
        context: &mut C,
        leaf: impl Fn(&mut C, L) -> std::result::Result<T, E>,
        apply: impl Fn(&mut C, Operator, T, Option<T>) -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        let pop = |stack: &mut Vec<T>| stack.pop().unwrap_or_else(|| unreachable!("a formula is well formed"));
        let mut stack = Vec::new();
        for &term in terms {
            let next = match term {
                Term::Leaf(own) => leaf(context, own)?,
                Term::Apply(operator) => {
                    let second = operator.takes_two().then(|| pop(&mut stack));
                    apply(context, operator, pop(&mut stack), second)?
                }
            };
            stack.push(next);
        }
        Ok(pop(&mut stack))
    }

    /// [`Term::fold`], where nothing can fail.
    pub fn reduce<T>(terms: &[Self], leaf: impl Fn(L) -> T, apply: impl Fn(Operator, T, Option<T>) -> T) -> T {
        let leaf = |(): &mut (), own| Ok::<_, std::convert::Infallible>(leaf(own));
        let Ok(result) = Term::fold(terms, &mut (), leaf, |(), operator, a, b| Ok(apply(operator, a, b)));
        result
    }
}

/// Its terms are in postfix order, so that a long one needs no recursion.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Formula(Vec<Term>);

impl From<Leaf> for Formula {
    fn from(leaf: Leaf) -> Formula {
        Formula(vec![Term::Leaf(leaf)])
    }
}

impl From<u64> for Formula {
    fn from(number: u64) -> Formula {
        Formula::number(number)
    }
}

impl Formula {
    pub fn number(number: impl Into<Number>) -> Formula {
        Leaf::Number(number.into()).into()
    }

    pub fn terms(&self) -> &[Term] {
        &self.0
    }

    pub fn leaf(&self) -> Option<Leaf> {
        if let [Term::Leaf(leaf)] = self.0[..] { Some(leaf) } else { None }
    }

    pub fn fixed(&self) -> Option<Number> {
        if let Some(Leaf::Number(number)) = self.leaf() { Some(number) } else { None }
    }

    pub fn fixed_integer(&self) -> Option<i128> {
        if let Some(Number::Int(integer)) = self.fixed() { Some(integer) } else { None }
    }

    /// The error for a formula that stands where only a number can.
    pub fn not_fixed(&self, what: &str, span: Span) -> Diagnostic {
        let cause = match () {
            () if self.loads().next().is_some() => "an element of a buffer",
            () if self.counters().next().is_some() => "this counter",
            () => "a param",
        };
        Diagnostic::unsupported(
            span,
            format!("{what} is fixed when the graph is compiled, so it cannot follow {cause}"),
        )
    }

    pub fn params(&self) -> impl Iterator<Item = ParamId> {
        self.0.iter().filter_map(|term| if let Term::Leaf(Leaf::Param(param)) = *term { Some(param) } else { None })
    }

    pub fn counters(&self) -> impl Iterator<Item = CounterId> {
        self.0.iter().filter_map(|term| if let Term::Leaf(Leaf::Counter(id)) = *term { Some(id) } else { None })
    }

    pub fn has_counter(&self, counter: CounterId) -> bool {
        self.counters().any(|own| own == counter)
    }

    /// The slices that it reads.
    pub fn loads(&self) -> impl Iterator<Item = Slice> {
        self.0.iter().filter_map(|term| if let Term::Apply(Operator::Load(from)) = *term { Some(from) } else { None })
    }

    /// Has it load from a copy of a slice.
    pub fn redirect(&mut self, from: Slice, to: Slice) {
        let loads = self.0.iter_mut().filter(|term| **term == Term::Apply(Operator::Load(from)));
        loads.for_each(|term| *term = Term::Apply(Operator::Load(to)));
    }

    /// Has it load from other buffers of the same shapes.
    pub fn rebind(&mut self, other: impl Fn(BufferId) -> BufferId) {
        for term in &mut self.0 {
            if let Term::Apply(Operator::Load(from)) = term {
                from.buffer = other(from.buffer);
            }
        }
    }

    /// Whether only the device can work it out.
    pub fn needs_device(&self) -> bool {
        self.counters().next().is_some() || self.loads().next().is_some()
    }

    pub fn is_float(&self, graph: &Graph) -> bool {
        let leaf = |leaf| match leaf {
            Leaf::Number(number) => matches!(number, Number::Float(_)),
            Leaf::Param(param) => matches!(graph.params[param].default, Number::Float(_)),
            Leaf::Counter(_) => false,
        };
        Term::reduce(&self.0, leaf, |operator, a, b| operator.gives_float(a || b == Some(true)))
    }

    /// Numbers are worked out at once. `second` is there if the operator takes two.
    pub fn apply(mut self, operator: Operator, second: Option<Formula>) -> std::result::Result<Formula, Fault> {
        if let Some(a) = self.fixed().filter(|_| !matches!(operator, Operator::Load(_)))
            && let Some(b) = second.as_ref().map_or(Some(None), |second| second.fixed().map(Some))
        {
            return operator.apply(a, b).map(Formula::number);
        }
        self.0.extend(second.into_iter().flat_map(|second| second.0).chain([Term::Apply(operator)]));
        Ok(self)
    }

    /// [`Formula::apply`], for formulas that kernweld writes. It leaves out an operand that changes nothing, and a fault
    /// shows only when the result is evaluated.
    #[must_use]
    pub fn with(mut self, operator: Operator, second: impl Into<Formula>) -> Formula {
        let second = second.into();
        match (operator, self.fixed_integer(), second.fixed_integer()) {
            (Operator::Add | Operator::Sub, _, Some(0)) | (Operator::Mul | Operator::Div, _, Some(1)) => self,
            (Operator::Add, Some(0), _) | (Operator::Mul, Some(1), _) => second,
            _ if let Some(Ok(number)) = self.fixed().zip(second.fixed()).map(|(a, b)| operator.apply(a, Some(b))) => {
                Formula::number(number)
            }
            _ => {
                self.0.extend(second.0.into_iter().chain([Term::Apply(operator)]));
                self
            }
        }
    }

    /// The `u32` of a slice at this index.
    #[must_use]
    pub fn load_from(mut self, slice: Slice) -> Formula {
        self.0.push(Term::Apply(Operator::Load(slice)));
        self
    }

    /// With a formula in place of each leaf that `replacement` has one for.
    pub fn substitute(&self, replacement: impl Fn(Leaf) -> Option<Formula>) -> std::result::Result<Formula, Fault> {
        let leaf = |(): &mut (), leaf| Ok(replacement(leaf).unwrap_or_else(|| leaf.into()));
        Term::fold(&self.0, &mut (), leaf, |(), operator, a: Formula, b| {
            let result = a.apply(operator, b)?;
            if result.0.len() > MAX_TERMS.max(self.0.len()) { Err("grows too long") } else { Ok(result) }
        })
    }

    /// On the host. It takes each counter for 0, and fails on a load.
    pub fn evaluate(&self, params: &Arena<ParamId, Number>) -> std::result::Result<Number, Fault> {
        let leaf = |(): &mut (), leaf| match leaf {
            Leaf::Number(number) => Ok(number),
            Leaf::Param(id) => Ok(params[id]),
            Leaf::Counter(_) => Ok(Number::Int(0)),
        };
        Term::fold(&self.0, &mut (), leaf, |(), operator, a, b| operator.apply(a, b))
    }

    /// [`Formula::evaluate`], with an error that points at `span`.
    pub fn value(&self, params: &Arena<ParamId, Number>, span: Span) -> Result<Number> {
        let error = |fault| Diagnostic::input(span, format!("with these params, this expression {fault}"));
        self.evaluate(params).map_err(error)
    }

    /// What a message calls it: "the param `n`", or else its text.
    pub fn title(&self, graph: &Graph) -> String {
        let kind = if matches!(self.leaf(), Some(Leaf::Param(_))) { "the param " } else { "" };
        format!("{kind}`{}`", self.text(graph))
    }

    /// As a graph file would have it.
    pub fn text(&self, graph: &Graph) -> String {
        const TIGHTEST: u8 = u8::MAX;
        let leaf = |leaf| match leaf {
            Leaf::Number(number) => (number.to_string(), TIGHTEST),
            Leaf::Param(param) => (graph.params[param].name.clone(), TIGHTEST),
            Leaf::Counter(counter) => (graph.counters[counter].clone(), TIGHTEST),
        };
        let enclosed = |(text, binding): (String, u8), least| if binding < least { format!("({text})") } else { text };
        let (text, _) = Term::reduce(&self.0, leaf, |operator, a, b| match (operator, operator.spelling(), b) {
            (Operator::Load(from), ..) => (format!("{}[{}]", graph.buffers[from.buffer].name, a.0), TIGHTEST),
            (_, (mark, Some(binding)), Some(b)) => {
                (enclosed(a, binding) + " " + mark + " " + &enclosed(b, binding + 1), binding)
            }
            (_, (name, _), Some(b)) => (format!("{name}({}, {})", a.0, b.0), TIGHTEST),
            (_, (name, _), None) => (format!("{name}({})", a.0), TIGHTEST),
        });
        text
    }
}
