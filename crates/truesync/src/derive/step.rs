use serde::Serialize;
use truesync_sources::{Program, ProgramError, limits};

/// The input of a step. The output is regenerated when `title` or `body` changes.
#[derive(Clone, Copy, Debug, Serialize)]
#[allow(missing_docs, reason = "the fields are those of the document")]
pub struct StepInput<'a> {
    pub source_id: &'a str,
    pub external_id: &'a str,
    pub title: &'a str,
    pub body: &'a str,
}

/// A step's error. The message is stored, so it must not contain secrets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StepError {
    /// The step failed for this document. It continues with the other documents.
    Document(String),
    /// The step would fail for every document. It stops until the next run.
    Unavailable(String),
}

/// A [`StepError`] with the command's stderr, which may contain a secret and so is reported but not stored.
pub(super) struct StepFailure {
    pub error: StepError,
    pub stderr: String,
}

impl From<StepError> for StepFailure {
    fn from(error: StepError) -> Self {
        Self { error, stderr: String::new() }
    }
}

type StepFunction = dyn Fn(StepInput) -> Result<String, StepFailure> + Send + Sync;

/// A custom step: a function whose result for each document is stored as a row of `outputs`.
pub struct Step {
    pub(super) name: String,
    pub(super) version: String,
    pub(super) concurrency: usize,
    pub(super) function: Box<StepFunction>,
}

impl Step {
    /// Creates a step that calls `function` for each document. Changing `version` regenerates every output.
    pub fn new(
        name: &str,
        version: &str,
        function: impl Fn(StepInput) -> Result<String, StepError> + Send + Sync + 'static,
    ) -> Self {
        Self::from_function(name, version, Box::new(move |input| Ok(function(input)?)))
    }

    fn from_function(name: &str, version: &str, function: Box<StepFunction>) -> Self {
        Self { name: name.to_owned(), version: crate::sync::replace_nul(version), concurrency: 1, function }
    }

    /// Sets the maximum number of concurrent calls. The default is 1.
    #[must_use]
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency: concurrency.max(1), ..self }
    }

    pub(super) fn from_program(name: &str, version: &str, program: Program) -> Self {
        Self::from_function(
            name,
            version,
            Box::new(move |input| {
                let input_line = format!("{}\n", serde_json::json!(input));
                let stdout =
                    program.output(input_line.as_bytes(), limits::MAX_DOCUMENT_BYTES).map_err(|error| {
                        match error {
                            ProgramError::CannotRun { .. } => {
                                StepError::Unavailable(error.to_string()).into()
                            }
                            ProgramError::Failed { summary, stderr } => {
                                StepFailure { error: StepError::Document(summary), stderr }
                            }
                        }
                    })?;
                let text = String::from_utf8(stdout).map_err(|_| {
                    StepError::Document(
                        "the command's output is not UTF-8; change the command to print UTF-8".to_owned(),
                    )
                })?;
                Ok(text.trim_suffix('\n').to_owned())
            }),
        )
    }
}
