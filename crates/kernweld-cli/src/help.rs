//! What `--help` says after the options.

pub const OVERALL: &str = "\
Examples:
  kernweld devices
  kernweld run graph.toml --in x=x.npy --out y=y.npy
  kernweld explain graph.toml
  kernweld profile graph.toml --random 1 --html report.html
  kernweld check graph.toml --random 1

Environment:
  KERNWELD_DEVICE       the default of --device
  KERNWELD_CACHE_DIR    where compiled kernels are kept, or `off`
  KERNWELD_CC           the C compiler of the cpu device
  KERNWELD_CPU_THREADS  how many threads that has
  KERNWELD_NVRTC        the NVRTC library of the cuda device
  NO_COLOR              if not empty, nothing is colored or styled

Exit status:
  0 success; 1 a run failed, or `check` or `selftest` found a fault; 2 bad usage or a bad file";

pub const DEVICES: &str = "\
Examples:
  kernweld devices
  kernweld devices --json";

pub const RUN: &str = "\
Examples:
  kernweld run graph.toml --in x=x.npy --out y=y.npy
  kernweld run graph.toml --random 1 --set n=1000 --runs 100
  kernweld run graph.toml --in x=x.npy --runs 3 --out y=y-{run:04}.npy
  kernweld run graph.toml --random 1 --runs 100 --checkpoint saved --every 10
  kernweld run graph.toml --random 1 --runs 50 --resume saved --checkpoint saved";

pub const EXPLAIN: &str = "\
Examples:
  kernweld explain graph.toml --set n=1000
  kernweld explain graph.toml --limits apple
  kernweld explain graph.toml --emit cuda";

pub const PROFILE: &str = "\
Examples:
  kernweld profile graph.toml --random 1
  kernweld profile graph.toml --in x=x.npy --html report.html --trace trace.json";

pub const CHECK: &str = "\
Examples:
  kernweld check graph.toml --random 1 --set n=1000
  kernweld check graph.toml --in x=x.npy --strict --tolerance 1e-6";

pub const SELFTEST: &str = "\
Examples:
  kernweld selftest
  kernweld selftest --device metal --seconds 600";

pub const COMPLETIONS: &str = "\
Examples:
  kernweld completions bash > ~/.local/share/bash-completion/completions/kernweld
  kernweld completions fish > ~/.config/fish/completions/kernweld.fish
  kernweld completions zsh > ~/.zfunc/_kernweld";
