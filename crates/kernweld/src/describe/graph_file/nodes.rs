//! The `[[nodes]]` and `[[setup]]` lists.

use std::collections::HashSet;
use std::path::Path;

use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{Count, Grid, Launch, Loop, MAX_NODES, NodeKind};

use super::operations::operation;
use super::templates;
use crate::describe::resolve::document::{Entry, Kind, Table, Value};
use crate::describe::resolve::{Meaning, require_name, scalar_of};
use crate::{Graph, NameKind};

/// The keys of each kind of node, besides `name`. The first says which kind it is.
const KINDS: [&[&str]; 7] = [
    &["kernel", "args", "threads", "groups", "indirect", "defines"],
    &["copy", "to"],
    &["fill", "value"],
    &["swap"],
    &["barrier"],
    &["repeat", "body", "until", "counter"],
    &["op", "args"],
];

/// The most passes of a loop that is unrolled only because that is faster.
const SHORT_LOOP: u32 = 32;

pub(super) struct Loader<'a> {
    folder: &'a Path,
    /// The loops that are known to need unrolling, by their places.
    unrolled: HashSet<Span>,
    /// The nodes and the unrolled passes so far.
    work: usize,
}

impl Loader<'_> {
    pub fn new(folder: &Path) -> Loader<'_> {
        Loader { folder, unrolled: HashSet::new(), work: 0 }
    }

    /// `list` is the value of `key`.
    pub fn nodes(&mut self, graph: &mut Graph, list: &Value, key: &str) -> Result<()> {
        let header = if key == "body" { "nodes.body" } else { key };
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
        self.work += 1;
        let kind = match &**key {
            "kernel" => NodeKind::Launch(self.launch(graph, table, value, name)?),
            "op" => NodeKind::Operation(Box::new(operation(graph, table, value, name)?)),
            "copy" => NodeKind::Copy {
                from: graph.slice(value, "`copy`")?,
                to: graph.slice(table.require("to", "a copy")?, "`to`")?,
            },
            "fill" => {
                let to = graph.slice(value, "`fill`")?;
                let written = table.require("value", "a fill")?;
                let value = graph.scalar(written, "`value`")?;
                if graph.inner.buffers[to.buffer].element.is_float() {
                    graph.check_fraction(written, "`value`")?;
                }
                return graph.add_fill(to, value, name, table.span);
            }
            "swap" => {
                let [a, b] = value.list("`swap`")? else { return Err(value.error("`swap` takes exactly two buffers")) };
                NodeKind::Swap(graph.slice(a, "an item of `swap`")?, graph.slice(b, "an item of `swap`")?)
            }
            "barrier" if matches!(value.kind, Kind::Bool(true)) => NodeKind::Barrier,
            "barrier" => return Err(value.error("`barrier` can only be `true`")),
            _ => match self.repeat(graph, table, value)? {
                Some(repeat) => NodeKind::Loop(repeat),
                None => return Ok(()),
            },
        };
        graph.add_node(kind, name, table.span)
    }

    /// `None` if it had to be unrolled, as its counter stands where only a number can.
    fn repeat(&mut self, graph: &mut Graph, table: Table<'_>, count: &Value) -> Result<Option<Loop>> {
        let (span, count) = (count.span, graph.count(count, "`repeat`")?);
        let nodes = table.require("body", "a loop")?;
        let is_unrolled = self.unrolled.contains(&span);
        let mut load = |graph: &mut Graph, counter| {
            let until = table.get("until").map(|flag| graph.slice(flag, "`until`")).transpose()?;
            let (body, loaded) = graph.nested(|graph| self.nodes(graph, nodes, "body"));
            loaded.map(|()| Some(Loop { count, until, counter, is_setup: false, body }))
        };
        let Some(counter) = table.get("counter") else { return load(graph, None) };
        let bound_by_name = graph.scope.bound_by_name.len();
        if !is_unrolled {
            let (id, _) = graph.add_counter(counter_name(counter)?);
            let passes =
                if let (Count::Fixed(passes), None) = (count, table.get("until")) { Some(passes) } else { None };
            graph.scope_mut().names.of_short_loops.extend(passes.filter(|&passes| passes <= SHORT_LOOP).map(|_| id));
            let loaded = with_counter(graph, counter, Meaning::Counter(id), |graph| load(graph, Some(id)));
            if graph.scope_mut().names.to_unroll.take_if(|wanted| *wanted == id).is_none() {
                return loaded;
            }
            if passes.is_none() {
                graph.scope_mut().names.to_unroll = graph.formula_of(scalar_of(count)).counter();
                let note = "its loop would be unrolled, if that had a fixed count and no `until`";
                return loaded.map_err(|error| error.note(note));
            }
            self.unrolled.insert(span);
            graph.scope_mut().bound_by_name.truncate(bound_by_name);
        }
        let Count::Fixed(passes) = count else { return Err(Diagnostic::bug(span, "a fixed count no longer is")) };
        for pass in 0..passes {
            self.work += 1;
            if self.work > 2 * MAX_NODES {
                let message =
                    format!("with this loop unrolled, the graph has more than {MAX_NODES} nodes, which is the limit");
                return Err(Diagnostic::unsupported(span, message));
            }
            with_counter(graph, counter, Meaning::Pass(pass), |graph| self.nodes(graph, nodes, "body"))?;
        }
        let (bound, mut seen) = (&mut graph.scope_mut().bound_by_name, HashSet::new());
        let repeated = bound.split_off(bound_by_name);
        bound.extend(repeated.into_iter().filter(|it| seen.insert((it.node.clone(), it.argument.clone()))));
        Ok(None)
    }

    fn launch(&self, graph: &mut Graph, table: Table<'_>, kernel: &Value, name: Option<&str>) -> Result<Launch> {
        let (source, entry) = templates::reference(kernel, table, self.folder, &mut graph.scope_mut().names)?;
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

fn with_counter<T>(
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

fn grid(graph: &mut Graph, table: Table<'_>) -> Result<Grid> {
    let Entry { key, value, .. } = one_of(table, &["threads", "groups", "indirect"], "a launch")?;
    let what = format!("`{key}`");
    if key == "indirect" {
        return graph.slice(value, &what).map(Grid::Indirect);
    }
    let given = value.list(&what)?;
    if !(1..=3).contains(&given.len()) {
        return Err(value.error(format!("{what} takes 1 to 3 counts, not {}", given.len())));
    }
    let mut counts = [Count::Fixed(1); 3];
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
