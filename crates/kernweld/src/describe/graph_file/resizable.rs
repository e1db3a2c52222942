//! The key `resizable`.

use kernweld_compiler::diagnostic::{self, Diagnostic};

use super::GraphFile;
use super::settings::Setting;
use crate::describe::resizable::Sizes;
use crate::describe::resolve::document::Value;
use crate::describe::resolve::{Constant, Meaning, Size};
use crate::{Graph, Number, Result};

impl GraphFile {
    /// For each dimension of a buffer, the resizable size that stands alone there, if one does.
    pub fn resizable_axes(&self, buffer: &str) -> Result<Vec<Option<&str>>> {
        let declaration = self.declaration(buffer).map_err(|error| self.render(&error))?;
        let listed = self.listed_sizes().map_err(|error| self.render(&error))?;
        let is_listed = |size: &&str| listed.iter().any(|(name, _)| name == size);
        Ok(declaration.shape.iter().map(|dimension| self.lone_size(dimension).filter(is_listed)).collect())
    }

    pub(super) fn listed_sizes(&self) -> diagnostic::Result<Vec<(&str, &Value)>> {
        let (sizes, mut listed) = (self.section("sizes"), Vec::new());
        for item in self.table().get("resizable").map_or(Ok(&[][..]), |list| list.list("`resizable`"))? {
            let name = item.text("an item of `resizable`")?;
            if sizes.get(name).is_none() {
                let unknown = item.error(format!("`{name}` is not in `[sizes]`, so it cannot be resizable"));
                return Err(unknown.suggest(name, sizes.entries.iter().map(|entry| &*entry.key)));
            }
            if listed.iter().any(|&(known, _)| known == name) {
                return Err(item.error(format!("`resizable` has `{name}` twice")));
            }
            listed.push((name, item));
        }
        Ok(listed)
    }

    /// Lets a graph that it has built be built again.
    pub(super) fn make_resizable(&self, graph: Graph) -> Result<Graph> {
        let value = |(name, item): (&str, &Value)| match graph.scope.names.get(name) {
            Some(Meaning::Size(Size::Known(Constant::Number(Number::Int(value)))))
                if let Ok(value) = usize::try_from(value) =>
            {
                Ok((name.to_owned(), value))
            }
            _ => Err(item.error(format!("`{name}` cannot be resizable, since it is not an integer of 0 or more"))),
        };
        let sizes = self.listed_sizes().and_then(|listed| listed.into_iter().map(value).collect());
        let sizes: Sizes = sizes.map_err(|error: Diagnostic| self.render(&error))?;
        if sizes.is_empty() {
            return Ok(graph);
        }
        // With the texts that have been read, it does not matter what becomes of the files.
        let mut blank = Graph::new("");
        blank.edit().sources = graph.inner.sources.clone();
        blank.scope_mut().kernels = graph.scope.kernels.clone();
        blank.scope_mut().callees.clone_from(&graph.scope.callees);
        let file = GraphFile { is_resized: true, ..self.clone() };
        Ok(graph.made_by(sizes, move |sizes| {
            let mut file = file.clone();
            for (name, value) in sizes {
                file.settings.insert(name.clone(), Setting { values: vec![(*value as u64).into()], source: None });
            }
            file.build_on(blank.clone())
        }))
    }
}
