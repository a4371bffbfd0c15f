//! A Singer tap. A run without state is a snapshot, and STATE is the cursor.

mod batch_file;
mod catalog;
mod command;
mod config;
mod cursor;
mod log_marker;
mod messages;
mod rows;
mod source;
mod warnings;

pub(crate) use config::SingerSettings;
