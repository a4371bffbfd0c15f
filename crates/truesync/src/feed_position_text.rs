//! Formats and parses a [`FeedPosition`].

use std::{fmt, str::FromStr};

use truesync_store::FeedCommit;

use crate::{Error, FeedPosition};

impl fmt::Display for FeedPosition {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.commit {
            FeedCommit { sequence: 0, .. } => write!(formatter, "{}", self.generation),
            FeedCommit { sequence, id } => write!(formatter, "{}-{sequence}-{id:016x}", self.generation),
        }
    }
}

impl FromStr for FeedPosition {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = || match text.trim().split('-').collect::<Vec<_>>()[..] {
            [generation] => generation.parse::<u64>().ok().map(Self::from),
            [generation, sequence, id] => Some(Self {
                generation: generation.parse().ok()?,
                commit: FeedCommit {
                    sequence: sequence.parse().ok()?,
                    id: u64::from_str_radix(id, 16).ok()?,
                },
            }),
            _ => None,
        };
        parse().ok_or_else(|| {
            Error::Configuration(format!(
                "{text:?} is not a feed position; pass a position returned by the feed, or 0"
            ))
        })
    }
}
