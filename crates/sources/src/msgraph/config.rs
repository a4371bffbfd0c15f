use serde::Deserialize;

use super::{api::Address, auth::MicrosoftSettings, connector::GraphDrives};
use crate::{
    OpenContext, RemoteSettings, Selector, Source, SourceError, SourceSettings, driver::Driver,
    file_rules::FileSettings,
};

pub(super) const PREFIX: &str = "msgraph:";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GraphSettings {
    #[serde(flatten)]
    microsoft: MicrosoftSettings,
    #[serde(flatten)]
    remote: RemoteSettings,
    #[serde(flatten)]
    files: FileSettings,
}

impl SourceSettings for GraphSettings {
    const NAME: &str = "Microsoft Graph";
    const SELECTOR: Selector = Selector::Prefixes(&[PREFIX]);

    fn open(self, context: &OpenContext) -> Result<Box<dyn Source + Send>, SourceError> {
        let client = self.microsoft.build_graph_client(&self.remote, &context.cancellation)?;
        let drives = GraphDrives::new(client, Address::parse(context.address)?, self.files.build_rules()?);
        Ok(Box::new(Driver::new(drives, &self.remote, context)))
    }
}
