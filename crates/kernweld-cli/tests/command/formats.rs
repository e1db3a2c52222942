//! What each release has promised of graph files and checkpoints. A later one may add to this file, and may change
//! nothing in it.

use std::path::Path;

use half::f16;
use npyz::NpyFile;

use crate::Folder;

const INF: f64 = f64::INFINITY;

/// After two runs with a `gain` of 3.
const RESULTS_0_1: [(&str, &[f64]); 24] = [
    ("arithmetic", &[-4., 2., 14., 61., 2., 4., 3., 1024., 2., 2., 2.]),
    ("bytes", &[1., 2., 3., 255.]),
    ("halves", &[1.5, -INF]),
    ("doubles", &[1. / 3.]),
    ("longs", &[(1_u64 << 63) as f64]),
    ("history", &[3., 4., -1.]),
    ("scaled", &[130., 160., 190., 220., -1.5, -3.5, -5.5, -7.5, 20., 40., 3., 4.]),
    ("grids", &[323., 241., 234., 0.]),
    ("found", &[8., -2., 1., 4., 1., 0.25, 3.]),
    ("members", &[6., 9., 8.]),
    ("moved", &[INF, 1., 1., 2., 3., 1.]),
    ("bits", &[0x3f80_0000_u32 as f64, 0xff03_0201_u32 as f64]),
    ("looped", &[3., 1., 2., 3., 3., 14., 100., 0.]),
    ("reduced", &[6., 7., 7., 7., 1., 4., 6., 0.]),
    ("positions", &[0., 2., 3.]),
    ("scanned", &[1., 3., 6., 10., 0., 1., 3., 6.]),
    ("keys", &[-1., 0., 3., 3.]),
    ("ranks", &[1., 3., 0., 2.]),
    ("kept", &[1., 3., 0., 0.]),
    ("count", &[2.]),
    ("bins", &[1., 1., 1.]),
    ("flipped", &[1., 6., 2., 5., 3., 4.]),
    ("product", &[14., 28., 28., 77.]),
    ("uniform", &[3_901_892_970., 2_964_889_903.]),
];

fn numbers(folder: &Folder, buffer: &str) -> Vec<f64> {
    let file = format!("{buffer}.npy");
    macro_rules! of {
        ($ty:ty) => {
            folder.array::<$ty>(&file).into_iter().map(|number| kernweld::Number::from(number).to_f64()).collect()
        };
    }
    match NpyFile::new(&folder.read(&file)[..]).unwrap().dtype().descr().trim_matches('\'') {
        "|u1" => of!(u8),
        "<i4" => of!(i32),
        "<u4" => of!(u32),
        "<i8" => of!(i64),
        "<u8" => of!(u64),
        "<f2" => of!(f16),
        "<f4" => of!(f32),
        _ => of!(f64),
    }
}

#[test]
fn a_graph_file_of_release_0_1_gives_the_same_results() {
    let graph = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/0.1/graph.toml");
    for way in ["", "--no-optimize"] {
        let folder = Folder::with_graph("");
        let buffers = RESULTS_0_1.iter().map(|(buffer, _)| *buffer).chain(["normal"]);
        let outputs = buffers.map(|buffer| format!("--out={buffer}={buffer}.npy"));
        let run =
            folder.command(&format!("run --runs 2 --set gain=3 {way}")).arg(&graph).args(outputs).output().unwrap();
        assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
        for (buffer, expected) in RESULTS_0_1 {
            assert_eq!(numbers(&folder, buffer), expected, "{buffer} {way}");
        }
        // Their last bits are not promised.
        let normal = numbers(&folder, "normal");
        assert!((normal[0] - 0.003_113).abs() < 1e-5 && (normal[1] + 0.651_788).abs() < 1e-5, "{normal:?}");
    }
}

#[test]
fn a_checkpoint_of_version_1_resumes() {
    let (folder, frozen) =
        (Folder::with_graph(""), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/checkpoint-1"));
    let mut command = folder.command("run --out sums={run}.npy --out a/b=bytes.npy --out items=items.npy --resume");
    let run = command.args(["saved", "graph.toml"].map(|name| frozen.join(name))).output().unwrap();
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
    assert_eq!(numbers(&folder, "3"), [100.0, 160.0, 220.0]);
    assert_eq!(numbers(&folder, "bytes"), [7.0, 9.0]);
    assert!(folder.read("items.npy").ends_with(&[8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]));
}
