//! Finds a model's files, in a folder or on the Hugging Face hub.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

pub fn find(model: &str, file: &str) -> Result<PathBuf> {
    if Path::new(model).is_dir() {
        return Ok(Path::new(model).join(file));
    }
    // A mistyped path is not worth a request to the hub.
    let is_name = model.split('/').count() <= 2 && model.split('/').all(|part| part.starts_with(char::is_alphanumeric));
    ensure!(is_name && !Path::new(model).exists(), "`{model}` is not a folder");
    download(model, file)
}

#[cfg(feature = "hub")]
fn download(model: &str, file: &str) -> Result<PathBuf> {
    use anyhow::Context;

    let (owner, name) = hf_hub::split_id(model);
    let path = hf_hub::HFClientSync::new()?.model(owner, name).download_file().filename(file).send();
    path.with_context(|| format!("`{model}` is not a folder, and the hub gives no {file} for it"))
}

#[cfg(not(feature = "hub"))]
fn download(model: &str, _: &str) -> Result<PathBuf> {
    anyhow::bail!("`{model}` is not a folder; to download a model of that name, build with `--features hub`")
}
