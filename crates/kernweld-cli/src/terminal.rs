//! What the user sees: results on standard output, and everything else on standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::failure::{Failure, Result};

const COLUMNS: usize = 100;

/// `label     text`, as the library's reports are laid out.
pub fn field(label: &str, text: &str) -> String {
    hanging(&format!("{label:<9} "), text)
}

pub fn bullet(text: &str) -> String {
    hanging("  - ", text)
}

/// Whole lines, with those after the first indented as far as `prefix` reaches.
fn hanging(prefix: &str, text: &str) -> String {
    let indent = " ".repeat(prefix.len());
    let options = textwrap::Options::new(COLUMNS).initial_indent(prefix).subsequent_indent(&indent);
    textwrap::fill(text, options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation)) + "\n"
}

/// Spells out each character that would command a terminal, as both TOML and JSON would.
fn inert(text: impl Display) -> String {
    let mut shown = String::new();
    for letter in text.to_string().chars() {
        if letter.is_control() && !matches!(letter, '\n' | '\t') {
            shown += &format!("\\u{:04x}", u32::from(letter));
        } else {
            shown.push(letter);
        }
    }
    shown
}

/// A reader that has gone, like `head`, has had all that it wants.
pub fn print(text: impl Display) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match writeln!(stdout, "{}", inert(text).trim_end()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::Run(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// An error, a warning or a note. If that cannot be shown, nothing else can.
pub fn report(level: &str, text: impl Display) {
    let _ = writeln!(io::stderr(), "{level}: {}", inert(text));
}

/// Shows on a terminal that work goes on, until it is dropped.
pub fn spinner(work: String) -> ProgressBar {
    progress(ProgressBar::no_length(), "{spinner} {wide_msg}", work)
}

/// As [`spinner`], for work that comes in steps.
pub fn bar(work: String, steps: u64) -> ProgressBar {
    match steps {
        1 => spinner(work),
        _ => progress(ProgressBar::new(steps), "{spinner} {msg:.40} [{bar:30}] {pos}/{len}, {eta} left", work),
    }
}

fn progress(bar: ProgressBar, template: &str, work: String) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are valid").progress_chars("=> ");
    let bar = bar.with_style(style).with_message(inert(work).replace('\n', " ")).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}
