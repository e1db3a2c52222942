//! `.npy` files and images.

use image::{ImageBuffer, Luma, RgbaImage};

use crate::{Folder, SCALE};

/// A graph with nothing but the state `a`.
pub fn state(element: &str, shape: &str) -> Folder {
    Folder::with_graph(&format!(
        "sizes = {{ h = 1, w = 1, c = 1 }}\nbuffers.a = {{ type = \"{element}\", shape = {shape}, role = \"state\" }}"
    ))
}

const THROUGH: &str = "run g.toml --in a=in.npy --out a=out.npy";

#[test]
fn every_real_dtype_converts() {
    let folder = state("f32", r#"["w"]"#);
    for (dtype, data, expected) in [
        ("|b1", &[1][..], 1.0),
        ("|i1", &[0xFE], -2.0),
        (">u2", &[1, 2], 258.0),
        ("<f2", &[0, 0xC1], -2.5),
        (">f4", &1.5_f32.to_be_bytes(), 1.5),
        ("<f8", &0.1_f64.to_le_bytes(), 0.1),
        (">i8", &(-1_i64 << 40).to_be_bytes(), -1_099_511_627_776.0),
    ] {
        folder.write_npy("in.npy", dtype, "'shape': (1,)", data);
        folder.succeeds(THROUGH);
        assert_eq!(folder.array::<f32>("out.npy"), [expected], "{dtype}");
    }
}

#[test]
fn fortran_order_becomes_row_major() {
    let folder = state("i32", r#"["h", "w", "c"]"#);
    folder.write_npy(
        "in.npy",
        "|u1",
        "'shape': (2, 3, 2), 'fortran_order': True",
        &[0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11],
    );
    folder.succeeds(THROUGH);
    assert_eq!(folder.array::<i32>("out.npy"), Vec::from_iter(0..12));
    assert_eq!(npyz::NpyFile::new(&folder.read("out.npy")[..]).unwrap().shape(), [2, 3, 2]);
}

#[test]
fn a_conversion_keeps_every_integer() {
    for (element, dtype, data, message) in [
        ("f32", "<u4", &16_777_217_u32.to_le_bytes()[..], "it holds 16777217"),
        ("f64", "<u8", &u64::MAX.to_le_bytes(), "it holds 18446744073709551615"),
        ("u32", "<i4", &(-1_i32).to_le_bytes(), "it holds -1"),
        ("i32", "<f4", &0.5_f32.to_le_bytes(), "it holds 0.5"),
        ("i32", "<f4", &f32::NAN.to_le_bytes(), "it holds NaN"),
        ("f32", "<c8", &[0; 8], "not a real number"),
    ] {
        let folder = state(element, "[1]");
        folder.write_npy("in.npy", dtype, "'shape': (1,)", data);
        folder.refuses(THROUGH, message);
    }
}

#[test]
fn a_header_is_not_trusted() {
    let folder = state("u8", r#"["w", 2]"#);
    for (shape, message) in [
        ("(4,)", "has shape [4], but the buffer `a` is 2-dimensional"),
        ("(1, 4)", "has shape [1, 4], but the buffer `a` has shape [1, 2]"),
        ("(3, 2)", "truncated"),
        ("(9223372036854775808, 2)", "truncated"),
        ("(-1, 2)", "not a valid .npy file"),
        (&format!("{}2{}", "[".repeat(60), "]".repeat(60)), "not a valid .npy file"),
    ] {
        folder.write_npy("in.npy", "|u1", &format!("'shape': {shape}"), &[0; 4]);
        folder.refuses(THROUGH, message);
    }
    folder.write("in.npy", "");
    folder.refuses(THROUGH, "not a valid .npy file");
}

#[test]
fn a_header_that_is_too_long_is_not_written() {
    state("u8", &format!("{:?}", [1; 30_000])).refuses("run g.toml --out a=out.npy", "a header of over 10000 bytes");
}

#[test]
fn shapes_set_sizes_and_may_not_clash() {
    let folder = Folder::with_graph(SCALE);
    folder.write_npy("in.npy", "|u1", "'shape': (2,)", &[3, 4]);
    folder.succeeds("run g.toml --in src=in.npy --set n=2 --out dst=out.npy");
    assert_eq!(folder.array::<f32>("out.npy"), [6.0, 8.0]);
    folder.refuses("run g.toml --in src=in.npy --set n=5", "`n` is set to 5, but is 2 by the shape of `in.npy`");
    folder.write_npy("in.npy", "<f4", "'shape': (0,)", &[]);
    folder.succeeds("run g.toml --in src=in.npy --out dst=out.npy");
    assert!(folder.array::<f32>("out.npy").is_empty());
}

#[test]
fn images_take_the_channels_of_their_buffer() {
    let load = |shape: &str, name: &str| {
        let folder = state("f32", shape);
        let path = |name: &str| folder.0.path().join(name);
        RgbaImage::from_raw(1, 1, vec![255, 0, 51, 102]).unwrap().save(path("color.PNG")).unwrap();
        ImageBuffer::<Luma<u16>, _>::from_raw(2, 1, vec![13107, 65535]).unwrap().save(path("deep.png")).unwrap();
        folder.succeeds(&format!("run g.toml --in a={name} --out a=out.npy"));
        folder.array::<f32>("out.npy").into_iter().map(|sample| (sample * 1e4).round() / 1e4).collect::<Vec<_>>()
    };
    assert_eq!(load(r#"["h", "w", 3]"#, "color.PNG"), [1.0, 0.0, 0.2]);
    assert_eq!(load(r#"["h", "w", "c"]"#, "color.PNG"), [1.0, 0.0, 0.2, 0.4]);
    assert_eq!(load(r#"["h", "w"]"#, "deep.png"), [0.2, 1.0]);
    assert_eq!(load(r#"[1, 2, 4]"#, "deep.png"), [0.2, 0.2, 0.2, 1.0, 1.0, 1.0, 1.0, 1.0]);
}

#[test]
fn a_type_may_be_spelled_as_numpy_allows() {
    let folder = state("f32", "[1]");
    for dtype in ["=f4", "f4", "|f4", "f", "float32"] {
        folder.write_npy("in.npy", dtype, "'shape': (1,)", &1.5_f32.to_le_bytes());
        folder.succeeds(THROUGH);
        assert_eq!(folder.array::<f32>("out.npy"), [1.5], "{dtype}");
    }
    let folder = state("s.wgsl:Item", "[1]");
    folder.write("s.wgsl", "struct Item { f4: f32, d: u32 }");
    let header = "{'descr': [('f4', 'u1'), ('d', '=i2')], 'fortran_order': False, 'shape': ()}\n";
    folder
        .write("in.npy", [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), &[2, 3, 0]].concat());
    folder.succeeds(THROUGH);
    assert!(folder.read("out.npy").ends_with(&[0, 0, 0, 0x40, 3, 0, 0, 0]));
}

#[test]
fn a_lone_number_fits_a_buffer_of_one() {
    for (shape, given) in [("[1]", "()"), (r#"["h", 1]"#, "()"), ("[]", "()"), ("[]", "(1,)")] {
        let folder = state("u32", shape);
        folder.write_npy("in.npy", "|u1", &format!("'shape': {given}"), &[7]);
        folder.succeeds(THROUGH);
        assert_eq!(folder.array::<u32>("out.npy"), [7], "{shape}");
    }
}

#[test]
fn a_file_of_many_pieces_arrives_whole() {
    let (folder, [height, width]) = (state("u64", r#"["h", "w"]"#), [500, 1111]);
    for order in ["False", "True"] {
        let position = |n: u32| if order == "True" { n % height * width + n / height } else { n };
        let data: Vec<u8> = (0..height * width).flat_map(|n| position(n).to_be_bytes()).collect();
        folder.write_npy("in.npy", ">u4", &format!("'shape': ({height}, {width}), 'fortran_order': {order}"), &data);
        folder.succeeds("run g.toml --in a=in.npy --checkpoint ck");
        folder.succeeds("run g.toml --resume ck --out a=out.npy");
        assert!(folder.array::<u64>("out.npy").into_iter().eq(0..u64::from(height * width)), "{order}");
    }
}

#[test]
fn narrow_integers_keep_their_types_in_files_and_checkpoints() {
    for (element, dtype, [least, greatest]) in
        [("i8", "|i1", [-128_i32, 127]), ("i16", "<i2", [-32768, 32767]), ("u16", "<u2", [0, 65535])]
    {
        let folder = state(element, "[2]");
        folder.write_npy("in.npy", "<i4", "'shape': (2,)", [least, greatest].map(i32::to_le_bytes).as_flattened());
        folder.succeeds("run g.toml --in a=in.npy --checkpoint ck");
        folder.succeeds("run g.toml --resume ck --out a=out.npy");
        let size = if element == "i8" { 1 } else { 2 };
        let bytes = [&least.to_le_bytes()[..size], &greatest.to_le_bytes()[..size]].concat();
        for file in [folder.read("out.npy"), folder.read("ck/kernweld-states-1/a.npy")] {
            assert!(String::from_utf8_lossy(&file).contains(dtype) && file.ends_with(&bytes), "{element}");
        }
        folder.write_npy("in.npy", "<i4", "'shape': (2,)", [0, greatest + 1].map(i32::to_le_bytes).as_flattened());
        folder.refuses("run g.toml --in a=in.npy", &format!("which the {element} buffer `a` cannot hold"));
    }
}

#[test]
fn bfloats_are_written_as_floats_and_saved_as_bits() {
    let (folder, rounded) = (state("bf16", "[3]"), [0.100_097_656, -256.0, 2_f32.powi(100)]);
    let floats = [0.1, -257.0, 2_f32.powi(100)];
    folder.write_npy("in.npy", "<f4", "'shape': (3,)", floats.map(f32::to_le_bytes).as_flattened());
    folder.succeeds("run g.toml --in a=in.npy --checkpoint ck");
    for source in ["--resume ck", "--in a=ck/kernweld-states-1/a.npy"] {
        folder.succeeds(&format!("run g.toml {source} --out a=out.npy"));
        assert_eq!(folder.array::<f32>("out.npy"), rounded);
    }
    folder.succeeds("run g.toml --random 1 --out a=out.npy");
    assert!(folder.array::<f32>("out.npy").iter().all(|value| *value > 0.0 && *value <= 1.0));

    let other = state("f16", "[3]");
    other.write("in.npy", folder.read("ck/kernweld-states-1/a.npy"));
    other.refuses("run g.toml --in a=in.npy", "not a real number");
}

#[test]
fn nans_are_counted() {
    for (element, shape) in [("f16", "[3]"), ("bf16", "[3]"), ("f32", "[3]"), ("f64", "[3]"), ("s.wgsl:Item", "[1]")] {
        let data = if shape == "[1]" { "nan, 7, nan" } else { "nan, inf, -nan" };
        let folder = state(element, &format!("{shape}, data = [{data}]"));
        folder.write("s.wgsl", "struct Item { x: f32, id: u32, y: f32 }");
        let (_, note) = folder.exits(0, "run g.toml --out a=out.npy");
        assert!(note.contains("`a` has 2 NaNs") && note.contains("kernweld check"), "{element}: {note}");
    }
}
