//! The `[buffers]` table.

use std::path::Path;
use std::sync::Arc;

use kernweld_compiler::diagnostic::{Diagnostic, Result, Span};
use kernweld_compiler::graph::{Buffer, BufferId, Element, Layout, Role, Texture, TextureFormat, View, store};

use super::templates;
use crate::describe::builder::require_settable;
use crate::describe::resolve::document::{ELEMENTS, Entry, Kind, Table, Value, unsupported};
use crate::describe::resolve::{Meaning, Names};
use crate::{Graph, ImageRange};

/// In bytes.
const LARGEST_STRUCT: u32 = 1 << 20;

const ROLES: [(&str, Role); 4] =
    [("input", Role::Input), ("output", Role::Output), ("state", Role::State), ("temp", Role::Temp)];

/// A buffer as it is written, before its sizes are known.
pub(super) struct Declaration<'a> {
    pub name: &'a str,
    pub span: Span,
    table: Table<'a>,
    item: Item<'a>,
    pub shape: &'a [Value],
    pub role: Role,
    pub data: Option<&'a Value>,
    pub file: Option<(&'a str, Span)>,
}

#[derive(Clone, Copy)]
enum Item<'a> {
    Scalar(Element),
    /// With what names it.
    Struct(&'a Value),
    Texel(TextureFormat),
}

impl<'a> Item<'a> {
    fn of(table: Table<'a>, what: &str) -> Result<Self> {
        let Some(format) = table.get("format") else {
            if let Some(key) = ["mips", "volume"].into_iter().find(|key| table.get(key).is_some()) {
                return Err(Diagnostic::input(table.span, format!("{what} has `{key}`, which needs a `format`")));
            }
            let named = table.require("type", what)?;
            let is_struct = matches!(named.kind, Kind::List(_)) || named.text("`type`")?.contains(':');
            return if is_struct {
                Ok(Item::Struct(named))
            } else {
                named.choice("buffer type", &ELEMENTS).map(Item::Scalar)
            };
        };
        if table.get("type").is_some() {
            return Err(format.error(format!("{what} has both `type` and `format`")));
        }
        let name = format.text("`format`")?;
        if ["bc", "etc2", "eac", "astc"].iter().any(|start| name.starts_with(start)) {
            return Err(unsupported(format.span, &format!("compressed formats such as `{name}`")));
        }
        if name.ends_with("-stencil8") {
            return Err(
                unsupported(format.span, "formats of both depth and stencil").note("declare a texture for each")
            );
        }
        let formats: Vec<_> = TextureFormat::ALL.iter().map(|&format| (format.name(), format)).collect();
        format.choice("texture format", &formats).map(Item::Texel)
    }
}

