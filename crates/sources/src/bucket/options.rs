//! Selects the environment variables that apply to a source, given its own options.
//!
//! `object_store` ranks credentials and endpoints by their kind, not by their origin, so an inherited one could
//! replace the source's own.

use std::collections::BTreeSet;

/// Mutually exclusive ways to provide one thing, each as the canonical names of its options.
type Alternatives = &'static [&'static [&'static str]];

pub(super) struct ProviderOptions {
    variable_prefix: &'static str,
    /// The variables that lack the prefix, each with its option.
    other_variables: &'static [(&'static str, &'static str)],
    credentials: Alternatives,
    /// The options that are inherited only with the credentials that they modify.
    credential_modifiers: &'static [&'static str],
    endpoints: Alternatives,
}

pub(super) const S3_OPTIONS: ProviderOptions = ProviderOptions {
    variable_prefix: "AWS_",
    other_variables: &[],
    credentials: &[
        &["aws_access_key_id", "aws_secret_access_key"],
        &["aws_web_identity_token_file", "aws_role_arn"],
        &["aws_container_credentials_relative_uri"],
        &["aws_container_credentials_full_uri", "aws_container_authorization_token_file"],
    ],
    credential_modifiers: &["aws_session_token", "aws_skip_signature"],
    endpoints: &[&["aws_endpoint"], &["aws_endpoint_url_s3"]],
};

pub(super) const GOOGLE_OPTIONS: ProviderOptions = ProviderOptions {
    variable_prefix: "GOOGLE_",
    other_variables: &[("SERVICE_ACCOUNT", "google_service_account")],
    credentials: &[
        &["google_service_account"],
        &["google_service_account_key"],
        &["google_application_credentials"],
        &["google_bearer_token"],
    ],
    credential_modifiers: &["google_skip_signature"],
    endpoints: &[],
};

const AZURE_SAS: &str = "azure_storage_sas_key";
const AZURE_CLIENT_ID: &str = "azure_storage_client_id";
const AZURE_TENANT_ID: &str = "azure_storage_tenant_id";

pub(super) const AZURE_OPTIONS: ProviderOptions = ProviderOptions {
    variable_prefix: "AZURE_",
    other_variables: &[("IDENTITY_ENDPOINT", "azure_msi_endpoint")],
    credentials: &[
        &["azure_storage_account_key"],
        &["azure_storage_token"],
        &[AZURE_SAS],
        &[AZURE_CLIENT_ID, AZURE_TENANT_ID, "azure_storage_client_secret"],
        &[AZURE_CLIENT_ID, AZURE_TENANT_ID, "azure_federated_token_file"],
        &["azure_use_azure_cli"],
        &["azure_object_id"],
        &["azure_msi_resource_id"],
        &[
            "azure_fabric_token_service_url",
            "azure_fabric_workload_host",
            "azure_fabric_session_token",
            "azure_fabric_cluster_identifier",
        ],
    ],
    credential_modifiers: &["azure_credential_type", "azure_skip_signature"],
    endpoints: &[&["azure_storage_endpoint"], &["azure_storage_use_emulator"]],
};

impl ProviderOptions {
    /// Returns the lowercase name and the value of each of the provider's variables. A later one takes precedence.
    pub fn read_variables(&self) -> Vec<(String, String)> {
        let mut variables = Vec::new();
        for (name, value) in std::env::vars_os() {
            let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) else { continue };
            match self.other_variables.iter().find(|(variable, _)| *variable == name) {
                Some((_, option)) => variables.push(((*option).to_owned(), value)),
                None if name.starts_with(self.variable_prefix) => {
                    variables.push((name.to_lowercase(), value))
                }
                None => {}
            }
        }
        // `AZURE_CLIENT_ID` may be meant for SharePoint, unlike `AZURE_STORAGE_CLIENT_ID`.
        variables.sort_by_key(|(name, _)| name.starts_with("azure_storage_"));
        variables
    }

    /// Whether the option `name` applies, as one of `inherited`, to a source that has the options `own`.
    pub fn is_applicable(&self, name: &str, inherited: &BTreeSet<String>, own: &BTreeSet<String>) -> bool {
        let has_own_credentials = own.iter().any(|name| contains_option(self.credentials, name));
        if has_own_credentials && self.credential_modifiers.contains(&name) {
            return false;
        }
        // A SAS can only be meant for storage, while an application's identity may be meant for SharePoint.
        let prefers_sas = inherited.contains(AZURE_SAS)
            && !has_own_credentials
            && !inherited.union(own).any(|name| name == "azure_credential_type");
        if prefers_sas && name == AZURE_CLIENT_ID {
            return false;
        }
        [self.credentials, self.endpoints].iter().all(|alternatives| is_compatible(alternatives, name, own))
    }
}

fn contains_option(alternatives: Alternatives, name: &str) -> bool {
    alternatives.iter().any(|options| options.contains(&name))
}

/// Whether `name` is in none of `alternatives`, or in one that also has all the options that the source has set.
fn is_compatible(alternatives: Alternatives, name: &str, own: &BTreeSet<String>) -> bool {
    let has_own_options = |options: &[&str]| {
        own.iter()
            .all(|own_name| options.contains(&own_name.as_str()) || !contains_option(alternatives, own_name))
    };
    !contains_option(alternatives, name)
        || alternatives.iter().any(|options| options.contains(&name) && has_own_options(options))
}
