//! `profile` and `check`.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::{Folder, SCALE};

const HOSTILE: &str = "</title></style><script>console.error(1)</script><img src=x onerror=alert(1)>";

fn hostile_graph() -> Folder {
    let graph = SCALE.replace("threads =", &format!("name = \"{HOSTILE}\", threads ="));
    let folder = Folder::with_graph(&format!("name = \"{HOSTILE}\"\n{graph}"));
    folder.write("k.wgsl", crate::KERNELS.replace("+ BIAS; }", &format!("+ BIAS; }} // {HOSTILE}")));
    folder
}

#[test]
fn a_profile_has_every_field_and_fits_the_terminal() {
    let folder = hostile_graph();
    let table = folder.succeeds("profile g.toml --random 1 --runs 3");
    assert!(table.contains("bound by") && table.lines().all(|line| line.chars().count() <= 100), "{table}");

    let json: Value =
        serde_json::from_str(&folder.succeeds("profile g.toml --random 1 --runs 3 --json --trace t.json")).unwrap();
    let keys = "name sources iterations average_time_ms median_time_ms min_time_ms max_time_ms std_dev_ms \
        percentile_timings_ms/50 percentile_timings_ms/90 percentile_timings_ms/95 percentile_timings_ms/99 \
        memory_throughput_gbps compute_throughput_gflops bottleneck/kind bottleneck/severity bottleneck/details \
        bottleneck/resource_utilization optimization_suggestions";
    let others = "/device/name /optimization/graph_name /pool/hit_rate /statistics/optimization_speedup \
        /statistics/resource_utilization_score /profile/ceilings/memory_gbps /profile/predicted_speedup";
    for path in keys.split(' ').map(|key| format!("/kernels/0/{key}")).chain(others.split(' ').map(String::from)) {
        assert!(json.pointer(&path).is_some_and(|value| !value.is_null()), "{path} in {json:#}");
    }
    let trace: Value = serde_json::from_slice(&folder.read("t.json")).unwrap();
    assert_eq!((&trace["traceEvents"][2]["name"], &trace["traceEvents"][2]["ph"]), (&HOSTILE.into(), &"X".into()));
    folder.refuses("profile g.toml --random 1 --html missing/p.html", "cannot write `missing/p.html`");
    folder.refuses("profile g.toml --random 1 --html p --trace ./p", "both name the file `p`");
}

/// Without Chromium, and unless `KERNWELD_REQUIRE` names `browser`, only the page's text is checked.
#[test]
fn the_page_keeps_names_as_text_and_loads_with_no_error() {
    let (folder, adam) =
        (hostile_graph(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/adam/graph.toml"));
    folder.succeeds("profile g.toml --random 1 --runs 3 --html one.html");
    let many = folder
        .command("profile --random 1 --runs 1 --html many.html --no-optimize --set unit=1")
        .arg(adam)
        .output()
        .unwrap();
    assert!(many.status.success(), "{}", String::from_utf8_lossy(&many.stderr));

    for name in ["one.html", "many.html"] {
        let page = String::from_utf8(folder.read(name)).unwrap();
        assert!(["<script", "<img", "NaN", "://"].iter().all(|text| !page.contains(text)), "{page}");
        let mut browser = Command::new("chromium");
        browser.args([
            "--headless",
            "--disable-gpu",
            "--disable-background-networking",
            "--enable-logging=stderr",
            "--dump-dom",
        ]);
        browser
            .arg(format!("--user-data-dir={}", folder.0.path().join("browser").display()))
            .arg(folder.0.path().join(name));
        // Chromium's sandbox refuses to start as root.
        #[cfg(unix)]
        browser.args(
            (std::os::unix::fs::MetadataExt::uid(&folder.0.path().metadata().unwrap()) == 0).then_some("--no-sandbox"),
        );
        let Ok(output) = browser.output() else {
            assert!(
                !std::env::var("KERNWELD_REQUIRE").unwrap_or_default().contains("browser"),
                "there is no `chromium`"
            );
            continue;
        };
        let [shown, log] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        assert!(shown.contains("Roofline") && !shown.contains("<script") && !log.contains(":CONSOLE"), "{log}");
    }
}

#[test]
fn check_fails_on_errors_and_when_strict_on_warnings() {
    let folder = Folder::with_graph(SCALE);
    let warned = folder.succeeds("check g.toml --random 1");
    assert!(
        warned.contains("k.wgsl:11:") && warned.contains("thread 3 writes `dst[3]`") && warned.contains("g passed"),
        "{warned}"
    );
    folder.exits(1, "check g.toml --random 1 --strict");
    folder.succeeds("check g.toml --random 1 --strict --set n=4 --device auto");
    folder.refuses("check g.toml --random 1 --tolerance nan", "the tolerance is NaN");

    folder.write("k.wgsl", crate::KERNELS.replace("{ dst[id.x] =", "{ dst[0] ="));
    let json: Value = serde_json::from_str(&folder.exits(1, "check g.toml --random 1 --set n=4 --json").0).unwrap();
    assert_eq!((&json["passed"], &json["check"]["findings"][0]["kind"]), (&false.into(), &"race".into()));
}

#[test]
fn a_kernel_prints_on_the_reference_device_only() {
    let folder = Folder::with_graph(&SCALE.replace(r#"role = "input""#, r#"role = "input", data = [1.5, -2, 3]"#));
    let print = r#"{ if id.x < 2 { debugPrintf("%u: %.2f, %05d %x 100%%", id.x, src[id.x], -7i, 255u); } dst[id.x] ="#;
    folder.write("k.wgsl", format!("enable wgpu_debug_printf;{}", crate::KERNELS.replace("{ dst[id.x] =", print)));
    let lines = "0: 1.50, -0007 ff 100%\n1: -2.00, -0007 ff 100%\n";
    assert_eq!(folder.exits(0, "run g.toml --runs 2 --out dst=d.npy").1, lines.repeat(2));
    assert_eq!((folder.array::<f32>("d.npy"), folder.exits(0, "check g.toml").1), (vec![3.0, -4.0, 6.0], lines.into()));
    assert!(!folder.succeeds("explain g.toml --emit cuda").contains("100%"));
}

/// It runs itself again to read what it prints.
#[test]
fn a_rust_kernel_prints_as_rust_would() {
    use kernweld::prelude::*;
    #[kernel]
    fn show(gain: f32) {
        let i = thread::x();
        println!("{{{i:03}}} {:.2} {0:?} {} {:x}", gain * i as f32, i == 1, 255 - i);
    }
    if std::env::var_os("PRINTS").is_some() {
        let mut graph = Graph::new("printing");
        graph.launch(2, show(-1.5));
        return Device::open("reference").unwrap().compile(&graph).unwrap().run().unwrap();
    }
    let output =
        Command::new(std::env::current_exe().unwrap()).arg("a_rust_kernel_prints").env("PRINTS", "").output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "{000} -0.00 -0.0 false ff\n{001} -1.50 -1.5 true fe\n");
}
