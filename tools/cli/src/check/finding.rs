// SPDX-License-Identifier: BSD-2-Clause

//! One line of the report.

use anyhow::Result;

pub(super) enum Finding {
    Ok(String),
    Warning(String),
    Failed(String),
}

impl Finding {
    /// The reverse of [`Self::parts`].
    pub(super) fn new(status: &str, detail: String) -> Self {
        match status {
            "ok" => Self::Ok(detail),
            "warning" => Self::Warning(detail),
            _ => Self::Failed(detail),
        }
    }

    pub(super) fn parts(&self) -> (&'static str, &str) {
        match self {
            Self::Ok(detail) => ("ok", detail),
            Self::Warning(detail) => ("warning", detail),
            Self::Failed(detail) => ("failed", detail),
        }
    }
}

impl From<Result<String>> for Finding {
    fn from(result: Result<String>) -> Self {
        result.map_or_else(|error| Self::Failed(format!("{error:#}")), Self::Ok)
    }
}
