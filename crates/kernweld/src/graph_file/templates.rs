//! Names in WGSL: `FILE:NAME`, after any files that are joined before it, and with the constants of `defines`.

use std::path::Path;

use kernweld_compiler::diagnostic::Result;

use crate::resolve::document::{Kind, Table, Value};
use crate::resolve::{Constant, Names, WgslSource, WgslText};

/// `value` is that of `owner`'s key `kernel` or `type`.
pub(super) fn reference<'v>(
    value: &'v Value,
    owner: Table<'_>,
    folder: &Path,
    names: &mut Names<'_>,
) -> Result<(WgslSource, &'v str)> {
    let (last, before) = match &value.kind {
        Kind::List(items) => items.split_last().ok_or_else(|| value.error("this list of files is empty"))?,
        _ => (value, &[][..]),
    };
    let text = last.text("a kernel or a struct")?;
    let (file, name) = (text.rsplit_once(':').filter(|(file, name)| !file.is_empty() && !name.is_empty()))
        .ok_or_else(|| last.error(format!("`{text}` is not of the form `FILE:ENTRY`")))?;
    let files = before.iter().map(|file| file.text("a file")).chain([Ok(file)]);
    let texts = files.map(|file| Ok(WgslText::File(folder.join(file?)))).collect::<Result<_>>()?;
    let mut source = WgslSource { texts, generated: String::new() };
    for entry in owner.table("defines")?.entries {
        let constant: Constant = names.constant(&entry.value, &format!("the constant `{}`", entry.key))?;
        source.define(&entry.key, constant, entry.value.span)?;
    }
    Ok((source, name))
}
