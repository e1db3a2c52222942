//! Files and names as other tools and people make them.

use std::io::Cursor;

use image::{GrayImage, ImageFormat, Luma, Rgb, RgbImage};

use crate::data_files::state;
use crate::{Folder, SCALE};

fn npy(version: u8, header: &[u8], data: &[u8]) -> Vec<u8> {
    let length = (header.len() as u32).to_le_bytes();
    [b"\x93NUMPY", &[version, 0][..], &length[..if version == 1 { 2 } else { 4 }], header, data].concat()
}

#[test]
fn each_version_of_npy_has_its_encoding() {
    let folder = state("s.wgsl:Item", r#"["w"]"#);
    folder.write("s.wgsl", "struct Item { größe2L: f32 }");
    let header = |name: &[u8], shape: &[u8]| {
        [b"{'descr': [(", name, b", '|u1')], 'fortran_order': False, 'shape': ", shape, b", }\n"].concat()
    };
    let (latin_1, utf_8) = (&b"'gr\xF6\xDFe2L'"[..], "'größe2L'".as_bytes());
    for (version, name, shape) in [(1, latin_1, "(2L,)"), (2, latin_1, "(2,)"), (3, utf_8, "(2,)")] {
        folder.write("in.NPY", npy(version, &header(name, shape.as_bytes()), &[3, 4]));
        folder.succeeds("run g.toml --in a=in.NPY --out a=out.npy");
        assert!(folder.read("out.npy").ends_with([3.0, 4.0].map(f32::to_le_bytes).as_flattened()), "{version}");
    }
    folder.write("in.npy", npy(1, &header(b"('Title', 'name')", b"(2,)"), &[3, 4]));
    folder.refuses("run g.toml --in a=in.npy", "its fields have titles");
}

#[test]
fn an_archive_is_called_one() {
    let folder = state("f32", "[1]");
    for name in ["a.npz", "a.npy"] {
        folder.write(name, b"PK\x03\x04");
        folder.refuses(&format!("run g.toml --in a={name}"), "`numpy.savez`");
    }
}

#[test]
fn text_in_another_encoding_is_refused() {
    let folder = Folder::with_graph(SCALE);
    folder.write("k.wgsl", b"// caf\xE9");
    folder.refuses("explain g.toml", "`k.wgsl`: it is not UTF-8");
    folder.write("g.toml", b"\xFF\xFE#\0");
    folder.refuses("explain g.toml", "`g.toml`: it is not UTF-8");
}

#[test]
fn a_truncated_image_is_refused() {
    let folder = state("f32", r#"["h", "w"]"#);
    let image = GrayImage::from_fn(64, 64, |x, y| Luma([(x * y * 37) as u8]));
    for format in [ImageFormat::Jpeg, ImageFormat::Png, ImageFormat::Bmp] {
        let mut file = Cursor::new(Vec::new());
        image.write_to(&mut file, format).unwrap();
        let mut bytes = file.into_inner();
        if format == ImageFormat::Jpeg {
            // A segment that ends as a thumbnail does.
            bytes.splice(2..2, *b"\xFF\xFE\x00\x04\xFF\xD9");
        }
        folder.write("in.jpg", [&bytes[..], b"a trailer"].concat());
        folder.succeeds("run g.toml --in a=in.jpg");
        folder.write("in.jpg", &bytes[..bytes.len() * 3 / 4]);
        folder.refuses("run g.toml --in a=in.jpg", "it is truncated");
    }
}

#[test]
fn gray_is_the_same_when_it_is_saved_as_color() {
    let folder = state("f32", r#"["h", "w"]"#);
    let load = |image: RgbImage| {
        image.save(folder.0.path().join("in.png")).unwrap();
        folder.succeeds("run g.toml --in a=in.png --out a=out.npy");
        folder.array::<f32>("out.npy")
    };
    let levels = load(RgbImage::from_fn(256, 1, |x, _| Rgb([x as u8; 3])));
    GrayImage::from_fn(256, 1, |x, _| Luma([x as u8])).save(folder.0.path().join("gray.png")).unwrap();
    folder.succeeds("run g.toml --in a=gray.png --out a=gray.npy");
    assert_eq!(levels, folder.array::<f32>("gray.npy"));
    assert_eq!(load(RgbImage::from_raw(2, 1, vec![255, 0, 0, 0, 0, 255]).unwrap()), [0.2126, 0.0722]);
}

#[test]
fn pgm_and_ppm_files_are_what_they_say() {
    for (shape, name, magic) in [("[1, 1]", "a.pgm", b"P5"), ("[1, 1, 3]", "a.ppm", b"P6")] {
        let folder = state("u8", shape);
        folder.succeeds(&format!("run g.toml --out a={name}"));
        assert!(folder.read(name).starts_with(magic), "{name}");
    }
    state("u8", "[1, 1, 4]").refuses("run g.toml --out a=a.ppm", "Rgba8");
}

// Other systems have no such names.
#[cfg(target_os = "linux")]
#[test]
fn a_path_need_not_be_utf_8() {
    use std::os::unix::ffi::OsStrExt;
    let (folder, name) = (state("u8", "[1]"), std::ffi::OsStr::from_bytes);
    folder.write_npy("in.npy", "|u1", "'shape': (1,)", &[7]);
    std::fs::write(folder.0.path().join(name(b"caf\xE9 0.npy")), folder.read("in.npy")).unwrap();
    let options = [&b"--in"[..], b"a=caf\xE9 {run}.npy", b"--out", b"a=\xE9={run:02}.npy"].map(name);
    assert!(folder.command("run g.toml").args(options).output().unwrap().status.success());
    assert_eq!(std::fs::read(folder.0.path().join(name(b"\xE9=00.npy"))).unwrap().last(), Some(&7));
}

#[test]
fn no_name_commands_the_terminal() {
    let name = r#"name = "a\u001b[2J\r\u009b""#;
    let folder = Folder::with_graph(&format!("{name}\n{}", SCALE.replace("{ kernel", &format!("{{ {name}, kernel"))));
    let shown = |status, command: &str| {
        let (stdout, stderr) = folder.exits(status, &format!("{command} g.toml --random 1"));
        let all = format!("{stdout}{stderr}");
        assert!(!all.contains(|c: char| c.is_control() && c != '\n'), "{command}: {all:?}");
        all
    };
    for command in ["run", "explain", "check"] {
        assert!(shown(0, command).contains(r"a\u001b[2J\u000d\u009b"), "{command}");
    }
    let json: serde_json::Value = serde_json::from_str(&shown(0, "explain --json")).unwrap();
    assert_eq!(json["optimization"]["graph_name"], "a\u{1b}[2J\r\u{9b}");
    let prints = "enable wgpu_debug_printf; @compute @workgroup_size(1) fn scale() { debugPrintf(\"\u{1b}[2J\"); }";
    folder.write("k.wgsl", prints);
    assert!(shown(0, "run").contains("[2J\n"));
    folder.write("k.wgsl", "\u{1b}[2J");
    assert!(shown(2, "run").contains(r"\u001b[2J"));
}
