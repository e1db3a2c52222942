//! Loading graph files through the library. The command's tests have the bad files.

use std::path::{Path, PathBuf};

use kernweld::{Graph, GraphFile, NameKind, Number};

fn examples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples")
}

#[test]
fn every_example_loads() {
    for folder in examples().read_dir().unwrap().map(Result::unwrap).filter(|entry| entry.path().is_dir()) {
        let graph = Graph::load(folder.path().join("graph.toml")).unwrap();
        assert_eq!(folder.file_name(), graph.name());
    }
}

#[test]
fn settings_and_shapes_reach_the_graph() {
    let mut file = GraphFile::open(examples().join("harris/graph.toml")).unwrap();
    file.set("k", 1).unwrap();
    file.set("w", 7).unwrap();
    assert_eq!(file.data_shape("image").unwrap(), [None, Some(7), Some(3)]);
    let clash = file.clone().expect_data("image", &[5, 8, 3], "photo").unwrap_err().to_string();
    assert!(clash.contains("the size `w` is set to 7, but is 8 by the shape of `photo`"), "{clash}");

    file.expect_data("image", &[5, 7, 3], "photo").unwrap();
    let graph = file.build().unwrap();
    assert_eq!(graph.buffer("response").unwrap().shape, [5, 7]);
    assert_eq!(graph.params().collect::<Vec<_>>(), [("k", Number::Float(1.0))]);
    let last = graph.bound_by_name().last().unwrap();
    assert_eq!((&*last.node, &*last.argument, last.source), ("corner_response", "k", NameKind::Param));
}

#[test]
fn a_data_file_is_never_left_as_zeros() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("graph.toml");
    std::fs::write(&path, r#"buffers.a = { type = "f32", shape = [2], role = "state", file = "a.npy" }"#).unwrap();
    let error = Graph::load(&path).unwrap_err().to_string();
    assert!(error.contains("`a.npy` has not been read for the buffer `a`"), "{error}");
    assert_eq!(GraphFile::open(&path).unwrap().data_files().collect::<Vec<_>>(), [("a", folder.path().join("a.npy"))]);
}
