//! Hands a program's textures to a driver, which copies them on the device.

use kernweld_compiler::graph::Texture;

use super::Program;
use super::buffers::{READ, WRITE};
use crate::run::driver::Block;
use crate::{BufferKey, Result, Role};

impl Program {
    /// `misfit` says why the other side does not suit the texture, in words that follow its name. `copy` comes after
    /// the runs that are queued.
    pub(crate) fn copy_texture(
        &mut self,
        texture: impl BufferKey<u8>,
        writes: bool,
        misfit: impl FnOnce(&Texture) -> Option<String>,
        copy: impl FnOnce(&Texture, &dyn Block) -> Result<()>,
    ) -> Result<()> {
        let visible = self.whole(self.find(texture.key(), if writes { WRITE } else { READ })?)?;
        let texture = self.compiled.graph().inner.textures.get(&visible.buffer).cloned();
        let texture = texture.ok_or_else(|| self.refusal(visible, "is not a texture"))?;
        misfit(&texture).map_or(Ok(()), |problem| Err(self.refusal(visible, &problem)))?;
        let (name, memory) = (self.declared(visible).name.clone(), self.backing(visible.home)?.memory);
        self.drain();
        memory.on_device(&format!("`{name}`"), writes, |block| copy(&texture, block))?;
        let name = (writes && visible.role == Role::State).then_some(name);
        self.given.iter_mut().for_each(|given| given.extend(name.clone()));
        Ok(())
    }
}
