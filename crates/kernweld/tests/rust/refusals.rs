//! What must not compile, and where rustc says so.
//!
//! A line of `refused/` that ends in `//~ token | text` must draw an error that starts at that token and has that text,
//! and no other line may draw any. rustc is run on the library that this test was built with: `trybuild` would build
//! it and wgpu again.

use std::path::{Path, PathBuf};
use std::process::Command;

use kernweld::Device;

use crate::{Outcome, REFERENCE};

crate::cases! {
    unsupported_syntax on REFERENCE,
    wrong_types on REFERENCE,
    helpers_cross_crates on REFERENCE,
}

fn unsupported_syntax(_: &Device) -> Outcome {
    check("syntax", 2024, tempfile::tempdir()?.path())
}

fn wrong_types(_: &Device) -> Outcome {
    check("types", 2024, tempfile::tempdir()?.path())
}

fn helpers_cross_crates(_: &Device) -> Outcome {
    let folder = tempfile::tempdir()?;
    check("library", 2024, folder.path())?;
    check("user", 2021, folder.path())
}

/// Cargo leaves older builds beside the one in use.
fn library(dependencies: &Path) -> std::io::Result<PathBuf> {
    let is_library = |name: &str| name.starts_with("libkernweld-") && name.ends_with(".rlib");
    let builds = dependencies.read_dir()?.flatten().filter(|file| is_library(&file.file_name().to_string_lossy()));
    let newest = builds.max_by_key(|file| file.metadata().and_then(|metadata| metadata.modified()).ok());
    newest.map(|file| file.path()).ok_or(std::io::ErrorKind::NotFound.into())
}

/// `output` takes the crate, and holds those that it may use.
fn check(name: &str, edition: u32, output: &Path) -> Outcome {
    let (folder, file) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/rust/refused"), format!("{name}.rs"));
    let dependencies = std::env::current_exe()?.with_file_name("");
    let rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()))
        .current_dir(&folder)
        .args([
            &file,
            &format!("--edition={edition}"),
            "--crate-type=lib",
            "--emit=metadata",
            "--error-format=short",
            "-Dwarnings",
        ])
        .args(["--out-dir".as_ref(), output, "-L".as_ref(), output, "-L".as_ref(), &dependencies])
        .arg(format!("--extern=kernweld={}", library(&dependencies)?.display()))
        .output()?;
    let (printed, source) = (String::from_utf8(rustc.stderr)?, std::fs::read_to_string(folder.join(&file))?);

    let mut errors: Vec<&str> = printed.lines().filter(|line| line.starts_with(&file)).collect();
    let mut missing = Vec::new();
    for (line, number) in source.lines().zip(1..) {
        let Some((code, (token, text))) =
            line.split_once("//~ ").and_then(|(code, note)| Some((code, note.split_once(" | ")?)))
        else {
            continue;
        };
        let place = format!("{file}:{number}:{}: error", code.find(token).ok_or(line)? + 1);
        if errors.extract_if(.., |error| error.starts_with(&place) && error.contains(text)).count() == 0 {
            missing.push(format!("{place}: {text}"));
        }
    }
    assert!(missing.is_empty() && errors.is_empty(), "missing: {missing:#?}\nunexpected: {errors:#?}");
    assert_eq!(rustc.status.success(), !source.contains("//~"), "{printed}");
    Ok(())
}
