//! Why a command stops, and the exit status that says so.

use std::error::Error;
use std::path::Path;

use kernweld::ErrorKind;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// Bad usage or a bad file.
    #[error("{0}")]
    Input(String),
    /// The input was good, and the work failed.
    #[error("{0}")]
    Run(String),
}

pub type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    pub fn status(&self) -> u8 {
        match self {
            Failure::Run(_) => 1,
            Failure::Input(_) => 2,
        }
    }

    /// The cause may be the device's, as when it has no room for the buffer. That is no fault of the file.
    pub fn reading(path: &Path, cause: Box<dyn Error>) -> Failure {
        match cause.downcast::<kernweld::Error>() {
            Ok(error) => Failure::from(*error),
            Err(cause) => Failure::Input(format!("cannot read `{}`: {cause}", path.display())),
        }
    }
}

impl From<kernweld::Error> for Failure {
    fn from(error: kernweld::Error) -> Failure {
        match error.kind() {
            ErrorKind::Input | ErrorKind::Unsupported | ErrorKind::Unavailable => Failure::Input(error.to_string()),
            _ => Failure::Run(error.to_string()),
        }
    }
}
