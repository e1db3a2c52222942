//! The `[[nodes]]` list.

use std::path::Path;

use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{Count, Graph, Grid, Launch, Loop, Node, NodeKind, Slice};

use super::arguments::Binder;
use super::document::{Entry, Kind, Table, Value};
use super::kernels::Kernels;
use super::names::{Meaning, Names};
use crate::BoundByName;

/// The keys of each kind of node, besides `name`. The first says which kind it is.
const KINDS: [&[&str]; 6] = [
    &["kernel", "args", "threads", "groups", "indirect"],
    &["copy", "to"],
    &["fill", "value"],
    &["swap"],
    &["barrier"],
    &["repeat", "body", "until", "counter"],
];

pub(super) struct Loader<'a, 'g> {
    pub graph: &'g mut Graph,
    pub names: Names<'a>,
    pub folder: &'a Path,
    pub kernels: Kernels,
    pub bound_by_name: Vec<BoundByName>,
}

impl<'a> Loader<'a, '_> {
    pub fn nodes(&mut self, list: &'a Value, what: &str) -> Result<Vec<Node>> {
        let nodes =
            list.list(what).map_err(|error| error.note("each node has a header in double brackets: `[[nodes]]`"));
        nodes?.iter().map(|node| self.node(node.table("a node")?)).collect()
    }

    fn node(&mut self, table: Table<'a>) -> Result<Node> {
        table.refuse("op", "library operations")?;
        table.refuse("defines", "`defines`")?;
        let table = Table { span: extent(table), ..table };
        let Entry { key, value, .. } = leading_entry(table)?;
        let given_name = table.get("name").map(|name| name.text("`name`")).transpose()?;
        let (kind, name) = match &**key {
            "kernel" => {
                let launch = self.launch(table, value, given_name)?;
                let name = launch.function.name.clone();
                (NodeKind::Launch(launch), name)
            }
            "copy" => {
                let (from, to) = (self.slice(value, "`copy`")?, self.slice(table.require("to", "a copy")?, "`to`")?);
                (NodeKind::Copy { from, to }, format!("copy {} to {}", self.name_of(from), self.name_of(to)))
            }
            "fill" => {
                let to = self.slice(value, "`fill`")?;
                let value = self.names.number(table.require("value", "a fill")?, "`value`")?;
                (NodeKind::Fill { to, value }, format!("fill {}", self.name_of(to)))
            }
            "swap" => {
                let [a, b] = value.list("`swap`")? else { return Err(value.error("`swap` takes exactly two buffers")) };
                let (a, b) = (self.slice(a, "an item of `swap`")?, self.slice(b, "an item of `swap`")?);
                (NodeKind::Swap(a, b), format!("swap {} and {}", self.name_of(a), self.name_of(b)))
            }
            "barrier" if matches!(value.kind, Kind::Bool(true)) => (NodeKind::Barrier, "barrier".into()),
            "barrier" => return Err(value.error("`barrier` can only be `true`")),
            _ => (NodeKind::Loop(self.repeat(table, value)?), "loop".into()),
        };
        Ok(Node { name: given_name.map_or(name, str::to_owned), span: table.span, kind })
    }

    fn name_of(&self, slice: Slice) -> &str {
        &self.graph.buffers[slice.buffer].name
    }

    fn slice(&mut self, value: &Value, what: &str) -> Result<Slice> {
        self.names.slice(value, what, self.graph.buffers.items())
    }

    fn repeat(&mut self, table: Table<'a>, count: &Value) -> Result<Loop> {
        let count = self.names.count(count, "`repeat`")?;
        let until = table.get("until").map(|flag| self.slice(flag, "`until`")).transpose()?;
        let mut counter = None;
        if let Some(value) = table.get("counter") {
            let name = value.text("`counter`")?;
            let id = self.graph.counters.push(name.to_owned());
            self.names.declare(name, value.span, Meaning::Counter(id))?;
            counter = Some(id);
        }
        let body = self.nodes(table.require("body", "a loop")?, "`body`")?;
        counter.inspect(|&id| self.names.forget(&self.graph.counters[id]));
        Ok(Loop { count, until, counter, body })
    }

    fn launch(&mut self, table: Table<'a>, kernel: &Value, name: Option<&str>) -> Result<Launch> {
        let entry_point = self.kernels.entry_point(kernel, self.folder, &mut self.graph.sources)?;
        let grid = self.grid(table)?;
        let args = table.table("args")?;
        args.allow("argument", &entry_point.module.argument_names().collect::<Vec<_>>())?;
        let mut binder = Binder {
            node: name.unwrap_or(&entry_point.name),
            span: table.span,
            args,
            names: &mut self.names,
            buffers: self.graph.buffers.items(),
            bound_by_name: &mut self.bound_by_name,
        };
        let function = self.kernels.function(&entry_point, &binder.overrides(&entry_point.overrides)?, table.span)?;
        let arguments = function.bindings.iter().map(|binding| binder.argument(binding)).collect::<Result<_>>()?;
        Ok(Launch { function, grid, arguments })
    }

    fn grid(&mut self, table: Table<'_>) -> Result<Grid> {
        let Entry { key, value, .. } = one_of(table, &["threads", "groups", "indirect"], "a launch")?;
        let what = format!("`{key}`");
        if key == "indirect" {
            return self.slice(value, &what).map(Grid::Indirect);
        }
        let given = value.list(&what)?;
        if !(1..=3).contains(&given.len()) {
            return Err(value.error(format!("{what} takes 1 to 3 counts, not {}", given.len())));
        }
        let mut counts = [Count::Fixed(1); 3];
        for (count, value) in counts.iter_mut().zip(given) {
            *count = self.names.count(value, &format!("a count in {what}"))?;
        }
        Ok(if key == "threads" { Grid::Threads(counts) } else { Grid::Groups(counts) })
    }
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
