//! A TOML file, or the arguments of a launch, as a tree whose accessors' errors point to their place.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use kernweld_compiler::diagnostic::{Diagnostic, FileId, Result, Sources, Span};
use kernweld_compiler::graph::{Element, Formula, INTEGERS, Number, View};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// The most bytes in a graph file or a kernel file.
const MAX_FILE_BYTES: u64 = 64 << 20;
/// Of lists and tables. It holds the deepest loops that a graph may have.
const MAX_NESTING: usize = 160;

pub(crate) const ELEMENTS: [(&str, Element); 12] = [
    ("f32", Element::F32),
    ("i32", Element::I32),
    ("u32", Element::U32),
    ("f16", Element::F16),
    ("f64", Element::F64),
    ("i64", Element::I64),
    ("u64", Element::U64),
    ("u8", Element::U8),
    ("i8", Element::I8),
    ("i16", Element::I16),
    ("u16", Element::U16),
    ("bf16", Element::BF16),
];

/// Adds a text file to the sources. `span` is the place that names it.
pub(crate) fn read(path: &Path, what: &str, span: Span, sources: &mut Sources) -> Result<FileId> {
    let text = File::open(path).and_then(|file| io::read_to_string(file.take(MAX_FILE_BYTES + 1)));
    let cause = match text {
        Ok(text) if text.len() as u64 <= MAX_FILE_BYTES => return Ok(sources.add(path.display().to_string(), &text)),
        Ok(_) => format!("it is larger than {} MiB, which is the limit", MAX_FILE_BYTES >> 20),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => "it is not UTF-8 text: save it as UTF-8".into(),
        Err(error) => error.to_string(),
    };
    Err(Diagnostic::input(span, format!("cannot read the {what} `{}`: {cause}", path.display())))
}

pub(crate) fn parse(sources: &Sources, file: FileId) -> Result<Value> {
    let text = sources.text(file);
    let root = DeTable::parse(&text).map_err(|error| {
        let span = Span::new(file, error.span().unwrap_or_default());
        Diagnostic::input(span, format!("the graph file is not valid TOML: {}", error.message()))
    })?;
    Value::new(file, &Spanned::new(0..0, DeValue::Table(root.into_inner())), 0)
}

#[derive(Debug)]
pub(crate) struct Value {
    pub kind: Kind,
    pub span: Span,
}

#[derive(Debug)]
pub(crate) enum Kind {
    Text(String),
    Number(Number),
    Bool(bool),
    Date,
    List(Vec<Value>),
    Table(Vec<Entry>),
    // The builder has handles where a file has names.
    View(Box<View>),
    Formula(Formula),
}

#[derive(Debug)]
pub(crate) struct Entry {
    pub key: String,
    pub key_span: Span,
    pub value: Value,
}

#[derive(Clone, Copy)]
pub(crate) struct Table<'a> {
    pub entries: &'a [Entry],
    pub span: Span,
}

