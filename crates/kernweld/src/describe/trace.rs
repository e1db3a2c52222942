//! Graphs that another language has recorded, as the Python package does by tracing a function.
//!
//! A *trace* is JSON. It is private to one release of kernweld, and is never stored. Its buffers, params, kernels, counters and
//! places are known by their positions.

use std::collections::HashMap;
use std::sync::Arc;

use kernweld_compiler::Id;
use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::front::rust::Scalar;
use kernweld_compiler::front::script::{self, Script};
use kernweld_compiler::graph::{
    self, Argument, Branch, BufferId, CounterId, Field, Function, Leaf, Loop, NodeKind, Operand, Operation, Operator,
    ParamId, Reduction, Variable, View,
};
use serde::Deserialize;

use super::builder::handles::Stamp;
use crate::describe::resolve::Meaning;
use crate::stack::with_deep_stack;
use crate::{Error, ErrorKind, Graph, GraphCall, Number, Param, Role, Wgsl, WgslValue};

/// A file, a line's number, and the bytes of that line's code if the file has a text.
type Line = (usize, u32, Option<(usize, usize)>);

#[derive(Deserialize)]
struct Trace {
    name: String,
    /// Each with its name and its text.
    files: Vec<(String, String)>,
    places: Vec<Line>,
    /// Each with its name, its shape and its place. The temporaries come last.
    buffers: Vec<(String, Scalar, Vec<u64>, Use, usize)>,
    params: Vec<(String, Literal)>,
    kernels: Vec<Script>,
    nodes: Vec<Node>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
enum Use {
    /// It is an input, or a state if some node writes it.
    Argument,
    Result,
    Temporary,
}

/// JSON has no infinities, so a float is its bits.
#[derive(Clone, Copy, Deserialize)]
enum Literal {
    Int(i128),
    Float(u64),
}

/// With its place.
#[derive(Deserialize)]
struct Node(usize, Step);

#[derive(Deserialize)]
enum Step {
    /// A kernel, its threads along x, y and z, and an argument for each of its bindings.
    Launch(usize, [Formula; 3], Vec<Value>),
    Wgsl {
        name: String,
        text: String,
        entry: String,
        threads: [Formula; 3],
        arguments: Vec<(String, Value)>,
    },
    Call(String, Vec<(String, Value)>),
    Copy(Part, Part),
    Swap(Part, Part),
    Fill(Part, Literal),
    Repeat {
        count: Formula,
        until: Option<Part>,
        counter: usize,
        body: Vec<Node>,
    },
    When(Formula, Vec<Node>),
    Reduce(Reduction, Part, Part, Option<i128>),
    Scan(Part, Part, bool),
    Sort(Part, Option<Part>),
    TopK(Part, Part, Part),
    Compact(Part, Part, Part, Part),
    Histogram(Part, Part),
    Matmul(Part, Part, Part, [bool; 2]),
    Random(Part, Formula, bool),
    Gradient {
        /// Each result, with its weights.
        of: Vec<(Part, Option<Part>)>,
        /// Each array or param, with the array for its derivative.
        by: Vec<(Value, Part)>,
        memory: Option<u64>,
    },
}

/// A buffer, the first byte of a dense array in it, and that array's shape.
#[derive(Deserialize)]
struct Part(usize, u64, Vec<u64>);

#[derive(Deserialize)]
enum Value {
    Part(Part),
    Formula(Formula),
    List(Vec<Value>),
}

#[derive(Deserialize)]
enum Formula {
    Literal(Literal),
    Param(usize),
    Counter(usize),
    /// The first element of an array of `u32`s.
    Word(Part),
    Apply(Arithmetic, Box<Formula>, Box<Formula>),
}

#[derive(Clone, Copy, Deserialize)]
enum Arithmetic {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Shl,
    Shr,
    Min,
    Max,
    Lt,
    Le,
    Eq,
    Ne,
}

/// The graph of a trace.
#[derive(Debug)]
pub struct TracedGraph {
    /// Its first buffers and params are the trace's.
    pub graph: Graph,
    /// For each buffer that is not a temporary, where it is first written, if it is.
    pub writers: Vec<Option<String>>,
}

impl TracedGraph {
    /// Reads a trace, and checks its graph.
    pub fn new(json: &str) -> crate::Result<TracedGraph> {
        with_deep_stack(|| {
            let trace: Trace = serde_json::from_str(json).map_err(|error| {
                Error::new(ErrorKind::Unsupported, format!("this function cannot be read: {error}"))
            })?;
            let mut graph = Graph::new(&trace.name);
            let writers =
                trace.build(&mut graph).map_err(|error| Error::from_diagnostic(&error, &graph.inner.sources))?;
            graph.validate().map(|()| TracedGraph { graph, writers })
        })
    }
}

impl From<Literal> for Number {
    fn from(literal: Literal) -> Number {
        match literal {
            Literal::Int(integer) => Number::Int(integer),
            Literal::Float(bits) => Number::Float(f64::from_bits(bits)),
        }
    }
}

impl Trace {
    fn build(&self, graph: &mut Graph) -> Result<Vec<Option<String>>> {
        let sources = &mut graph.edit().sources;
        let files: Vec<_> = self.files.iter().map(|(name, text)| sources.add(name, text)).collect();
        let span = |&(file, line, bytes): &Line| match bytes {
            Some((start, end)) => Span::new(files[file], start..end),
            None => sources.point(&self.files[file].0, line, 1),
        };
        let places: Vec<Span> = self.places.iter().map(span).collect();

        for (name, scalar, shape, used, place) in &self.buffers {
            let role = match used {
                Use::Argument => Role::State,
                Use::Result => Role::Output,
                Use::Temporary => Role::Temp,
            };
            let (element, span) = (scalar.element(), places[*place]);
            let id =
                graph.add_buffer(graph::Buffer { name: name.clone(), element, shape: shape.clone(), role, span })?;
            if role != Role::Temp {
                let meaning = Meaning::Buffer(Arc::new(graph.inner.whole(id)));
                graph.scope_mut().names.declare(name, span, meaning)?;
            }
        }
        for (name, default) in &self.params {
            graph.add_param(graph::Param { name: name.clone(), default: (*default).into(), span: Span::NONE });
        }
        let kernels = self.kernels.iter().map(|kernel| script::import(kernel, &places).map(Arc::new));
        let mut reader = Reader { kernels: kernels.collect::<Result<_>>()?, places, counters: HashMap::new() };
        reader.nodes(graph, &self.nodes)?;

        let mut writers = vec![None; self.buffers.iter().filter(|buffer| buffer.3 != Use::Temporary).count()];
        for node in graph::walk(&graph.inner.nodes) {
            for writer in node.kind.written().iter().map(|view| view.bounds.buffer.index()) {
                if let Some(unknown @ None) = writers.get_mut(writer) {
                    *unknown = Some(graph.inner.sources.place(node.span).unwrap_or_default());
                }
            }
        }
        for (buffer, writer) in graph.edit().buffers.items_mut().iter_mut().zip(&writers) {
            if buffer.role == Role::State && writer.is_none() {
                buffer.role = Role::Input;
            }
        }
        Ok(writers)
    }
}

struct Reader {
    places: Vec<Span>,
    kernels: Vec<Arc<Function>>,
    counters: HashMap<usize, CounterId>,
}

impl Reader {
    fn nodes(&mut self, graph: &mut Graph, nodes: &[Node]) -> Result<()> {
        for Node(place, step) in nodes {
            let span = self.places[*place];
            if let Step::Call(path, arguments) = step {
                let call = arguments.iter().try_fold(GraphCall::new(path), |call, (name, value)| {
                    Ok(call.arg(name, self.named_value(graph, value, span)?))
                })?;
                graph.on_behalf(span, |graph| {
                    graph.call(call);
                    Ok(())
                })?;
            } else {
                let kind = self.node(graph, step, span)?;
                graph.add_node(kind, None, span);
            }
        }
        Ok(())
    }

