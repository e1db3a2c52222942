//! The `[[nodes]]` and `[[setup]]` lists.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use kernweld_compiler::diagnostic::{Blame, Diagnostic, Result, Span};
use kernweld_compiler::graph::{
    Branch, Element, Formula, Grid, Launch, Loop, MAX_NODES, Node, NodeKind, too_many_nodes,
};

use super::call::Calls;
use super::gradient::gradient;
use super::operations::operation;
use super::templates;
use crate::describe::resolve::document::{Entry, Kind, Table, Value};
use crate::describe::resolve::{Meaning, require_name};
use crate::{Graph, NameKind};

/// The keys of each kind of node, besides `name`. The first says which kind it is.
const KINDS: [&[&str]; 10] = [
    &["kernel", "args", "threads", "groups", "indirect", "defines"],
    &["copy", "to"],
    &["fill", "value"],
    &["swap"],
    &["barrier"],
    &["repeat", "body", "until", "counter"],
    &["when", "body", "otherwise"],
    &["graph", "args"],
    &["op", "args"],
    &["gradient", "by", "weights", "memory"],
];

pub(super) struct Loader {
    /// The file that is being read, after those that called it.
    pub files: Vec<PathBuf>,
    pub calls: Calls,
    /// The nodes and the unrolled iterations so far.
    work: usize,
}

impl Loader {
    pub fn new(file: &Path) -> Loader {
        Loader { files: vec![file.into()], calls: Calls::default(), work: 0 }
    }

    pub fn folder(&self) -> &Path {
        self.files.last().and_then(|file| file.parent()).unwrap_or(Path::new(""))
    }

    /// `list` is the value of `key`.
    pub fn nodes(&mut self, graph: &mut Graph, list: &Value, key: &str) -> Result<()> {
        let header = if ["body", "otherwise"].contains(&key) { &format!("nodes.{key}") } else { key };
        let nodes = list.list(&format!("`{key}`"));
        let nodes =
            nodes.map_err(|error| error.note(format!("each node has a header in double brackets: `[[{header}]]`")));
        nodes?.iter().try_for_each(|node| self.node(graph, node.table("a node")?))
    }

    fn node(&mut self, graph: &mut Graph, table: Table<'_>) -> Result<()> {
        let table = Table { span: extent(table), ..table };
        let Entry { key, value, .. } = leading_entry(table)?;
        let name = table.get("name").map(Value::label).transpose()?;
        let name = name.as_deref();
        self.count_work("", table.span)?;
        let kind = match &**key {
            "kernel" => NodeKind::Launch(self.launch(graph, table, value, name)?),
            "op" => NodeKind::Operation(Box::new(operation(graph, table, value, name)?)),
            "gradient" => NodeKind::Gradient(Box::new(gradient(graph, table, value)?)),
            "copy" => NodeKind::Copy {
                from: graph.view_of(value, "`copy`")?,
                to: graph.view_of(table.require("to", "a copy")?, "`to`")?,
            },
            "fill" => {
                let (to, written) = (graph.view_of(value, "`fill`")?, table.require("value", "a fill")?);
                let value = graph.formula(written, "`value`")?;
                if to.element.is_float() {
                    graph.check_fraction(written, "`value`")?;
                }
                NodeKind::Fill { to, value }
            }
            "swap" => {
                let [a, b] = value.list("`swap`")? else { return Err(value.error("`swap` takes exactly two buffers")) };
                NodeKind::Swap(graph.view_of(a, "an item of `swap`")?, graph.view_of(b, "an item of `swap`")?)
            }
            "barrier" if matches!(value.kind, Kind::Bool(true)) => NodeKind::Barrier,
            "barrier" => return Err(value.error("`barrier` can only be `true`")),
            "repeat" => return self.repeat(graph, table, value, name),
            "when" => return self.branch(graph, table, value, name),
            _ => {
                return self.call(
                    graph,
                    &self.callee_path(value.text("`graph`")?),
                    table.table("args")?,
                    name,
                    table.span,
                );
            }
        };
        graph.add_node(kind, name, table.span);
        Ok(())
    }

