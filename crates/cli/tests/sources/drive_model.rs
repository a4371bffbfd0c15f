//! The model behind the Drive and Graph mocks: a tree with inherited permissions, and a change log. As in the real
//! APIs, the log has no entries for the descendants of a changed folder.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use truesync_testkit::{
    mock_server::{Request, Response},
    suite::ChildEntries,
};

#[derive(Clone, Default)]
pub struct Node {
    pub parent: String,
    /// `None` for a folder.
    pub body: Option<String>,
    /// Increases when the node is written, moved or shared.
    pub version: usize,
    pub is_trashed: bool,
    pub readers: Vec<&'static str>,
    /// Further permissions, in the provider's form.
    pub permissions: Vec<Value>,
    /// Whether its own permissions replace the inherited ones.
    pub breaks_inheritance: bool,
    /// Whether it was ever shared. SharePoint keeps permissions of its own for such an item.
    pub is_shared: bool,
    /// Whether the account sees only the name of this folder.
    pub hides_children: bool,
    pub media_type: Option<&'static str>,
}

impl Node {
    pub fn compute_checksum(&self) -> Option<String> {
        Some(hex::encode(truesync::sources::Token::of(self.body.as_ref()?).0))
    }

    /// The time depends only on the body, so that a move does not make a new database differ from an old one.
    pub fn format_mtime(&self) -> String {
        let body_length = self.body.as_ref().map_or(0, String::len);
        truesync::Timestamp::from_second(1_700_000_000 + body_length as i64).unwrap().to_string()
    }
}

#[derive(Default)]
pub struct Drive {
    /// Keyed by id, which is also the node's name.
    pub nodes: BTreeMap<String, Node>,
    /// Each changed id, and whether its permissions changed.
    pub log: Vec<(String, bool)>,
    /// The restrictions of a shared drive of Google.
    pub restrictions: Option<Value>,
    /// Whether the account has only the root folder, and is no member of Google's shared drive.
    pub is_non_member: bool,
    /// Whether Graph ignores the header `Prefer`.
    pub ignores_preferences: bool,
    /// Graph's page size, in place of the small default. With it, tokens do not expire early.
    pub page_size: Option<usize>,
    issued_token_count: usize,
    remaining_token_uses: usize,
}

impl Drive {
    pub fn with_root() -> Self {
        Self {
            nodes: BTreeMap::from([("root".to_owned(), Node { readers: vec!["owner"], ..Node::default() })]),
            ..Self::default()
        }
    }

    pub fn upsert_node(&mut self, id: &str, parent: &str, body: Option<&str>) {
        let node = self.nodes.entry(id.to_owned()).or_default();
        (node.parent, node.body) = (parent.to_owned(), body.map(str::to_owned));
        node.version += 1;
        self.log.push((id.to_owned(), false));
    }

    /// Writes the file at `path` below the root, and creates its missing folders.
    pub fn write_file(&mut self, path: &str, body: &str) {
        let mut names: Vec<_> = path.split('/').collect();
        let (file_name, mut parent) = (names.pop().unwrap(), "root");
        for name in names {
            if !self.nodes.contains_key(name) {
                self.upsert_node(name, parent, None);
            }
            parent = name;
        }
        self.upsert_node(file_name, parent, Some(body));
    }

    pub fn trash_node(&mut self, id: &str) {
        self.nodes.get_mut(id).unwrap().is_trashed = true;
        self.log.push((id.to_owned(), false));
    }

    /// Whether the node or one of its ancestors is in the trash.
    pub fn is_trashed(&self, id: &str) -> bool {
        self.iter_ancestors(id).any(|(_, node)| node.is_trashed)
    }

    pub fn set_readers(&mut self, id: &str, readers: &[&'static str]) {
        self.share_node(id).readers = readers.to_vec();
    }

    /// Logs a change of sharing, and returns the node to make it in.
    pub fn share_node(&mut self, id: &str) -> &mut Node {
        self.log.push((id.to_owned(), true));
        let node = self.nodes.get_mut(id).unwrap();
        (node.version, node.is_shared) = (node.version + 1, true);
        node
    }

    /// Whether the node exists, and is below no folder that hides its children.
    pub fn is_visible(&self, id: &str) -> bool {
        self.nodes.contains_key(id) && !self.iter_ancestors(id).skip(1).any(|(_, node)| node.hides_children)
    }

    pub fn delete_subtree(&mut self, id: &str, child_entries: ChildEntries) {
        let mut descendant_ids: Vec<_> = self.nodes.keys().cloned().collect();
        descendant_ids
            .retain(|other| self.iter_ancestors(other).skip(1).any(|(ancestor_id, _)| ancestor_id == id));
        self.nodes.retain(|other, _| other != id && !descendant_ids.contains(other));
        let reported_ids = match child_entries {
            ChildEntries::Omitted => vec![id.to_owned()],
            ChildEntries::BeforeFolder => {
                // Each node precedes its parent.
                descendant_ids.sort_by_key(|id| !id.contains('.'));
                [descendant_ids, vec![id.to_owned()]].concat()
            }
            ChildEntries::AfterFolder => [vec![id.to_owned()], descendant_ids].concat(),
        };
        self.log.extend(reported_ids.into_iter().map(|id| (id, false)));
    }

    fn iter_ancestors(&self, id: &str) -> impl Iterator<Item = (&String, &Node)> + use<'_> {
        std::iter::successors(self.nodes.get_key_value(id), |(_, node)| {
            self.nodes.get_key_value(&node.parent)
        })
    }

    /// Returns the permissions of the node and those that it inherits. `build_grant` converts a reader.
    pub fn list_permissions(&self, id: &str, build_grant: impl Fn(&str) -> Value) -> Vec<Value> {
        let mut permissions = Vec::new();
        for (_, node) in self.iter_ancestors(id) {
            permissions.extend(
                node.readers.iter().map(|reader| build_grant(reader)).chain(node.permissions.clone()),
            );
            if node.breaks_inheritance {
                break;
            }
        }
        permissions
    }

    /// Issues access tokens that expire before `expires_in`, and responds with 401 unless `request` has the latest one.
    pub fn authenticate(&mut self, request: &Request, is_valid: impl Fn(&str) -> bool) -> Option<Response> {
        if request.path == "/token" {
            assert!(is_valid(&String::from_utf8_lossy(&request.body)));
            (self.issued_token_count, self.remaining_token_uses) =
                (self.issued_token_count + 1, self.page_size.map_or(12, |_| usize::MAX));
            return Some(Response::json(
                json!({"access_token": format!("t{}", self.issued_token_count), "expires_in": 3600}),
            ));
        }
        self.remaining_token_uses = self.remaining_token_uses.saturating_sub(1);
        (self.remaining_token_uses == 0
            || request.get_header("authorization") != format!("Bearer t{}", self.issued_token_count))
        .then(|| Response::new(401, ""))
    }
}
