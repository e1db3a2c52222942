//! Takes a folder, and files from `explain --emit wgsl`. Writes each distinct kernel's HLSL to the folder.

use std::collections::HashSet;
use std::error::Error;
use std::path::{Path, PathBuf};

use naga::back::hlsl;
use naga::valid::{Capabilities, ValidationFlags, Validator};

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args_os().skip(1).map(PathBuf::from);
    let (folder, mut seen) = (arguments.next().ok_or("no folder is given")?, HashSet::new());
    for path in arguments {
        let text = std::fs::read_to_string(&path)?;
        for (number, rest) in text.split(", a module of its own\n").skip(1).enumerate() {
            let wgsl = rest.rsplit_once('}').map_or(rest, |(module, _)| &rest[..=module.len()]);
            // With FXC, wgpu offers neither subgroups nor `f16`.
            if !wgsl.contains("enable ") && seen.insert(wgsl.to_owned()) {
                // kernweld has naga bound a kernel's loops unless it has proved that they end.
                for is_bounded in [false, true].into_iter().take(1 + usize::from(wgsl.contains("for ("))) {
                    let name = format!("{}-{number}-{is_bounded}.hlsl", path.file_stem().unwrap_or_default().display());
                    translate(wgsl, is_bounded, &folder.join(&name)).map_err(|error| format!("{name}: {error}"))?;
                }
            }
        }
    }
    Ok(())
}

fn translate(wgsl: &str, force_loop_bounding: bool, to: &Path) -> Result<(), Box<dyn Error>> {
    let module = naga::front::wgsl::parse_str(wgsl)?;
    let info = Validator::new(ValidationFlags::all(), Capabilities::empty()).validate(&module)?;
    let options = hlsl::Options {
        shader_model: hlsl::ShaderModel::V5_1,
        special_constants_binding: Some(hlsl::BindTarget { space: 1, ..Default::default() }),
        zero_initialize_workgroup_memory: false,
        restrict_indexing: false,
        force_loop_bounding,
        ..Default::default()
    };
    let mut text = String::new();
    hlsl::Writer::new(&mut text, &options, &Default::default()).write(&module, &info, None)?;
    Ok(std::fs::write(to, text)?)
}