    fn body(&mut self, graph: &mut Graph, nodes: &[Node]) -> Result<Vec<graph::Node>> {
        let (body, outcome) = graph.nested(|graph| self.nodes(graph, nodes));
        outcome.map(|()| body)
    }

    fn node(&mut self, graph: &mut Graph, step: &Step, span: Span) -> Result<NodeKind> {
        Ok(match step {
            Step::Launch(kernel, threads, values) => {
                let function = Arc::clone(&self.kernels[*kernel]);
                let argument =
                    |(value, binding): (&Value, &graph::Binding)| match (value, binding.layout.sole_element()) {
                        (Value::Part(part), _) => Ok(Argument::Buffer(part.view(graph))),
                        (Value::Formula(formula), Some(element)) => {
                            let value = self.formula(graph, formula, span)?;
                            Ok(Argument::Values(vec![Field { offset: 0, element, value, span }]))
                        }
                        _ => Err(Diagnostic::bug(span, "a script takes only buffers and numbers")),
                    };
                let arguments = values.iter().zip(&function.bindings).map(argument).collect::<Result<_>>()?;
                let grid = self.grid(graph, threads, span)?;
                NodeKind::Launch(graph::Launch { function, grid, arguments, vouched: Default::default() })
            }
            Step::Wgsl { name, text, entry, threads, arguments } => {
                let launch =
                    arguments.iter().try_fold(Wgsl::new(name, text).entry(entry), |launch, (name, value)| {
                        Ok(launch.arg(name, self.named_value(graph, value, span)?))
                    })?;
                let grid = self.grid(graph, threads, span)?;
                NodeKind::Launch(launch.bind(graph, grid, span)?)
            }
            Step::Copy(from, to) => NodeKind::Copy { from: from.view(graph), to: to.view(graph) },
            Step::Swap(a, b) => NodeKind::Swap(a.view(graph), b.view(graph)),
            Step::Fill(to, value) => NodeKind::Fill { to: to.view(graph), value: graph::Formula::number(*value) },
            Step::Repeat { count, until, counter, body } => {
                let (count, until) = (self.formula(graph, count, span)?, until.as_ref().map(|part| part.view(graph)));
                let (id, _) = graph.add_counter("pass");
                self.counters.insert(*counter, id);
                NodeKind::Loop(Loop { count, until, counter: Some(id), body: self.body(graph, body)? })
            }
            Step::When(condition, body) => {
                let condition = self.formula(graph, condition, span)?;
                NodeKind::Branch(Branch { condition, then: self.body(graph, body)?, otherwise: Vec::new() })
            }
            Step::Gradient { of, by, memory } => {
                let variable = |(value, to): &(Value, Part)| match *value {
                    Value::Part(ref part) => Ok((Variable::Buffer(part.view(graph)), to.view(graph))),
                    Value::Formula(Formula::Param(param)) => Ok((Variable::Param(ParamId::new(param)), to.view(graph))),
                    _ => Err(Diagnostic::bug(span, "a gradient is only by arrays and params")),
                };
                let of =
                    of.iter().map(|(result, weights)| (result.view(graph), weights.as_ref().map(|it| it.view(graph))));
                let by = by.iter().map(variable).collect::<Result<_>>()?;
                NodeKind::Gradient(Box::new(graph::Gradient { of: of.collect(), by, memory: *memory }))
            }
            operation => NodeKind::Operation(Box::new(self.operation(graph, operation, span)?)),
        })
    }

