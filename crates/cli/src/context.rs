use std::path::Path;

use truesync::{Config, Database, Mirror, MirrorPool, Result};

use crate::{
    arguments::GlobalOptions,
    exit::{CommandError, Exit},
};

/// The settings that every command shares, from the arguments, the environment and the config.
pub struct Context {
    pub config: Config,
    pub pool: MirrorPool,
    pub json: bool,
}

impl Context {
    pub fn new(global: &GlobalOptions) -> Result<Self> {
        let default_path = Some(Path::new(Config::FILE_NAME)).filter(|path| path.symlink_metadata().is_ok());
        let config =
            global.config.as_deref().or(default_path).map(Config::load).transpose()?.unwrap_or_default();
        let database = global
            .db
            .as_deref()
            .map_or_else(|| config.resolve_database(), |db| Database::parse(db, Path::new("")))?;
        Ok(Self { config, pool: MirrorPool::new(database), json: global.json })
    }

    /// Runs a command that only reads. It gets a connection and the value of `--json`.
    pub fn run_query(
        &self,
        command: impl FnOnce(&mut Mirror, bool) -> std::result::Result<Exit, CommandError>,
    ) -> std::result::Result<Exit, CommandError> {
        self.pool.with_reader(|mirror| Ok(command(mirror, self.json)))?
    }
}
