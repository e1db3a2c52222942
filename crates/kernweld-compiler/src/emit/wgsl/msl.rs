//! The Metal Shading Language that wgpu makes of our WGSL.

use naga::back::msl;
use naga::valid::{ValidationFlags, Validator};

use crate::diagnostic::{Diagnostic, Result, Span};

pub fn to_msl(wgsl: &str) -> Result<String> {
    let failed = |error: String| {
        Diagnostic::bug(Span::NONE, format!("naga cannot translate a generated kernel to MSL: {error}"))
    };
    let module = naga::front::wgsl::parse_str(wgsl).map_err(|error| failed(error.emit_to_string(wgsl)))?;
    let mut validator = Validator::new(ValidationFlags::all(), msl::supported_capabilities());
    let info = validator.validate(&module).map_err(|error| failed(error.emit_to_string(wgsl)))?;

    let slots = module.global_variables.iter().filter_map(|(_, variable)| {
        let (binding, mutable) = (variable.binding?, variable.space.access().contains(naga::StorageAccess::STORE));
        Some((
            binding,
            msl::BindTarget { buffer: u8::try_from(binding.binding).ok(), mutable, ..msl::BindTarget::default() },
        ))
    });
    // wgpu keeps the last of Metal's 31 slots for the buffers' sizes.
    let resources = msl::EntryPointResources {
        resources: slots.collect(),
        sizes_buffer: Some(30),
        ..msl::EntryPointResources::default()
    };
    let options = msl::Options {
        lang_version: (3, 1),
        per_entry_point_map: [("main".to_owned(), resources)].into(),
        zero_initialize_workgroup_memory: false,
        ..msl::Options::default()
    };
    let (text, translation) = msl::write_string(&module, &info, &options, &msl::PipelineOptions::default())
        .map_err(|error| failed(error.to_string()))?;
    translation
        .entry_point_names
        .into_iter()
        .try_for_each(|name| name.map(drop).map_err(|error| failed(error.to_string())))?;
    Ok(text)
}
