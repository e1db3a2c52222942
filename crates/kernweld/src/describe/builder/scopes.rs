//! Scopes, which give the names within them a prefix. Each call of a graph file has one too.

use std::collections::HashMap;

use kernweld_compiler::graph::BufferId;

use crate::Graph;

#[derive(Clone, Default)]
pub(crate) struct Scopes {
    /// Those around this point, innermost last: each one's own name, and its full name.
    open: Vec<(String, String)>,
    /// How often each full name has been asked for.
    uses: HashMap<String, usize>,
    /// The inputs and states that belong to calls, by their full names. No namespace has them.
    pub buffers_of_calls: HashMap<String, BufferId>,
}

impl Scopes {
    /// A name with the prefix of this point.
    pub fn qualify(&self, name: &str) -> String {
        self.open.last().map_or_else(|| name.into(), |(_, scope)| format!("{scope}.{name}"))
    }

    /// A full name that no scope has had: `layer`, and then `layer#2`. One within a scope of the same name gets the next
    /// number in place of a longer name, so that recursion keeps names short.
    pub fn new_name(&mut self, name: &str) -> String {
        let outer = self.open.iter().rev().find(|(own, _)| own != name);
        let full = outer.map_or_else(|| name.into(), |(_, scope)| format!("{scope}.{name}"));
        let uses = self.uses.entry(full.clone()).or_default();
        *uses += 1;
        if *uses == 1 { full } else { format!("{full}#{uses}") }
    }

    pub fn enter(&mut self, name: &str, full: &str) {
        self.open.push((name.into(), full.into()));
    }

    pub fn leave(&mut self) {
        self.open.pop();
    }
}

impl Graph {
    /// Gives the names that `add` declares a prefix, so that a function which adds nodes can be called twice.
    ///
    /// The second scope of one name is `name#2`. Within a scope a name is looked for there first, and then around it.
    ///
    /// ```
    /// use kernweld::prelude::*;
    ///
    /// fn running_total(graph: &mut Graph, x: BufferRef<f32>) -> BufferRef<f32> {
    ///     graph.scope("sum", |graph| {
    ///         let total = graph.state::<f32>("total", x.len());
    ///         graph.zip(total, x, total, expr!(|total, x| total + x));
    ///         total
    ///     })
    /// }
    ///
    /// let mut graph = Graph::new("motion");
    /// let force = graph.input::<f32>("force", 1);
    /// let speed = running_total(&mut graph, force);
    /// running_total(&mut graph, speed);
    ///
    /// let mut program = Device::open("reference")?.compile(&graph)?;
    /// program.write(force, &[2.0])?;
    /// (0..3).try_for_each(|_| program.run())?;
    /// assert_eq!((program.read(speed)?, program.read::<f32>("sum#2.total")?), (vec![6.0], vec![12.0]));
    /// # Ok::<(), kernweld::Error>(())
    /// ```
    pub fn scope<T>(&mut self, name: &str, add: impl FnOnce(&mut Graph) -> T) -> T {
        let scope = self.scope_mut();
        let full = scope.scopes.new_name(name);
        scope.scopes.enter(name, &full);
        scope.names.prefixes.push(full + ".");
        let result = add(self);
        self.scope_mut().names.prefixes.pop();
        self.scope_mut().scopes.leave();
        result
    }
}
