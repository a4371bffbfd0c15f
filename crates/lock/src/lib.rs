//! File locks that are released when their process exits, even if it has forked.
//!
//! A forked child shares its parent's open file descriptions, and with them every lock that they hold. It would
//! keep those locks after the parent has exited. [`fork`] detaches registered descriptors in each child.

pub mod fork;
mod lock_file;

pub use lock_file::LockFile;
