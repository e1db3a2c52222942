//! Where the modules that a WESL file imports are.

use std::path::{Path, PathBuf};

use super::{WgslSource, WgslText};

impl WgslText {
    fn path(&self) -> &Path {
        match self {
            WgslText::File(path) => path,
            WgslText::Given { name, .. } => Path::new(name),
            WgslText::Defines(_) => Path::new("defines"),
        }
    }

    pub(super) fn is_wesl(&self) -> bool {
        self.path().extension().is_some_and(|extension| extension.eq_ignore_ascii_case("wesl"))
    }
}

pub(super) struct Imports<'a> {
    source: &'a WgslSource,
    /// The module that has the entry points.
    pub root: &'a WgslText,
    folder: &'a Path,
}

impl<'a> Imports<'a> {
    /// `None` unless its last text is WESL.
    pub fn of(source: &'a WgslSource) -> Option<Imports<'a>> {
        let root = source.texts.last().filter(|text| text.is_wesl())?;
        let own = if let WgslText::File(path) = root { path.parent() } else { None };
        Some(Imports { source, root, folder: source.package.as_deref().or(own).unwrap_or(Path::new("")) })
    }

    pub fn root_path(&self) -> Vec<String> {
        let path = self.root.path().strip_prefix(self.folder).unwrap_or(self.root.path()).with_extension("");
        path.iter().filter(|word| *word != ".").map(|word| word.to_string_lossy().into_owned()).collect()
    }

    /// A text that was given with the root comes before any file. The `defines` are the module `constants`.
    pub fn find(&self, module: &[String]) -> WgslText {
        let relative = if module.is_empty() { PathBuf::from("package") } else { module.iter().collect() };
        let [wesl, wgsl] = ["wesl", "wgsl"].map(|extension| relative.with_added_extension(extension));
        let given = self.source.texts.iter().find(|text| matches!(text, WgslText::Given { .. }) && text.path() == wesl);
        let files = [&wesl, &wgsl].map(|name| self.folder.join(name));
        match (given, files.iter().find(|file| file.exists())) {
            (Some(given), _) => given.clone(),
            (None, Some(file)) => WgslText::File(file.clone()),
            _ if module == ["constants"] => WgslText::Defines(self.source.generated.as_str().into()),
            _ => WgslText::File(files[0].clone()),
        }
    }
}
