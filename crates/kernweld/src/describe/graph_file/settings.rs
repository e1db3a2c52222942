//! What the caller sets sizes and params to, by name or by the shape of some data.

use std::collections::BTreeMap;

use kernweld_compiler::diagnostic::{Diagnostic, Result};
use kernweld_compiler::graph::INTEGERS;

use super::declarations::Declaration;
use super::{GraphFile, params};
use crate::describe::resolve::document::{Kind, Value};
use crate::{NameKind, Number};

/// Sizes and params, by name.
pub(super) type Settings = BTreeMap<String, Setting>;

#[derive(Clone, Debug)]
pub(super) struct Setting {
    /// One, unless it is a list.
    pub values: Vec<Number>,
    /// The data whose shape gave it, unless it was set by name.
    pub source: Option<String>,
}

impl GraphFile {
    pub(super) fn settle(&mut self, name: &str, mut setting: Setting) -> Result<()> {
        let (size, param) = (self.section("sizes").get(name), self.section("params").get(name));
        let declared = size.or(param).ok_or_else(|| self.lacks("size or param", name, &["sizes", "params"]))?;
        let what = format!("the {} `{name}`", if size.is_some() { NameKind::Size } else { NameKind::Param });
        params::require_length(&what, declared, setting.values.len(), param.is_some())?;
        let (is_float, is_expression) = (params::has_float(declared), matches!(declared.kind, Kind::Text(_)));
        for value in &mut setting.values {
            match *value {
                _ if is_float => *value = Number::Float(value.to_f64()),
                Number::Int(integer) if INTEGERS.contains(&integer) => {}
                Number::Int(integer) => return Err(declared.error(format!("{integer} overflows {what}"))),
                _ if is_expression => {}
                float => return Err(declared.error(format!("{what} is an integer, so it cannot be set to {float}"))),
            }
        }
        if let Some(earlier) = self.settings.get(name)
            && earlier.values != setting.values
            && (earlier.source.is_some() || setting.source.is_some())
        {
            let [earlier, later] = [earlier, &setting].map(|Setting { values, source }| match source {
                Some(source) => format!("is {} by the shape of `{source}`", values[0]),
                None => format!("is set to {}", values[0]),
            });
            return Err(declared.error(format!("{what} {earlier}, but {later}")));
        }
        self.settings.insert(name.to_owned(), setting);
        Ok(())
    }

    pub(super) fn lone_size<'a>(&self, dimension: &'a Value) -> Option<&'a str> {
        dimension.text("").ok().map(str::trim).filter(|name| self.section("sizes").get(name).is_some())
    }

    /// Sets each size that stands alone as a dimension of a buffer. Messages call what has this shape `source`.
    pub(super) fn settle_shape(&mut self, buffer: &str, shape: &[u64], source: &str) -> Result<()> {
        let declaration @ Declaration { span, shape: dimensions, .. } = self.declaration(buffer)?;
        let rank = dimensions.len() + usize::from(declaration.texel_elements().is_some());
        if rank != shape.len() {
            let message = format!("`{source}` has shape {shape:?}, but the buffer `{buffer}` is {rank}-dimensional");
            let error = Diagnostic::input(span, message);
            return Err(if rank > dimensions.len() {
                error.note("a texture's channels are its last axis")
            } else {
                error
            });
        }
        let sizes = dimensions.iter().zip(shape);
        let sizes: Vec<_> =
            sizes.filter_map(|(dimension, &extent)| Some((self.lone_size(dimension)?.to_owned(), extent))).collect();
        let setting = |extent: u64| Setting { values: vec![extent.into()], source: Some(source.to_owned()) };
        sizes.into_iter().try_for_each(|(size, extent)| self.settle(&size, setting(extent)))
    }
}
