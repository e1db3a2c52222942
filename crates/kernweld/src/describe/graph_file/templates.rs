//! Names in WGSL: `FILE:NAME`, after any files that are joined before it, and with the constants of `defines`.

use std::path::Path;

use kernweld_compiler::diagnostic::{Result, Span};

use crate::Graph;
use crate::describe::resolve::document::{Kind, Table, Value};
use crate::describe::resolve::{Constant, Names, WgslSource, WgslText};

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
    let mut source = WgslSource::new(texts, Some(folder.into()));
    for entry in owner.table("defines")?.entries {
        let constant: Constant = names.constant(&entry.value, &format!("the constant `{}`", entry.key))?;
        source.define(&entry.key, constant, entry.value.span)?;
    }
    Ok((source, name))
}

/// Reports each of `defines` that drops a fraction which the kernel would have used.
///
/// A define has no type of its own. So the kernel is read again with the fraction: where that is valid and gives other
/// code than the whole number does, the kernel takes the define for a float.
pub(super) fn check_fractions(
    graph: &mut Graph,
    source: &WgslSource,
    entry: &str,
    node: Table<'_>,
    span: Span,
) -> Result<()> {
    let defines = node.table("defines")?.entries;
    for suspect in defines {
        let Some(trace) = graph.dropped_fraction(&suspect.value) else { continue };
        let whole = graph.scope_mut().names.number(&suspect.value, "a define")?.to_f64();
        let mut kernel_with = |float: f64| {
            let mut trial = WgslSource::new(source.texts.clone(), source.package.clone());
            for define in defines {
                let written = graph.scope_mut().names.constant(&define.value, "a define").ok()?;
                let constant = if define.key == suspect.key { Constant::Number(float.into()) } else { written };
                trial.define(&define.key, constant, define.value.span).ok()?;
            }
            graph.entry_point(trial, entry, span).ok()?.code()
        };
        let codes =
            kernel_with(trace.fraction().unwrap_or(whole + 0.5)).and_then(|code| Some([code, kernel_with(whole)?]));
        if codes.is_some_and(|[fractional, whole]| fractional != whole) {
            graph.report_fraction(trace, &format!("the constant `{}`", suspect.key), suspect.value.span)?;
        }
    }
    Ok(())
}
