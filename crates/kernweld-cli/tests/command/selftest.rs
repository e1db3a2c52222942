use serde_json::Value;

use crate::Folder;

#[test]
fn the_report_counts_every_case() {
    let folder = Folder::with_graph("");
    let answer = folder.succeeds("selftest --device reference --seconds 0.5 --json");
    let answer: Value = serde_json::from_str(&answer).unwrap();
    let [passed, skipped, not_reached] =
        ["passed", "skipped", "not_reached"].map(|key| answer["devices"][0][key].as_u64().unwrap() as usize);
    assert!(answer["passed"] == true && passed > 0, "{answer}");
    assert_eq!(passed + skipped + not_reached, kernweld_conformance::cases().count());
    let text = folder.succeeds("selftest --device reference --seconds 0.001");
    assert!(text.contains("1 passed, 0 failed") && text.contains(env!("CARGO_PKG_VERSION")), "{text}");
    folder.refuses("selftest --device abacus", "there is no device `abacus`");
}

/// The compiler builds the probe, and then kills the process that calls it.
#[cfg(all(unix, feature = "cpu"))]
#[test]
fn a_crash_is_reported_with_its_case() {
    if kernweld::Device::open("cpu").is_err() {
        return;
    }
    let folder = Folder::with_graph("");
    let script =
        r#"for word; do case $word in *.c) grep -q LANES "$word" && kill -9 $PPID && exit;; esac; done; cc "$@""#;
    folder.write("crashing", script);
    let mut command = folder.command("selftest --device cpu --seconds 0.001");
    let output = command.env("KERNWELD_CC", "sh crashing").env("TMPDIR", folder.path("")).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1), "{text}");
    assert!(text.contains("FAILED atomics::") && text.contains("SIGKILL"), "{text}");
}
