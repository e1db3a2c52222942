//! Prints kernweld's public API, from the JSON that rustdoc wrote to a folder. `.ci/api` runs it.

use std::collections::HashSet;
use std::error::Error;
use std::path::{Path, PathBuf};

use public_api::PublicItem;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The types that `kernweld` exports from the compiler, by their public and their defining modules. rustdoc lists their
/// members only there.
const EXPORTED: [(&str, &str, &str); 5] = [
    ("Element", "graph", "graph::number"),
    ("Number", "graph", "graph::number"),
    ("Role", "graph", "graph"),
    ("TextureFormat", "graph", "graph::texture"),
    ("Limits", "target", "target"),
];

/// Traits that kernweld makes no promise about.
const INCIDENTAL: [&str; 4] = ["Freeze for", "Unpin for", "UnwindSafe for", "StructuralPartialEq for"];

/// The crates whose types may appear, other than `wgpu` in its own module.
const ALLOWED: [&str; 5] = ["kernweld", "bytemuck", "half", "serde_core", "Self"];

fn main() -> Result<()> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("give the folder of rustdoc's JSON")?);
    let exported = items(&folder.join("kernweld_compiler.json"))?.into_iter().filter(|item| is_of_exported_type(item));
    let mut listing: Vec<_> = items(&folder.join("kernweld.json"))?.into_iter().chain(exported).collect();
    listing.iter().try_for_each(|item| refuse_leak(item))?;
    // The prelude comes first, and repeats the members of all that it names.
    let mut seen = HashSet::new();
    listing.reverse();
    listing.retain(|item| !is_inside_prelude_item(item) && !is_bare_impl(item) && seen.insert(item.clone()));
    listing.iter().rev().for_each(|item| println!("{}", item.replace("kernweld::", "").replace("(_)", "")));
    Ok(())
}

fn refuse_leak(item: &str) -> Result<()> {
    let is_allowed = |name: &&str| ALLOWED.contains(name) || name.starts_with("wgpu") && item.contains("interop::wgpu");
    let mut crates = pieces(item).filter_map(|path| Some(path.split_once("::")?.0)).filter(|name| !name.is_empty());
    crates.find(|name| !is_allowed(name)).map_or(Ok(()), |name| Err(format!("`{name}` leaks into: {item}").into()))
}

fn is_bare_impl(item: &str) -> bool {
    item.starts_with("impl ") && !item.contains(" for ")
}

fn is_inside_prelude_item(item: &str) -> bool {
    pieces(item).filter_map(|path| path.strip_prefix("kernweld::prelude::")).any(|rest| rest.contains("::"))
}

/// An implementation of a trait is one line, without its methods.
fn items(json: &Path) -> Result<Vec<String>> {
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build()?;
    let implements = |item: &&PublicItem| item.to_string().starts_with("impl") && item.to_string().contains(" for ");
    let implementations: HashSet<_> = api.items().filter(implements).map(PublicItem::id).collect();
    let is_implied = |item: &PublicItem| item.parent_id().is_some_and(|parent| implementations.contains(&parent));
    let texts =
        api.items().filter(|item| !is_implied(item)).map(|item| pieces(&item.to_string()).map(shorten).collect());
    Ok(texts.filter(|text: &String| !INCIDENTAL.iter().any(|name| text.contains(name))).collect())
}

/// Each path, and each character between paths.
fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let is_in_path = |byte: &u8| byte.is_ascii_alphanumeric() || b"_:".contains(byte) || !byte.is_ascii();
    text.as_bytes().chunk_by(move |a, b| is_in_path(a) && is_in_path(b)).filter_map(|piece| str::from_utf8(piece).ok())
}

/// As users name it. The standard library's inner modules change between toolchains.
fn shorten(path: &str) -> String {
    if ["core::", "alloc::", "std::"].iter().any(|prefix| path.starts_with(prefix)) {
        return path.rsplit("::").next().unwrap_or(path).to_owned();
    }
    let renamed = EXPORTED.iter().find_map(|(name, public, defining)| {
        let rest = [public, defining]
            .iter()
            .find_map(|module| path.strip_prefix(&format!("kernweld_compiler::{module}::{name}")))?;
        (rest.is_empty() || rest.starts_with("::")).then(|| format!("kernweld::{name}{rest}"))
    });
    renamed.unwrap_or_else(|| path.to_owned())
}

fn is_of_exported_type(item: &str) -> bool {
    let subject = item.split_once(" for ").map_or(item, |(_, subject)| subject);
    pieces(subject).find(|piece| piece.contains("::")).is_some_and(|path| path.starts_with("kernweld::"))
}
