use serde::Deserialize;

use super::{api::DriveApi, auth::GoogleSettings, connector::GoogleDrive};
use crate::{
    OpenContext, RemoteSettings, Selector, Source, SourceError, SourceSettings, driver::Driver,
    file_rules::FileSettings, http::is_path_segment,
};

const DEFAULT_BASE_URL: &str = "https://www.googleapis.com/drive/v3";
const SCOPE: &str = "https://www.googleapis.com/auth/drive.readonly";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct DriveSettings {
    /// The organization's domains. By default that is the domain of the account that reads.
    domains: Vec<String>,
    #[serde(flatten)]
    google: GoogleSettings,
    #[serde(flatten)]
    remote: RemoteSettings,
    #[serde(flatten)]
    files: FileSettings,
}

impl SourceSettings for DriveSettings {
    const NAME: &str = "Google Drive";
    const SELECTOR: Selector = Selector::Prefixes(&["gdrive:"]);

    fn open(self, context: &OpenContext) -> Result<Box<dyn Source + Send>, SourceError> {
        let client =
            self.google.build_client(&self.remote, DEFAULT_BASE_URL, SCOPE, &context.cancellation)?;
        if !is_path_segment(context.address) {
            return Err(SourceError::Configuration(
                "a Drive source is gdrive:ID, with the last part of the folder's address; correct it"
                    .to_owned(),
            ));
        }
        let api = DriveApi::new(client, context.address, self.domains);
        Ok(Box::new(Driver::new(GoogleDrive::new(api, self.files.build_rules()?), &self.remote, context)))
    }
}