impl Value {
    fn new(file: FileId, value: &Spanned<DeValue<'_>>, depth: usize) -> Result<Value> {
        let span = Span::new(file, value.span());
        if depth > MAX_NESTING {
            let message = format!("lists and tables are nested more than {MAX_NESTING} deep, which is the limit");
            return Err(Diagnostic::unsupported(span, message));
        }
        let too_large = || Diagnostic::input(span, "this number is too large");
        let inner = |value| Value::new(file, value, depth + 1);
        let kind = match value.get_ref() {
            DeValue::String(text) => Kind::Text(text.to_string()),
            DeValue::Integer(integer) => {
                let integer = i128::from_str_radix(integer.as_str(), integer.radix()).ok();
                Kind::Number(Number::Int(integer.filter(|integer| INTEGERS.contains(integer)).ok_or_else(too_large)?))
            }
            DeValue::Float(float) => {
                let written = |number: &f64| !number.is_infinite() || float.as_str().contains("inf");
                Kind::Number(Number::Float(float.as_str().parse().ok().filter(written).ok_or_else(too_large)?))
            }
            DeValue::Boolean(truth) => Kind::Bool(*truth),
            DeValue::Datetime(_) => Kind::Date,
            DeValue::Array(items) => Kind::List(items.iter().map(inner).collect::<Result<_>>()?),
            DeValue::Table(table) => {
                let entries = table.iter().map(|(key, value)| {
                    Ok(Entry {
                        key: key.get_ref().to_string(),
                        key_span: Span::new(file, key.span()),
                        value: inner(value)?,
                    })
                });
                Kind::Table(entries.collect::<Result<_>>()?)
            }
        };
        Ok(Value { kind, span })
    }

    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::input(self.span, message)
    }

    /// "`what` must be `wanted`", and what it is instead.
    pub fn mismatch(&self, what: &str, wanted: &str) -> Diagnostic {
        let found = match self.kind {
            Kind::Text(_) => "a string",
            Kind::Number(Number::Int(_)) => "an integer",
            Kind::Number(Number::Float(_)) => "a float",
            Kind::Bool(_) => "a boolean",
            Kind::Date => "a date",
            Kind::List(_) => "a list",
            Kind::Table(_) => "a table",
            Kind::View(_) => "a buffer",
            Kind::Formula(_) => "a param or a counter",
        };
        self.error(format!("{what} must be {wanted}, not {found}"))
    }

    /// Where an integer is needed, `true` is a slip and not a 1.
    pub fn refuse_boolean(&self, what: &str) -> Result<()> {
        if matches!(self.kind, Kind::Bool(_)) { Err(self.mismatch(what, "an integer")) } else { Ok(()) }
    }

    pub fn text(&self, what: &str) -> Result<&str> {
        if let Kind::Text(text) = &self.kind { Ok(text) } else { Err(self.mismatch(what, "a string")) }
    }

    /// The `name` of a graph or a node, on one line.
    pub fn label(&self) -> Result<String> {
        let label = self.text("`name`")?;
        if label.trim().is_empty() {
            Err(self.error("`name` is blank: leave it out"))
        } else {
            Ok(label.replace(['\n', '\t'], " "))
        }
    }

    pub fn list(&self, what: &str) -> Result<&[Value]> {
        if let Kind::List(items) = &self.kind { Ok(items) } else { Err(self.mismatch(what, "a list")) }
    }

    pub fn table(&self, what: &str) -> Result<Table<'_>> {
        match &self.kind {
            Kind::Table(entries) => Ok(Table { entries, span: self.span }),
            _ => Err(self.mismatch(what, "a table")),
        }
    }

    /// One of a few words.
    pub fn choice<T: Copy>(&self, what: &str, choices: &[(&str, T)]) -> Result<T> {
        let word = self.text(&format!("a {what}"))?;
        let found = choices.iter().find(|(name, _)| *name == word);
        let names = || choices.iter().map(|(name, _)| *name).collect();
        found.map(|&(_, choice)| choice).ok_or_else(|| unknown(self.span, what, word, names()))
    }
}

impl<'a> Table<'a> {
    pub const EMPTY: Self = Table { entries: &[], span: Span::NONE };

    pub fn get(self, key: &str) -> Option<&'a Value> {
        self.entries.iter().find(|entry| entry.key == key).map(|entry| &entry.value)
    }

    /// The table under `key`, which is empty if it is left out.
    pub fn table(self, key: &str) -> Result<Table<'a>> {
        self.get(key).map_or(Ok(Table::EMPTY), |value| value.table(&format!("`{key}`")))
    }

    pub fn require(self, key: &str, owner: &str) -> Result<&'a Value> {
        self.get(key).ok_or_else(|| Diagnostic::input(self.span, format!("{owner} needs the key `{key}`")))
    }

    /// Refuses any other key. `what` says what a key is here.
    pub fn allow(self, what: &str, known: &[&str]) -> Result<()> {
        match self.entries.iter().find(|entry| !known.contains(&&*entry.key)) {
            Some(entry) => Err(unknown(entry.key_span, what, &entry.key, known.to_vec())),
            None => Ok(()),
        }
    }
}

fn unknown(span: Span, what: &str, word: &str, known: Vec<&str>) -> Diagnostic {
    let error = Diagnostic::input(span, format!("unknown {what} `{word}`")).suggest(word, known.iter().copied());
    match known.len() {
        0 => error.note("there are none here"),
        1..=12 => error.note(format!("expected one of: {}", known.join(", "))),
        _ => error,
    }
}

pub(crate) fn unsupported(span: Span, feature: &str) -> Diagnostic {
    Diagnostic::unsupported(span, format!("{feature} are not supported"))
}
