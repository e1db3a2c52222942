//! The levels and the depth of images.

use image::{DynamicImage, GrayImage, ImageBuffer, Luma, Rgb};
use tiff::decoder::{Decoder, DecodingResult};

use crate::Folder;
use crate::data_files::state;

fn write_floats(folder: &Folder, shape: &str, values: &[f32]) {
    let data: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    folder.write_npy("in.npy", "<f4", &format!("'shape': {shape}"), &data);
}

fn open(folder: &Folder, name: &str) -> DynamicImage {
    image::open(folder.path(name)).unwrap()
}

/// One row of pixels, with these tags besides its size and place. Each tag has `u16`s.
fn tiff(width: u16, tags: &[(u16, &[u16])], data: &[u8]) -> Vec<u8> {
    let own: [(u16, &[u16]); 4] = [(256, &[width]), (257, &[1]), (273, &[8]), (279, &[data.len() as u16])];
    let is_tiled = tags.iter().any(|&(tag, _)| tag == 322);
    let mut tags = [&own[..if is_tiled { 2 } else { 4 }], tags].concat();
    tags.sort();
    let (mut body, mut entries) = (data.to_vec(), Vec::new());
    for (tag, values) in &tags {
        let mut bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        if bytes.len() > 4 {
            let offset = (8 + body.len() as u32).to_le_bytes().to_vec();
            body.extend(std::mem::replace(&mut bytes, offset));
        }
        bytes.resize(4, 0);
        entries.extend([&tag.to_le_bytes()[..], &[3, 0], &(values.len() as u32).to_le_bytes(), &bytes].concat());
    }
    [&b"II*\0"[..], &(8 + body.len() as u32).to_le_bytes(), &body, &[tags.len() as u8, 0], &entries, &[0; 4]].concat()
}

