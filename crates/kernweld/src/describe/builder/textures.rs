//! Declaring textures, and taking their levels and layers.

use std::ops::Range;
use std::sync::Arc;

use kernweld_compiler::diagnostic::{Result, Span};
use kernweld_compiler::graph::{Buffer, Texture, TextureFormat};

use super::handles::{Key, Window};
use super::{Domain, Private};
use crate::describe::resolve::{Meaning, mip_levels, natural, texture_of};
use crate::{BufferKey, BufferRef, Data, Formula, Graph, NameKind, Role, Shape};

/// One of a graph's textures, or some of its levels or layers. A program reads and writes it as a buffer of its format's
/// [elements](TextureFormat::element).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TextureRef {
    pub(super) window: Window,
}

impl TextureRef {
    /// The buffer that it is, for a copy, a fill or an operation. `T` is made of its format's elements.
    #[must_use]
    pub fn texels<T: Data>(self) -> BufferRef<T> {
        BufferRef::new(self.window)
    }

    fn of(buffer: BufferRef<u8>) -> TextureRef {
        TextureRef { window: buffer.window }
    }
}

impl<T> BufferKey<T> for TextureRef {
    fn key<'a>(self) -> Key<'a, Window> {
        Key::Handle(self.window)
    }
}

impl Domain for TextureRef {
    fn shape(self, graph: &mut Graph, span: Span, _: Private) -> Result<Vec<u64>> {
        Ok(texture_of(&graph.resolve(self.window, span)?, span)?.extents().to_vec())
    }
}

/// How many mip levels a texture has. Each is half as large as the one before, rounded down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mips {
    /// Each has all the layers of the first.
    Flat(u32),
    /// Each is half as deep too.
    Volume(u32),
}

impl Graph {
    /// A texture of the shape `[w]`, `[h, w]` or `[layers or depth, h, w]`.
    #[track_caller]
    pub fn texture(&mut self, name: &str, role: Role, format: TextureFormat, shape: impl Shape) -> TextureRef {
        self.texture_with_mips(name, role, format, shape, Mips::Flat(1))
    }

    /// A [`texture`](Graph::texture) with several levels. The graph's own kernels fill them, or the caller does.
    #[track_caller]
    pub fn texture_with_mips(
        &mut self,
        name: &str,
        role: Role,
        format: TextureFormat,
        shape: impl Shape,
        mips: Mips,
    ) -> TextureRef {
        let declared = self.step(|graph, span| {
            let (name, Mips::Flat(levels) | Mips::Volume(levels)) = (graph.scope.scopes.qualify(name), mips);
            let extent = |extent| natural(extent, &format!("a dimension of `{name}`"), span);
            let extents: Vec<u64> = shape.extents(Private).into_iter().map(extent).collect::<Result<_>>()?;
            let texture =
                Texture { levels, is_volume: matches!(mips, Mips::Volume(_)), ..Texture::new(format, &extents) };
            texture.require_valid(&name, span)?;
            let (element, shape) = (format.element(), texture.buffer_shape());
            let id = graph.add_buffer(Buffer { name: name.clone(), element, shape, role, span })?;
            graph.edit().textures.insert(id, Arc::new(texture));
            let meaning = Meaning::Buffer(Arc::new(graph.inner.whole(id)));
            graph.scope_mut().names.declare(&name, span, meaning).map(|()| graph.handle_of(id))
        });
        TextureRef::of(declared.unwrap_or(BufferRef::NONE))
    }

    /// The handle of a texture that has this name, as one of a loaded graph does.
    #[track_caller]
    pub fn find_texture(&mut self, name: &str) -> TextureRef {
        let found = self.step(|graph, span| {
            let buffer = graph.buffer_named(name).ok_or_else(|| graph.lacks(NameKind::Buffer, name, span))?;
            texture_of(&graph.inner.whole(buffer), span).map(|_| graph.handle_of(buffer))
        });
        TextureRef::of(found.unwrap_or(BufferRef::NONE))
    }

    /// A texture of some of another's mip levels. It costs no copy.
    #[track_caller]
    #[must_use]
    pub fn mip_levels(&self, texture: TextureRef, Range { start, end }: Range<u32>) -> TextureRef {
        TextureRef::of(
            self.derived_view(texture.texels::<u8>(), |view| mip_levels(&view, start.into()..end.into(), Span::NONE)),
        )
    }

    /// One layer of a texture that has one level, as [`Graph::view`] takes it.
    #[track_caller]
    #[must_use]
    pub fn layer(&self, texture: TextureRef, index: impl Into<Formula>) -> TextureRef {
        TextureRef::of(self.view(texture.texels::<u8>(), index.into()))
    }
}