    /// Stops a file that unrolling or recursion makes vast, long before validation would.
    fn count_work(&mut self, cause: &str, span: Span) -> Result<()> {
        self.work += 1;
        if self.work > 2 * MAX_NODES { Err(too_many_nodes(cause, span)) } else { Ok(()) }
    }

    pub fn block(&mut self, graph: &mut Graph, list: Option<&Value>, key: &str) -> Result<Vec<Node>> {
        let (nodes, loaded) = graph.nested(|graph| list.map_or(Ok(()), |list| self.nodes(graph, list, key)));
        loaded.map(|()| nodes)
    }

    fn branch(&mut self, graph: &mut Graph, table: Table<'_>, when: &Value, name: Option<&str>) -> Result<()> {
        let (condition, then) = (condition(graph, when)?, Some(table.require("body", "a branch")?));
        let sides = [(then, "body"), (table.get("otherwise"), "otherwise")];
        // The other side is not read. That is what ends a recursion.
        if let Some(truth) = condition.fixed() {
            let (side, key) = sides[usize::from(truth.to_f64() == 0.0)];
            return side.map_or(Ok(()), |side| self.nodes(graph, side, key));
        }
        let [then, otherwise] = sides;
        let (then, otherwise) = (self.block(graph, then.0, then.1)?, self.block(graph, otherwise.0, otherwise.1)?);
        graph.add_node(NodeKind::Branch(Branch { condition, then, otherwise }), name, table.span);
        Ok(())
    }

    fn repeat(&mut self, graph: &mut Graph, table: Table<'_>, count: &Value, name: Option<&str>) -> Result<()> {
        let (span, count) = (count.span, graph.count(count, "`repeat`")?);
        let (body, counter) = (table.require("body", "a loop")?, table.get("counter"));
        let needs_number = counter.is_some_and(|counter| self.needs_number(graph, body, counter));
        if let (true, Some(counter), Some(count), None) =
            (needs_number, counter, count.fixed_integer(), table.get("until"))
        {
            return self.unroll(graph, body, counter, count as u32, span);
        }
        let load = |graph: &mut Graph, counter| {
            let until = table.get("until").map(|flag| graph.view_of(flag, "`until`")).transpose()?;
            Ok(Loop { count, until, counter, body: self.block(graph, Some(body), "body")? })
        };
        let repeat = match counter {
            Some(counter) => {
                let (id, _) = graph.add_counter(counter_name(counter)?);
                with_counter(graph, counter, Meaning::Counter(id), |graph| load(graph, Some(id)))
            }
            None => load(graph, None),
        };
        let repeat = repeat.map_err(|error| match error.blame {
            Blame::Unsupported if needs_number => {
                error.note("its loop would be unrolled, if that had a fixed count and no `until`")
            }
            _ => error,
        })?;
        graph.add_node(NodeKind::Loop(repeat), name, table.span);
        Ok(())
    }

    /// Reads a body once for each iteration.
    fn unroll(&mut self, graph: &mut Graph, body: &Value, counter: &Value, count: u32, span: Span) -> Result<()> {
        let bound_by_name = graph.scope.bound_by_name.len();
        if count as usize > MAX_NODES {
            return Err(too_many_nodes("with this loop unrolled, ", span));
        }
        for iteration in 0..count {
            self.count_work("with this loop unrolled, ", span)?;
            with_counter(graph, counter, Meaning::Iteration(iteration), |graph| self.nodes(graph, body, "body"))?;
        }
        let (bound, mut seen) = (&mut graph.scope_mut().bound_by_name, HashSet::new());
        let repeated = bound.split_off(bound_by_name);
        bound.extend(repeated.into_iter().filter(|it| seen.insert((it.node.clone(), it.argument.clone()))));
        Ok(())
    }