#[test]
fn zero_is_black_and_one_is_white_whatever_else_there_is() {
    let folder = state("f32", r#"[1, "w"]"#);
    let draw = |values: &[f32], options: &str| {
        write_floats(&folder, &format!("(1, {})", values.len()), values);
        let (_, notes) = folder.exits(0, &format!("run g.toml --in a=in.npy --out a=out.png {options}"));
        (open(&folder, "out.png").as_luma8().unwrap().to_vec(), notes)
    };
    assert_eq!(draw(&[1.000_001, 200.0 / 255.0, 128.0 / 255.0, -0.003], ""), (vec![255, 200, 128, 0], String::new()));
    let wild = [-1.0, 0.2, 4.0, f32::NAN, f32::INFINITY];
    let (levels, notes) = draw(&wild, "");
    assert_eq!(levels, [0, 51, 255, 0, 255]);
    for part in ["3 of the 5 values of `a` are outside 0 to 1, and are clipped", "--range a=auto", "1 NaN"] {
        assert!(notes.contains(part), "{notes}");
    }
    assert_eq!(draw(&wild, "--range a=auto").0, [0, 61, 255, 0, 255]);
    assert_eq!(draw(&[-1.0, 0.0, 4.0], "--range a=4..-1"), (vec![255, 204, 0], String::new()));
    assert_eq!(draw(&[7.0, 7.0], "--range a=auto"), (vec![0, 0], String::new()));
    for (range, message) in
        [("a=1..1", "two finite ends"), ("a=0..inf", "two finite ends"), ("a=1", "LO..HI"), ("b=auto", "no buffer `b`")]
    {
        folder.refuses(&format!("run g.toml --range {range}"), message);
    }
}

#[test]
fn a_range_works_in_both_directions() {
    let folder = state("i32", r#"[1, "w"], range = [-10, "1000 / 2"]"#);
    GrayImage::from_raw(3, 1, vec![0, 100, 255]).unwrap().save(folder.path("in.png")).unwrap();
    folder.succeeds("run g.toml --in a=in.png --out a=out.npy --out a=out.png");
    assert_eq!(folder.array::<i32>("out.npy"), [-10, 190, 500]);
    assert_eq!(open(&folder, "out.png").into_bytes(), [0, 100, 255]);
    folder.succeeds("run g.toml --in a=in.png --out a=out.npy --range a=0..255");
    assert_eq!(folder.array::<i32>("out.npy"), [0, 100, 255]);
    folder.refuses("run g.toml --in a=in.png --range a=auto", "`--range a=0..255`");
    state("f32", "[1], range = [0]").refuses("run g.toml", "`range` is `[black, white]`");

    let folder = state("f32", "[1, 1, 4], range = [0, 5]");
    write_floats(&folder, "(1, 1, 4)", &[0.0, 1.0, 5.0, 1.0]);
    folder.succeeds("run g.toml --in a=in.npy --out a=out.png");
    assert_eq!(open(&folder, "out.png").into_bytes(), [0, 51, 255, 255]);
}

#[test]
fn sixteen_bits_stay_where_the_format_has_them() {
    let folder = state("f32", r#"["h", "w", 3]"#);
    let image = ImageBuffer::from_fn(8, 6, |x, y| Rgb([1000 + (8 * y + x) as u16, 0, 65535]));
    image.save(folder.path("in.png")).unwrap();
    folder.succeeds("run g.toml --in a=in.png --out a=o.png --out a=o.tif --out a=o.ppm --out a=o.bmp");
    for name in ["o.png", "o.tif", "o.ppm"] {
        assert_eq!(open(&folder, name).as_rgb16(), Some(&image), "{name}");
    }
    assert_eq!(open(&folder, "o.bmp").into_bytes()[..3], [4, 0, 255]);

    let folder = state("u8", "[1, 1]");
    GrayImage::new(1, 1).save(folder.path("0.png")).unwrap();
    ImageBuffer::<Luma<u16>, _>::new(1, 1).save(folder.path("1.png")).unwrap();
    folder.succeeds("run g.toml --runs 2 --in a={run}.png --out a=out{run}.png");
    assert!(open(&folder, "out0.png").as_luma16().is_some());
    assert!(folder.exits(0, "run g.toml --in a=1.png").1.contains("finer levels than the u8 buffer"));
}

#[test]
fn transparency_that_is_dropped_gets_a_note() {
    for (channels, alpha, is_noted) in [(3, 254, true), (3, 255, false), (4, 0, false)] {
        let folder = state("u8", &format!("[1, 1, {channels}]"));
        image::RgbaImage::from_raw(1, 1, vec![1, 2, 3, alpha]).unwrap().save(folder.path("in.png")).unwrap();
        assert_eq!(folder.exits(0, "run g.toml --in a=in.png").1.contains("transparent pixels"), is_noted);
    }
}

#[test]
fn a_float_tiff_keeps_its_values() {
    let (folder, values) = (state("f32", r#"["h", "w"]"#), [-2.5_f32, 0.1, 1e6]);
    folder.write(
        "in.tif",
        tiff(3, &[(258, &[32]), (262, &[1]), (339, &[3])], values.map(f32::to_le_bytes).as_flattened()),
    );
    let (_, notes) = folder.exits(0, "run g.toml --in a=in.tif --out a=out.npy --out a=out.tif");
    assert_eq!((folder.array::<f32>("out.npy"), notes), (values.to_vec(), String::new()));
    let written = Decoder::new(std::io::Cursor::new(folder.read("out.tif"))).unwrap().read_image().unwrap();
    assert!(matches!(written, DecodingResult::F32(written) if written == values));
}

#[test]
fn other_kinds_of_tiff_load() {
    let folder = state("u8", r#"["h", "w", 4]"#);
    let load = |tags: &[(u16, &[u16])], data: &[u8]| {
        folder.write("in.tif", tiff(2, tags, data));
        folder.succeeds("run g.toml --in a=in.tif --out a=out.npy");
        folder.array::<u8>("out.npy")
    };
    for factor in [1, 256, 257] {
        let palette = [0, 10, 0, 255, 0, 20, 0, 254, 0, 30, 0, 253].map(|level| level * factor);
        assert_eq!(
            load(&[(258, &[2]), (262, &[3]), (320, &palette)], &[0b1101_0000]),
            [255, 254, 253, 255, 10, 20, 30, 255]
        );
    }
    assert_eq!(load(&[(258, &[8, 8]), (262, &[1]), (277, &[2]), (338, &[2])], &[1, 2, 3, 4]), [1, 1, 1, 2, 3, 3, 3, 4]);
    assert_eq!(load(&[(258, &[4]), (262, &[0])], &[0x1F]), [238, 238, 238, 255, 0, 0, 0, 255]);
    assert_eq!(load(&[(258, &[8]), (262, &[1]), (339, &[2])], &[0x80, 1]), [0, 0, 0, 255, 129, 129, 129, 255]);
    assert_eq!(load(&[(258, &[8]), (262, &[1]), (274, &[8])], &[1, 2]), [2, 2, 2, 255, 1, 1, 1, 255]);
    assert_eq!(load(&[(258, &[1]), (262, &[1]), (266, &[2])], &[0b01]), [255, 255, 255, 255, 0, 0, 0, 255]);
    let tiles: [(u16, &[u16]); 4] = [(322, &[16]), (323, &[16]), (324, &[8, 264, 520]), (325, &[256; 3])];
    let planes: Vec<u8> = (0..768).map(|at| (at / 256 * 10 + at % 16) as u8).collect();
    let tags = [&[(258, &[8_u16; 3][..]), (262, &[2]), (277, &[3]), (284, &[2])], &tiles[..]].concat();
    assert_eq!(load(&tags, &planes), [0, 10, 20, 255, 1, 11, 21, 255]);
    folder.write("in.tif", tiff(2, &[(258, &[8]), (262, &[3]), (320, &[0; 3])], &[0, 1]));
    folder.refuses("run g.toml --in a=in.tif", "not in its palette");
}

#[test]
fn the_first_picture_shows_its_corners() {
    let (folder, example) =
        (Folder::with_graph(""), std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/harris"));
    let photograph = image::open(example.join("rocket.jpg")).unwrap();
    photograph.crop_imm(280, 120, 80, 120).save(folder.path("in.png")).unwrap();
    let run = folder.command("run --in image=in.png --out response=out.png").arg(example.join("graph.toml")).output();
    assert!(run.unwrap().status.success());
    let levels = open(&folder, "out.png").into_bytes();
    let share = |range: std::ops::RangeInclusive<u8>| {
        100 * levels.iter().filter(|level| range.contains(level)).count() / levels.len()
    };
    assert!(share(200..=255) >= 2 && share(40..=60) >= 60, "{} {}", share(200..=255), share(40..=60));
}

#[test]
fn an_image_loads_into_a_texture_in_the_order_of_its_format() {
    let folder = state("f32", "[1]");
    folder.write("g.toml", r#"buffers.a = { format = "bgra8unorm", shape = [1, 2], role = "state" }"#);
    let image = ImageBuffer::<Rgb<u8>, _>::from_raw(2, 1, vec![1, 2, 3, 4, 5, 6]).unwrap();
    image.save(folder.path("in.png")).unwrap();
    folder.exits(0, "run g.toml --in a=in.png --out a=out.npy");
    assert!(std::fs::read(folder.path("out.npy")).unwrap().ends_with(&[3, 2, 1, 255, 6, 5, 4, 255]));
    folder.exits(0, "run g.toml --in a=out.npy --out a=out.png");
    assert_eq!(open(&folder, "out.png").to_rgb8(), image);
}
