use std::fmt;

/// The next step after an [`Error`](crate::Error). `Display` words it for a user of this crate; a front end matches
/// on it to name its own flags or keywords.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hint {
    /// Accept the changed scope, or sync under another name.
    AcceptScope,
    /// Pass a valid source name.
    SetName,
    /// List the sources that the database has.
    ListSources,
    /// Run a full sync.
    SyncFull,
    /// Check the path of the config file.
    CheckConfigPath,
    /// Create the database, or specify another.
    CreateDatabase,
    /// Specify another database.
    ChooseDatabase,
    /// Check the location and the permissions of the database.
    CheckDatabaseLocation,
    /// Check the database or its server, and run again.
    CheckDatabase,
    /// Discard the consumer's copy, and read the change feed from the start.
    RestartFeed,
    /// Install a newer release.
    Upgrade,
    /// Wait for the run that holds the lock.
    WaitForRun,
    /// Repeat the operation.
    RunAgain,
    /// Free disk space, and run again.
    FreeDiskSpace,
    /// Close the program that holds a database lock, and run again.
    CloseOtherProgram,
    /// Restore a backup, or sync into a new database.
    RestoreBackup,
    /// Run again, and stop truesync before the next restore.
    StopBeforeRestore,
}

impl fmt::Display for Hint {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::AcceptScope => {
                "set `SyncOptions::rescope` to accept that and reconcile its documents, or use another name"
            }
            Self::SetName => "pass a valid `name`",
            Self::ListSources => "`Mirror::list_statuses` lists the sources",
            Self::SyncFull => "sync with `mode` set to full",
            Self::CheckConfigPath => "check the path of the config file",
            Self::CreateDatabase => "create it with `Mirror::open`, or specify another database",
            Self::ChooseDatabase => "specify another database",
            Self::CheckDatabaseLocation => {
                "check the location and its permissions, or specify another database"
            }
            Self::CheckDatabase => "check the database and its server, and run again",
            Self::RestartFeed => "clear your copy of the source, and read the feed from 0",
            Self::Upgrade => "upgrade truesync",
            Self::WaitForRun => "let that run finish",
            Self::RunAgain => "run again to finish",
            Self::FreeDiskSpace => "free some space and run again",
            Self::CloseOtherProgram => "close that program and run again",
            Self::RestoreBackup => "restore a backup, or sync into a new database",
            Self::StopBeforeRestore => "run again, and stop truesync before you restore a backup",
        })
    }
}
