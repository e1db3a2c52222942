//! The compile cache. A device that is opened anew stands for another process.

use std::path::{Path, PathBuf};

use kernweld::{Device, DeviceOptions, Graph};

use crate::{Outcome, cases, graphs};

const COMPILED: &[&str] = &["cpu", "cuda", "vulkan", "metal", "dx12"];
const NATIVE: &[&str] = &["cpu", "cuda"];

cases![
    memory_is_bounded on COMPILED,
    disk_is_keyed_by_the_code on NATIVE,
    damage_is_a_miss on NATIVE,
    disk_is_bounded on NATIVE,
    a_useless_folder_is_no_error on NATIVE,
    files_that_others_could_write_are_ignored on NATIVE,
    many_fill_it_at_once on NATIVE,
];

fn reopen(device: &Device, folder: &Path, change: impl Fn(&mut DeviceOptions)) -> Device {
    let mut options = DeviceOptions::default();
    options.cache_directory = Some(folder.to_owned());
    change(&mut options);
    Device::open_with(&device.info().backend.to_string(), &options).unwrap()
}

/// Only a helper function differs.
fn with_offset(offset: u32) -> Graph {
    graphs::load_with("affine", &graphs::affine_toml(8), |wgsl| wgsl.replace("return 1u", &format!("return {offset}u")))
}

/// Checks the result, and gives the device's calls of a compiler so far.
fn calls_after(device: &Device, offset: u32) -> u64 {
    let mut program = device.compile(&with_offset(offset)).unwrap();
    program.write("x", &[3_u32; 8]).unwrap();
    program.run().unwrap();
    assert_eq!(program.read::<u32>("y").unwrap(), [6 + offset; 8]);
    device.cache_statistics().compiler_calls
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

fn memory_is_bounded(device: &Device) -> Outcome {
    let device =
        reopen(device, Path::new(""), |options| (options.cache_directory, options.max_cached_kernels) = (None, 2));
    let before = device.cache_statistics().compiler_calls;
    assert_eq!([1, 2, 1, 3, 1, 2].map(|offset| calls_after(&device, offset) - before), [1, 2, 2, 3, 3, 4]);
    assert_eq!((device.cache_statistics().cached_kernels, device.cache_statistics().memory_hits), (2, 2));
    device.trim();
    assert_eq!(device.cache_statistics().cached_kernels, 0);
    Ok(())
}

fn disk_is_keyed_by_the_code(device: &Device) -> Outcome {
    let folder = tempfile::tempdir()?;
    let calls = |offset| calls_after(&reopen(device, folder.path(), |_| ()), offset);
    assert!(calls(1) > 0);
    assert_eq!([1, 2, 2, 1].map(calls), [0, 1, 0, 0]);
    Ok(())
}

fn damage_is_a_miss(device: &Device) -> Outcome {
    let folder = tempfile::tempdir()?;
    let calls = |offset| calls_after(&reopen(device, folder.path(), |_| ()), offset);
    let (cold, _) = (calls(1), calls(2));
    let other = std::fs::read(
        files(folder.path()).iter().max_by_key(|path| path.metadata().unwrap().modified().unwrap()).unwrap(),
    )?;
    type Damage<'a> = &'a dyn Fn(&mut Vec<u8>);
    let damages: [Damage<'_>; 4] =
        [&|bytes| bytes.clear(), &|bytes| bytes.truncate(900), &|bytes| bytes[700] ^= 1, &|bytes| {
            bytes.clone_from(&other)
        }];
    for damage in damages {
        for path in files(folder.path()) {
            let mut bytes = std::fs::read(&path)?;
            bytes.resize(bytes.len().max(1000), 0);
            damage(&mut bytes);
            std::fs::write(path, bytes)?;
        }
        assert_eq!([1, 1].map(calls), [cold, 0]);
    }
    Ok(())
}

fn disk_is_bounded(device: &Device) -> Outcome {
    let folder = tempfile::tempdir()?;
    for number in 0..16 {
        let subfolder = folder.path().join(format!("kernels/{number:x}"));
        std::fs::create_dir_all(&subfolder)?;
        #[cfg(unix)]
        std::fs::set_permissions(&subfolder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        std::fs::write(subfolder.join("old"), vec![0; 100_000])?;
    }
    let open = || reopen(device, folder.path(), |options| options.max_cache_bytes = 1_600_000);
    assert_eq!([calls_after(&open(), 1).min(1), calls_after(&open(), 1)], [1, 0]);
    assert!(files(folder.path()).iter().map(|path| path.metadata().unwrap().len()).sum::<u64>() <= 1_600_000);
    Ok(())
}

fn a_useless_folder_is_no_error(device: &Device) -> Outcome {
    let file = tempfile::NamedTempFile::new()?;
    assert!(calls_after(&reopen(device, &file.path().join("below a file"), |_| ()), 1) > 0);
    Ok(())
}

fn files_that_others_could_write_are_ignored(device: &Device) -> Outcome {
    let folder = tempfile::tempdir()?;
    let calls = || calls_after(&reopen(device, folder.path(), |_| ()), 1);
    let cold = calls();
    #[cfg(unix)]
    for opens_folder in [false, true] {
        use std::os::unix::fs::PermissionsExt;
        for file in files(folder.path()) {
            assert_eq!(file.metadata()?.permissions().mode() & 0o077, 0);
            let path = if opens_folder { file.parent().unwrap() } else { &file };
            std::fs::set_permissions(path, PermissionsExt::from_mode(0o777))?;
        }
        assert_eq!(calls(), cold);
    }
    assert!(cold > 0);
    Ok(())
}

fn many_fill_it_at_once(device: &Device) -> Outcome {
    let folder = tempfile::tempdir()?;
    let calls = || calls_after(&reopen(device, folder.path(), |_| ()), 1);
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(calls)));
    assert_eq!(calls(), 0);
    Ok(())
}