    fn operation(&self, graph: &Graph, step: &Step, span: Span) -> Result<Operation> {
        let of = |part: &Part| {
            let view = part.view(graph);
            Operand { element: view.element, view, width: None }
        };
        Ok(match step {
            &Step::Reduce(reduction, ref input, ref output, axis) => {
                Operation::Reduce { reduction, input: of(input), output: of(output), axis }
            }
            Step::Scan(input, output, exclusive) => {
                Operation::Scan { input: of(input), output: of(output), exclusive: *exclusive }
            }
            Step::Sort(keys, values) => Operation::Sort { keys: of(keys), values: values.as_ref().map(of) },
            Step::TopK(input, values, indices) => {
                Operation::TopK { input: of(input), values: of(values), indices: of(indices) }
            }
            Step::Compact(input, keep, output, count) => {
                Operation::Compact { input: of(input), keep: of(keep), output: of(output), count: of(count) }
            }
            Step::Histogram(input, output) => Operation::Histogram { input: of(input), output: of(output) },
            Step::Matmul(a, b, output, transposed) => {
                Operation::Matmul { a: of(a), b: of(b), output: of(output), transposed: *transposed }
            }
            Step::Random(output, seed, normal) => {
                Operation::Random { output: of(output), seed: self.formula(graph, seed, span)?, normal: *normal }
            }
            _ => unreachable!("the other steps are no operations"),
        })
    }

    fn grid(&self, graph: &Graph, threads: &[Formula; 3], span: Span) -> Result<graph::Grid> {
        let [x, y, z] = threads.each_ref().map(|count| self.formula(graph, count, span));
        Ok(graph::Grid::Threads([x?, y?, z?]))
    }

    fn formula(&self, graph: &Graph, formula: &Formula, span: Span) -> Result<graph::Formula> {
        Ok(match formula {
            Formula::Literal(number) => graph::Formula::number(*number),
            Formula::Param(param) => Leaf::Param(ParamId::new(*param)).into(),
            Formula::Counter(counter) => Leaf::Counter(self.counters[counter]).into(),
            Formula::Word(part) => part.view(graph).word(0),
            Formula::Apply(arithmetic, a, b) => {
                let (a, b) = (self.formula(graph, a, span)?, self.formula(graph, b, span)?);
                let applied = a.apply(arithmetic.operator(), Some(b));
                applied.map_err(|fault| Diagnostic::input(span, format!("this formula {fault}")))?
            }
        })
    }

    /// An argument of a WGSL kernel or of a graph file.
    fn named_value(&self, graph: &mut Graph, value: &Value, span: Span) -> Result<WgslValue> {
        Ok(match value {
            Value::Part(part) => graph.handle_for::<u8>(&part.view(graph)).into(),
            Value::Formula(formula) => {
                let (stamp, formula) = (Stamp::fresh(), self.formula(graph, formula, span)?);
                graph.scope_mut().stamps.formulas.insert(stamp, formula);
                Param::<f64>::new(stamp).into()
            }
            Value::List(items) => {
                items.iter().map(|item| self.named_value(graph, item, span)).collect::<Result<Vec<_>>>()?.into()
            }
        })
    }
}

impl Arithmetic {
    fn operator(self) -> Operator {
        macro_rules! same {
            ($($name:ident)*) => { match self { $(Arithmetic::$name => Operator::$name),* } };
        }
        same!(Add Sub Mul Div Rem Shl Shr Min Max Lt Le Eq Ne)
    }
}

impl Part {
    fn view(&self, graph: &Graph) -> View {
        let Part(buffer, start, shape) = self;
        let whole = graph.inner.whole(BufferId::new(*buffer));
        if *shape == whole.shape() {
            return whole;
        }
        whole.part(*start, shape.iter().product::<u64>() * whole.element.size()).reshaped(shape.clone())
    }
}