    fn launch(&self, graph: &mut Graph, table: Table<'_>, kernel: &Value, name: Option<&str>) -> Result<Launch> {
        let (source, entry) = templates::reference(kernel, table, self.folder(), &mut graph.scope_mut().names)?;
        let entry_point = graph.entry_point(source.clone(), entry, kernel.span)?;
        let grid = grid(graph, table)?;
        let launch =
            graph.bind_wgsl(&entry_point, grid, table.table("args")?, name.unwrap_or(&entry_point.name), table.span)?;
        templates::check_fractions(graph, &source, entry, table, kernel.span).map(|()| launch)
    }
}

pub(super) fn counter_name(counter: &Value) -> Result<&str> {
    let name = counter.text("`counter`")?;
    require_name(name, NameKind::Counter, counter.span).map(|()| name)
}

pub(super) fn with_counter<T>(
    graph: &mut Graph,
    counter: &Value,
    meaning: Meaning<'static>,
    load: impl FnOnce(&mut Graph) -> Result<T>,
) -> Result<T> {
    let name = counter_name(counter)?;
    graph.scope_mut().names.declare(name, counter.span, meaning)?;
    let loaded = load(graph);
    graph.scope_mut().names.forget(name);
    loaded
}

/// An expression, or the first element of a `u32` buffer.
fn condition(graph: &mut Graph, when: &Value) -> Result<Formula> {
    if !graph.scope.names.is_view(when) {
        return graph.formula(when, "`when`");
    }
    let flag = graph.view_of(when, "`when`")?;
    let count = flag.most_bytes() / flag.element.size();
    if flag.element == Element::U32 && (count > 0 || flag.is_elastic()) {
        return Ok(flag.word(0));
    }
    Err(when.error(format!(
        "`when` needs an expression, or a flag in a u32 buffer, but `{}` has {count} {}",
        flag.name, flag.element
    )))
}

fn grid(graph: &mut Graph, table: Table<'_>) -> Result<Grid> {
    let Entry { key, value, .. } = one_of(table, &["threads", "groups", "indirect"], "a launch")?;
    let what = format!("`{key}`");
    if key == "indirect" {
        return graph.view_of(value, &what).map(Grid::Indirect);
    }
    let given = value.list(&what)?;
    if !(1..=3).contains(&given.len()) {
        return Err(value.error(format!("{what} takes 1 to 3 counts, not {}", given.len())));
    }
    let mut counts = [1, 1, 1].map(Formula::from);
    for (count, value) in counts.iter_mut().zip(given) {
        *count = graph.count(value, &format!("a count in {what}"))?;
    }
    Ok(if key == "threads" { Grid::Threads(counts) } else { Grid::Groups(counts) })
}

/// The entry that says which kind of node this is. The other keys must be of that kind.
fn leading_entry(table: Table<'_>) -> Result<&Entry> {
    let allow = |keys: &[&str]| table.allow("key", &[keys, &["name"]].concat());
    if !KINDS.iter().any(|keys| table.get(keys[0]).is_some()) {
        allow(&KINDS.concat())?;
    }
    let entry = one_of(table, &KINDS.map(|keys| keys[0]), "a node")?;
    KINDS.into_iter().filter(|keys| keys[0] == entry.key).try_for_each(allow)?;
    Ok(entry)
}

fn one_of<'a>(table: Table<'a>, keys: &[&str], owner: &str) -> Result<&'a Entry> {
    let mut found = table.entries.iter().filter(|entry| keys.contains(&&*entry.key));
    match (found.next(), found.next()) {
        (Some(only), None) => Ok(only),
        (Some(first), Some(second)) => {
            let message = format!("{owner} cannot have both `{}` and `{}`", first.key, second.key);
            Err(Diagnostic::input(second.key_span, message).label(first.key_span, ""))
        }
        (None, _) => Err(Diagnostic::input(table.span, format!("{owner} needs one of `{}`", keys.join("`, `")))),
    }
}

/// A node's own lines. TOML's span for it is only its `[[nodes]]` header, which tells a reader nothing.
fn extent(table: Table<'_>) -> Span {
    let own = table.entries.iter().filter(|entry| entry.key != "body");
    let ranges = own.flat_map(|entry| [entry.key_span.range(), entry.value.span.range()]);
    let whole = ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
    whole.map_or(table.span, |range| Span::new(table.span.file, range))
}
