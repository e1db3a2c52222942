//! The `[params]` and `[buffers]` tables.

use std::sync::Arc;

use kernweld_compiler::diagnostic::{Result, Span};
use kernweld_compiler::graph::{Buffer, Element, Number, Param, Role};

use crate::builder::require_settable;
use crate::resolve::Names;
use crate::resolve::document::{Entry, Kind, Value, unsupported};

const ELEMENTS: [(&str, Element); 8] = [
    ("f32", Element::F32),
    ("i32", Element::I32),
    ("u32", Element::U32),
    ("f16", Element::F16),
    ("f64", Element::F64),
    ("i64", Element::I64),
    ("u64", Element::U64),
    ("u8", Element::U8),
];

const ROLES: [(&str, Role); 4] =
    [("input", Role::Input), ("output", Role::Output), ("state", Role::State), ("temp", Role::Temp)];

pub(super) fn param(entry: &Entry) -> Result<Param> {
    let Entry { key: name, value, .. } = entry;
    let feature = match value.kind {
        Kind::Number(default) => return Ok(Param { name: name.clone(), default, span: value.span }),
        Kind::Text(_) => "params that are expressions",
        Kind::List(_) => "params that are lists",
        _ => return Err(value.mismatch(&format!("the param `{name}`"), "a number")),
    };
    Err(unsupported(value.span, feature).note(format!("the param `{name}` must be a number")))
}

/// A buffer as it is written, before its sizes are known.
pub(super) struct Declaration<'a> {
    pub name: &'a str,
    pub span: Span,
    element: Element,
    pub shape: &'a [Value],
    pub role: Role,
    pub data: Option<&'a Value>,
    pub file: Option<(&'a str, Span)>,
}

impl<'a> Declaration<'a> {
    pub fn new(entry: &'a Entry) -> Result<Self> {
        let (name, what) = (&*entry.key, format!("the buffer `{}`", entry.key));
        let table = entry.value.table(&what)?;
        table.allow("key", &["type", "shape", "role", "data", "file"])?;
        let element = table.require("type", &what)?;
        if element.text("`type`")?.contains(':') {
            return Err(unsupported(element.span, "buffers of structs").note("a `u8` buffer binds to any layout"));
        }
        let role = table.get("role").map_or(Ok(Role::Temp), |role| role.choice("role", &ROLES))?;
        let (data, file) = (table.get("data"), table.get("file"));
        if let Some(contents) = file.or(data) {
            if data.is_some() && file.is_some() {
                return Err(contents.error(format!("{what} has both `data` and `file`")));
            }
            require_settable(name, role, contents.span)?;
        }
        Ok(Declaration {
            name,
            span: entry.key_span,
            element: element.choice("buffer type", &ELEMENTS)?,
            shape: table.require("shape", &what)?.list("`shape`")?,
            role,
            data,
            file: file.map(|file| file.text("`file`").map(|path| (path, file.span))).transpose()?,
        })
    }

    pub fn extent(&self, dimension: &Value, names: &mut Names<'_>) -> Result<u64> {
        names.natural(dimension, &format!("a dimension of `{}`", self.name))
    }

    pub fn buffer(&self, names: &mut Names<'_>) -> Result<Buffer> {
        let shape = self.shape.iter().map(|dimension| self.extent(dimension, names)).collect::<Result<_>>()?;
        Ok(Buffer { name: self.name.into(), element: self.element, shape, role: self.role, span: self.span })
    }
}

/// The bytes of a `data` list.
pub(super) fn contents(data: &Value, buffer: &Buffer) -> Result<Arc<[u8]>> {
    let (numbers, Buffer { name, element, shape, .. }) = (data.list("`data`")?, buffer);
    let mut bytes = Vec::new();
    for value in numbers {
        let number: Number = match value.kind {
            Kind::Number(number) => number,
            Kind::Text(_) => return Err(unsupported(value.span, "expressions in `data`")),
            _ => return Err(value.mismatch(&format!("an item of the flat `data` list of `{name}`"), "a number")),
        };
        let bits = element.encode(number);
        let bits = bits.ok_or_else(|| value.error(format!("{number} does not fit `{name}`, which is {element}")))?;
        bytes.extend(&bits.to_le_bytes()[..element.size() as usize]);
    }
    if numbers.len() as u64 != buffer.elements() {
        let (given, needed) = (numbers.len(), buffer.elements());
        return Err(
            data.error(format!("`{name}` has {given} numbers in `data`, but its shape {shape:?} holds {needed}"))
        );
    }
    Ok(bytes.into())
}
