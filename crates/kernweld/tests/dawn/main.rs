//! Generated WGSL means the same to kernweld as to Dawn, Chrome's WebGPU. `docs/testing.md` has the settings.

mod case;
mod dawn;
mod expression;
mod forms;
mod known;
mod layouts;
mod statements;
mod threads;
mod values;

use std::path::PathBuf;

use kernweld::{Backend, CompileOptions, Device, Graph, Language, Plan};
use libtest_mimic::{Arguments, Failed, Trial};

use case::Case;
use dawn::Dawn;
use expression::Generator;

/// It is also told the case's number within its topic.
type Generate = fn(&mut Generator, usize) -> Case;

/// Each with its share of the cases, in percent.
const TOPICS: [(&str, Generate, usize); 5] = [
    ("constants", values::constant, 55),
    ("expressions", values::running, 20),
    ("layouts", layouts::layout, 8),
    ("statements", statements::program, 12),
    ("threads", threads::cooperation, 5),
];

/// Enough to reach every template.
const DEFAULT_COUNT: usize = 1000;

fn setting<T: std::str::FromStr>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} cannot be `{text}`")))
}

fn main() {
    let total = setting("KERNWELD_DAWN_COUNT").unwrap_or(DEFAULT_COUNT);
    let topics = TOPICS.map(|(name, generate, share)| {
        trial(name, move |device, dawn| compare(device, dawn, generate, total * share / 100))
    });
    let trials = topics.into_iter().chain([trial("known_differences", known_differences), trial("examples", examples)]);
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit();
}

fn trial(name: &str, test: impl FnOnce(&Device, &mut Dawn) -> Result<(), Failed> + Send + 'static) -> Trial {
    let folder: Option<PathBuf> = setting("KERNWELD_DAWN");
    let is_absent = folder.is_none();
    let run = move || {
        let device = Device::open(&setting("KERNWELD_DAWN_DEVICE").unwrap_or("reference".to_owned()))?;
        test(&device, &mut Dawn::start(&folder.ok_or("KERNWELD_DAWN is not set")?)?)
    };
    Trial::test(name, run).with_ignored_flag(is_absent)
}

/// What kernweld emits for the examples and the benchmarks is valid, for Apple's limits and for a desktop GPU's.
fn examples(_: &Device, dawn: &mut Dawn) -> Result<(), Failed> {
    for folder in ["examples", "benchmarks"] {
        for entry in std::fs::read_dir(PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../..").join(folder))? {
            let path = entry?.path().join("graph.toml");
            for backend in [Backend::Metal, Backend::Vulkan].into_iter().filter(|_| path.exists()) {
                let plan = Plan::new(&Graph::load(&path)?, &backend.typical(), &CompileOptions::default())?;
                let outcome = dawn.check_emitted(&plan.emit(Language::Wgsl)?);
                outcome.map_err(|error| format!("{}: {}", path.display(), error.message().unwrap_or_default()))?;
            }
        }
    }
    Ok(())
}

/// A difference that a newer Dawn no longer has should leave the list, and go back into the generators.
fn known_differences(device: &Device, dawn: &mut Dawn) -> Result<(), Failed> {
    for (case, right) in known::cases() {
        let right = Ok(right.to_le_bytes().to_vec());
        assert_eq!(case.run(device)?, right, "{}", case.source);
        assert_ne!(dawn.run(&case.source, &case.input, &case.out)?, right, "{}", case.source);
    }
    Ok(())
}

enum Verdict {
    SameValues,
    BothRefuse,
    Differs(String),
}

fn judge(case: &Case, device: &Device, dawn: &mut Dawn) -> Result<Verdict, Failed> {
    let ours = match case.run(device) {
        Ok(ours) => ours,
        Err(failure) => return Ok(Verdict::Differs(format!("kernweld fails: {}", failure.message().unwrap_or("")))),
    };
    let dawns = match &ours {
        Ok(out) if !case.constants.is_empty() => dawn.check(&case.claiming(out))?,
        Err(_) => dawn.check(&case.source)?,
        Ok(_) => dawn.run(&case.source, &case.input, &case.out)?,
    };
    Ok(match (ours, dawns) {
        (Ok(ours), Ok(dawns)) => case.difference(&ours, &dawns).map_or(Verdict::SameValues, Verdict::Differs),
        (Err(_), Err(_)) => Verdict::BothRefuse,
        (Err(error), Ok(_)) => Verdict::Differs(format!("only kernweld refuses it: {error}")),
        (Ok(_), Err(error)) => Verdict::Differs(format!("only Dawn refuses it: {error}")),
    })
}

fn compare(device: &Device, dawn: &mut Dawn, generate: Generate, count: usize) -> Result<(), Failed> {
    let (mut same, mut refused) = (0, 0);
    for seed in (setting("KERNWELD_DAWN_SEED").unwrap_or(0)..).take(count) {
        let case = generate(&mut Generator::new(seed as u64), seed);
        match judge(&case, device, dawn)? {
            Verdict::SameValues => same += 1,
            Verdict::BothRefuse => refused += 1,
            Verdict::Differs(how) => println!("seed {seed}: {how}\n{}input: {:?}\n", case.source, &case.input[..96]),
        }
    }
    let tally = format!("of {count} cases, {same} give the same values and both refuse {refused}");
    println!("{tally}");
    // A generator whose kernels are invalid would compare nothing.
    if same + refused < count || same < refused { Err(tally.into()) } else { Ok(()) }
}
