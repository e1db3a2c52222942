//! Loops and branches.

use kernweld_compiler::diagnostic::Result;
use kernweld_compiler::graph::{Branch, CounterId, Loop, NodeKind};

use super::handles::{Counter, Stamp};
use crate::{BufferRef, Count, Formula, Graph, NameKind, NodeRef};

impl Graph {
    /// Runs the nodes that `body` adds `count` times. `body` is called once, and given the number of the iteration.
    /// Nothing is cleared between iterations.
    #[track_caller]
    pub fn repeat(&mut self, count: impl Into<Count>, body: impl FnOnce(&mut Graph, Counter)) -> NodeRef<'_> {
        self.repeat_with(count.into(), None, body)
    }

    /// As [`Graph::repeat`], but the loop also ends after the first iteration that leaves element 0 of `done` non-zero.
    ///
    /// ```
    /// use kernweld::prelude::*;
    ///
    /// let mut graph = Graph::new("first power of 3 past 100");
    /// let (power, done) = (graph.output::<u32>("power", 1), graph.temp::<u32>(1));
    /// graph.fill(power, 1);
    /// graph.repeat_until(20, done, |graph, _| {
    ///     graph.map(power, power, expr!(|power| 3 * power));
    ///     graph.map(power, done, expr!(|power| u32::from(power > 100)));
    /// });
    ///
    /// let mut program = Device::open("reference")?.compile(&graph)?;
    /// program.run()?;
    /// assert_eq!(program.read(power)?, [243]);
    /// # Ok::<(), kernweld::Error>(())
    /// ```
    #[track_caller]
    pub fn repeat_until(
        &mut self,
        count: impl Into<Count>,
        done: BufferRef<u32>,
        body: impl FnOnce(&mut Graph, Counter),
    ) -> NodeRef<'_> {
        self.repeat_with(count.into(), Some(done), body)
    }

    #[track_caller]
    fn repeat_with(
        &mut self,
        count: Count,
        done: Option<BufferRef<u32>>,
        body: impl FnOnce(&mut Graph, Counter),
    ) -> NodeRef<'_> {
        self.node(|graph, span| {
            let count = count.resolve(graph, "the count of a loop", span);
            let head = count.and_then(|count| Ok((count, done.map(|done| graph.view_for(done, span)).transpose()?)));
            graph.blame_first(&head);
            let (counter, stamp) = graph.add_counter("pass");
            let (body, ()) = graph.nested(|graph| body(graph, Counter(stamp)));
            head.map(|(count, until)| NodeKind::Loop(Loop { count, until, counter: Some(counter), body }))
        })
    }

    /// Runs the nodes that `then` adds only if a condition is not zero. That is a [`Formula`], a [`Param`](crate::Param), a
    /// [`Counter`], or a `u32` buffer, whose first element is read on the device.
    ///
    /// ```
    /// use kernweld::prelude::*;
    ///
    /// let mut graph = Graph::new("every third");
    /// let marks = graph.output::<u32>("marks", 7);
    /// graph.repeat(7, |graph, step| {
    ///     graph.when((step % 3).equals(0), |graph| _ = graph.fill(graph.view(marks, step), 1));
    /// });
    ///
    /// let mut program = Device::open("reference")?.compile(&graph)?;
    /// program.run()?;
    /// assert_eq!(program.read(marks)?, [1, 0, 0, 1, 0, 0, 1]);
    /// # Ok::<(), kernweld::Error>(())
    /// ```
    #[track_caller]
    pub fn when(&mut self, condition: impl Into<Formula>, then: impl FnOnce(&mut Graph)) -> NodeRef<'_> {
        self.when_else(condition, then, |_| {})
    }

    /// As [`Graph::when`], and the nodes that `otherwise` adds run if the condition is zero.
    #[track_caller]
    pub fn when_else(
        &mut self,
        condition: impl Into<Formula>,
        then: impl FnOnce(&mut Graph),
        otherwise: impl FnOnce(&mut Graph),
    ) -> NodeRef<'_> {
        self.node(|graph, span| {
            let condition = condition.into().resolve(graph, span);
            graph.blame_first(&condition);
            let ((then, ()), (otherwise, ())) = (graph.nested(then), graph.nested(otherwise));
            condition.map(|condition| NodeKind::Branch(Branch { condition, then, otherwise }))
        })
    }

    /// Keeps a mistake in a node's head ahead of those in its body. The body is added in any case, since the caller may
    /// count on what else its closure does.
    fn blame_first<T>(&mut self, head: &Result<T>) {
        if let Err(error) = head {
            self.blame(error.clone());
        }
    }

    pub(crate) fn add_counter(&mut self, name: &str) -> (CounterId, Stamp) {
        let id = self.edit().counters.push(name.into());
        (id, self.scope_mut().stamps.issue(NameKind::Counter))
    }
}
