//! Fusion through views that move, and within branches.

use crate::{Case, ELEMENTWISE, Spelling};

fn with_rows(mut case: Case) -> Case {
    case.buffers += "rows = { type = 'f32', shape = [5, 'len'], role = 'state' }\n";
    case.params += "\nlayer = 2\nsteps = 6";
    case
}

#[test]
fn launches_fuse_through_a_row_that_a_param_picks() {
    for spelling in ELEMENTWISE {
        let case =
            with_rows(Case::new()).spelled(spelling, "dst[i] = 2.0 * src[i];", "src = 'input', dst = 'rows[layer]'");
        let case = case.map("src[i] + other[i]", "src = 'rows[layer]', other = 'rows[0]', dst = 'rows[layer + 1]'");
        case.copy("rows[layer + 1]", "output").takes_no_temporary(1);
    }
}

#[test]
fn launches_fuse_through_rows_that_a_counter_picks() {
    for count in ["4", "'steps'"] {
        let case = with_rows(Case::new()).temps("t1").repeat(&format!("repeat = {count}, counter = 't'"), |case| {
            case.map("0.5 * src[i]", "src = 'rows[t]', dst = 't1'")
                .map("src[i] + 1.0", "src = 't1', dst = 'rows[t + 1]'")
                .map("src[i] * src[i]", "src = 'rows[t + 1]', dst = 'rows[t + 1]'")
        });
        let report = case.agrees();
        crate::assert_says(&report, &["fused k0 + k1 + k2"]);
    }
}

#[test]
fn neighbours_in_a_row_that_moves_keep_launches_apart() {
    let case = with_rows(Case::new()).map("2.0 * src[i]", "src = 'input', dst = 'rows[layer]'");
    case.clone().map("src[i + 1u]", "src = 'rows[layer]', dst = 'output'").takes(2);
    // The range starts in the middle of the row.
    case.clone().map("src[i]", "src = 'rows[2 * len + 1..3 * len + 1]', dst = 'output'").takes(2);
    case.map("src[i]", "src = 'rows[layer * len + 1..5 * len]', dst = 'output'").takes(2);
}

#[test]
fn each_side_of_a_branch_fuses_by_itself() {
    let mut case = Case::new().temps("t1").buffer("flag", "u32", "1", "state");
    let mut side = |work: &str| {
        let steps = [(work, "src = 'input', dst = 't1'"), ("src[i] + 1.0", "src = 't1', dst = 'output'")];
        steps
            .map(|(work, args)| {
                case.kernel(Spelling("64", "threads = ['n']", &format!("let i = id.x; dst[i] = {work};")), args)
            })
            .join(", ")
    };
    let node = format!("{{ when = 'flag', body = [{}], otherwise = [{}] }}", side("2.0 * src[i]"), side("-src[i]"));
    let report = case.node(&node).agrees();
    ["fused k0 + k1", "fused k2 + k3"].into_iter().for_each(|fused| crate::assert_says(&report, &[fused]));
}