impl<'a> Declaration<'a> {
    pub fn new(entry: &'a Entry) -> Result<Self> {
        let (name, what) = (&*entry.key, format!("the buffer `{}`", entry.key));
        let table = entry.value.table(&what)?;
        table
            .allow("key", &["type", "format", "shape", "role", "data", "file", "defines", "range", "mips", "volume"])?;
        let item = Item::of(table, &what)?;
        if let Some(defines) = table.get("defines").filter(|_| !matches!(item, Item::Struct(_))) {
            return Err(defines.error(format!("{what} has `defines`, but its type is no WGSL struct")));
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
            table,
            item,
            shape: table.require("shape", &what)?.list("`shape`")?,
            role,
            data,
            file: file.map(|file| file.text("`file`").map(|path| (path, file.span))).transpose()?,
        })
    }

    pub fn extent(&self, dimension: &Value, names: &mut Names<'_>) -> Result<u64> {
        names.natural(dimension, &format!("a dimension of `{}`", self.name))
    }

    pub fn range(&self, names: &mut Names<'_>) -> Result<Option<(ImageRange, Span)>> {
        let Some(value) = self.table.get("range") else { return Ok(None) };
        let range = match &value.kind {
            Kind::Text(text) if text == "auto" => ImageRange::Auto,
            Kind::List(ends) if let [black, white] = &ends[..] => {
                let mut end = |value| names.number(value, "an end of `range`").map(|number| number.to_f64());
                ImageRange::Fixed { black: end(black)?, white: end(white)? }
            }
            _ => return Err(value.error("`range` is `[black, white]` or `\"auto\"`")),
        };
        Ok(Some((range, value.span)))
    }

    /// Gives its name a meaning.
    pub fn bind(&self, mut view: View, holds_structs: bool, graph: &mut Graph) {
        view.holds_structs = holds_structs;
        view.is_read_only |= self.role == Role::Input;
        graph.scope_mut().names.settle(self.name, Meaning::Buffer(Arc::new(view.named(self.name))));
    }

    pub fn holds_structs(&self) -> bool {
        matches!(self.item, Item::Struct(_))
    }

    /// The elements of one texel, if it is a texture. Its data has those as one more axis.
    pub fn texel_elements(&self) -> Option<u64> {
        Texture::new(self.format()?, &[]).shape.pop()
    }

    pub fn format(&self) -> Option<TextureFormat> {
        if let Item::Texel(format) = self.item { Some(format) } else { None }
    }

    fn texture(&self, format: TextureFormat, extents: &[u64], names: &mut Names<'_>) -> Result<Texture> {
        let levels = self.table.get("mips").map_or(Ok(1), |levels| names.natural(levels, "`mips`"))?;
        let is_volume = match self.table.get("volume") {
            None => false,
            Some(&Value { kind: Kind::Bool(truth), .. }) => truth,
            Some(other) => return Err(other.mismatch("`volume`", "`true` or `false`")),
        };
        let texture = Texture { levels, is_volume, ..Texture::new(format, extents) };
        texture.require_valid(self.name, self.span).map(|()| texture)
    }

    /// With the sizes that the graph has now.
    pub fn work_out(&self, graph: &mut Graph, folder: &Path) -> Result<Declared> {
        let (name, names) = (graph.scope.scopes.qualify(self.name), &mut graph.scope_mut().names);
        let shape: Vec<u64> =
            self.shape.iter().map(|dimension| self.extent(dimension, names)).collect::<Result<_>>()?;
        let buffer = |element, last: Option<u64>| Buffer {
            name,
            element,
            shape: shape.iter().copied().chain(last).collect(),
            role: self.role,
            span: self.span,
        };
        let named = match self.item {
            Item::Scalar(element) => return Ok(Declared { buffer: buffer(element, None), item: None, texture: None }),
            Item::Texel(format) => {
                let texture = self.texture(format, &shape, names)?;
                let buffer = Buffer { shape: texture.buffer_shape(), ..buffer(format.element(), None) };
                return Ok(Declared { buffer, item: None, texture: Some(texture.into()) });
            }
            Item::Struct(named) => named,
        };
        let (source, name) = templates::reference(named, self.table, folder, names)?;
        let Layout::Array { item, stride, .. } = graph.array_of(source, name, named.span)? else {
            unreachable!("it asked for an array")
        };
        if !matches!(*item, Layout::Struct { .. }) {
            return Err(named.error(format!("`{name}` is not a struct")));
        }
        if stride > LARGEST_STRUCT {
            return Err(named.error(format!("`{name}` has more than {LARGEST_STRUCT} bytes, which is the limit")));
        }
        let element = item.sole_element().unwrap_or(Element::U8);
        Ok(Declared {
            buffer: buffer(element, Some(u64::from(stride) / element.size())),
            item: Some(*item),
            texture: None,
        })
    }
}

/// A buffer whose sizes are known. A struct adds a dimension to its shape.
pub(super) struct Declared {
    pub buffer: Buffer,
    pub item: Option<Layout>,
    pub texture: Option<Arc<Texture>>,
}

impl Declared {
    /// That of its data, which for a texture is its first level.
    pub fn item_shape(&self) -> &[u64] {
        let items = &self.buffer.shape[..self.buffer.shape.len() - usize::from(self.item.is_some())];
        self.texture.as_ref().map_or(items, |texture| &texture.shape)
    }
}

/// The bytes of a `data` list. It has a struct's scalars in order, with no padding.
pub(super) fn contents(data: &Value, graph: &mut Graph, id: BufferId, shape: &[u64]) -> Result<Arc<[u8]>> {
    let (values, buffer) = (data.list("`data`")?, graph.inner.buffers[id].clone());
    let item = graph.inner.items.get(&id).map_or(Layout::Scalar(buffer.element), |item| Layout::clone(item));
    let (name, scalars, stride) = (&buffer.name, item.scalars(), item.min_size());
    let (given, all) = (values.len() as u64, buffer.bytes() / stride * scalars.len() as u64);
    let needed = graph.inner.textures.get(&id).map_or(all, |texture| texture.bytes_before(1) / stride);
    if given != needed && given != all {
        return Err(
            data.error(format!("`{name}` has {given} numbers in `data`, but its shape {shape:?} holds {needed}"))
        );
    }
    let mut bytes = vec![0; buffer.bytes() as usize];
    let what = format!("an item of the flat `data` list of `{name}`");
    for (values, bytes) in values.chunks(scalars.len()).zip(bytes.chunks_mut(stride as usize)) {
        for (value, &(offset, element)) in values.iter().zip(&scalars) {
            let number = graph.scope_mut().names.number(value, &what)?;
            if element.is_float() {
                graph.check_fraction(value, &what)?;
            }
            let stored = store(element, number, &mut bytes[offset as usize..]);
            stored.ok_or_else(|| value.error(format!("{number} does not fit `{name}`, which is {element}")))?;
        }
    }
    Ok(bytes.into())
}
