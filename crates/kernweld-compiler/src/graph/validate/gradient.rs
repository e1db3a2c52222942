//! The rules of gradients.

use super::Validator;
use crate::diagnostic::Result;
use crate::graph::{Gradient, Number, Variable, View};

impl Validator<'_> {
    pub(super) fn gradient(&self, Gradient { of, by, .. }: &Gradient) -> Result<()> {
        self.require(!by.is_empty(), || "a gradient needs something to be by".into())?;
        for (result, weights) in of {
            match weights {
                Some(weights) => self.floats(result, None).and_then(|count| self.floats(weights, Some(count)))?,
                None => self.floats(result, Some(1)).map_err(|error| error.note("sum it, or give it `weights`"))?,
            };
        }
        for (position, (variable, to)) in by.iter().enumerate() {
            let count = match *variable {
                Variable::Buffer(ref view) => self.floats(view, None)?,
                Variable::Param(id) => {
                    let param = &self.graph.params[id];
                    let problem = if self.graph.is_derived(id) { "follows other params" } else { "is an integer" };
                    let is_free = matches!(param.default, Number::Float(_)) && !self.graph.is_derived(id);
                    self.require(is_free, || format!("a gradient cannot be by `{}`, which {problem}", param.name))?;
                    1
                }
            };
            self.floats(to, Some(count)).and_then(|_| self.writable(to, "a gradient"))?;
            let is_apart = by[..position].iter().all(|(_, other)| !other.may_overlap(to));
            self.require(is_apart, || format!("`{}` would get two derivatives", to.name))?;
        }
        Ok(())
    }

    /// The floats in a view that does not move, of which there may have to be so many.
    fn floats(&self, view: &View, wanted: Option<u64>) -> Result<u64> {
        let count = view.most_bytes() / view.element.size();
        self.require(view.motion.is_none(), || format!("a gradient takes fixed views, but `{}` moves", view.name))?;
        self.require(view.element.is_float() && wanted.is_none_or(|wanted| wanted == count), || {
            let wanted =
                wanted.map_or("floats".into(), |count| format!("{count} float{}", if count == 1 { "" } else { "s" }));
            format!("a gradient needs {wanted} here, but {}", self.contents(view))
        })?;
        Ok(count)
    }
}
