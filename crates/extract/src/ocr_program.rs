//! Finds the OCR program. A worker has no environment, so the host does this.

use std::{env, os::unix::fs::PermissionsExt, path::PathBuf};

const DEFAULT_LANGUAGE: &str = "eng";

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct OcrProgram {
    pub path: PathBuf,
    pub language: String,
    pub data_directory: Option<PathBuf>,
}

impl OcrProgram {
    pub fn find(language: Option<&str>) -> Option<Self> {
        let is_executable = |path: &PathBuf| {
            path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        };
        // A relative entry could name the directory that is being synced.
        let directories = env::split_paths(&env::var_os("PATH")?)
            .filter(|directory| directory.is_absolute())
            .collect::<Vec<_>>();
        Some(Self {
            path: directories.into_iter().map(|directory| directory.join("tesseract")).find(is_executable)?,
            language: language.unwrap_or(DEFAULT_LANGUAGE).to_owned(),
            data_directory: env::var_os("TESSDATA_PREFIX").map(PathBuf::from),
        })
    }
}
