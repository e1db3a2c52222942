//! Indented text, in a language with braces.

use std::fmt::Display;

#[derive(Default)]
pub(super) struct Lines {
    pub text: String,
    depth: usize,
}

impl Lines {
    /// For the body of a function.
    pub fn indented() -> Lines {
        Lines { text: String::new(), depth: 1 }
    }

    /// Adds a line. Braces at its ends set the indentation.
    pub fn line(&mut self, line: impl Display) {
        let line = line.to_string();
        self.depth -= usize::from(line.starts_with('}'));
        self.text.extend(std::iter::repeat_n("    ", self.depth).chain([&*line, "\n"]));
        self.depth += usize::from(line.ends_with('{'));
    }

    pub fn open(&mut self, head: impl Display) {
        self.line(format_args!("{head} {{"));
    }

    pub fn close(&mut self) {
        self.line("}");
    }
}
