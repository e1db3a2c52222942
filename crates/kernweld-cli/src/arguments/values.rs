//! Reads the values of options.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;

use clap_lex::OsStrExt;
use kernweld::{ImageRange, Number};

fn pair<'a>(text: &'a OsStr, form: &str) -> Result<(String, &'a OsStr), String> {
    match text.split_once("=") {
        Some((name, value)) if !name.is_empty() && !value.is_empty() => Ok((name.display().to_string(), value)),
        _ => Err(format!("expected {form}")),
    }
}

pub fn buffer_file(text: OsString) -> Result<(String, PathBuf), String> {
    pair(&text, "BUFFER=FILE").map(|(buffer, file)| (buffer, file.into()))
}

pub fn setting(text: &str) -> Result<(String, Vec<Number>), String> {
    let (name, values) = pair(text.as_ref(), "NAME=VALUE")?;
    Ok((name, values.to_string_lossy().split(',').map(number).collect::<Result<_, _>>()?))
}

pub fn range(text: &str) -> Result<(String, ImageRange), String> {
    const FORM: &str = "BUFFER=LO..HI or BUFFER=auto";
    let (name, range) = pair(text.as_ref(), FORM)?;
    match range.to_string_lossy().split_once("..") {
        Some((black, white)) => Ok((name, (number(black)?.to_f64()..=number(white)?.to_f64()).into())),
        None if range == "auto" => Ok((name, ImageRange::Auto)),
        None => Err(format!("expected {FORM}")),
    }
}

fn number(text: &str) -> Result<Number, String> {
    let text = text.trim();
    let is_between_digits = |(at, _)| {
        [text[..at].chars().last(), text[at + 1..].chars().next()].iter().all(|c| c.is_some_and(|c| c.is_ascii_digit()))
    };
    let digits = if text.match_indices('_').all(is_between_digits) { text.replace('_', "") } else { text.into() };
    match (digits.parse(), digits.parse::<f64>()) {
        (Ok(integer), _) => Ok(Number::Int(integer)),
        (_, Ok(float)) if float.is_infinite() && digits.contains(|c: char| c.is_ascii_digit()) => {
            Err(format!("`{text}` is too large"))
        }
        (_, Ok(float)) => Ok(Number::Float(float)),
        _ => digits.parse::<bool>().map(Number::from).map_err(|_| format!("`{text}` is not a number")),
    }
}

pub fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().filter(|&seconds: &f64| seconds > 0.0);
    let seconds = seconds.ok_or("expected a number of seconds above 0")?;
    // Longer than anyone waits, and short enough to add to a clock.
    Ok(Duration::from_secs_f64(seconds.min(u32::MAX.into())))
}
