//! The result of parsing a body: a role and a boundary for each byte, the headings and the tables.

use std::ops::Range;

use super::boundary::{Boundary, detect_boundary};

/// What a byte of the body is.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Role {
    /// Content. Every chunk has some, unless the body has none.
    Text,
    /// Content in the form of an HTML character reference, such as `&amp;`.
    Entity,
    /// Searchable, but not enough for a chunk: a heading, a list marker or the language of a code block.
    Label,
    /// The `|` between table cells.
    CellSeparator,
    /// Syntax that stays with the adjacent content, but is not searchable, such as a link target.
    Markup,
    /// Syntax at which no chunk starts or ends: a rule or a reference definition.
    Excluded,
    /// Encoded data, which is in no chunk.
    Binary,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Heading {
    pub range: Range<usize>,
    pub level: u8,
    /// The index of the enclosing heading.
    pub parent: Option<usize>,
    pub text: Box<str>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Table {
    pub header_row: Range<usize>,
    pub end: usize,
}

/// All offsets are byte offsets in `text`.
#[derive(Debug)]
pub(crate) struct Layout<'a> {
    pub text: &'a str,
    pub roles: Vec<Role>,
    /// The boundaries that Markdown syntax determines. They override those that punctuation suggests.
    pub(super) boundaries: Vec<Option<Boundary>>,
    pub headings: Vec<Heading>,
    pub(super) tables: Vec<Table>,
}

impl<'a> Layout<'a> {
    /// Returns the layout of a text that has no markup.
    pub(super) fn new(text: &'a str) -> Self {
        let (roles, boundaries) = (vec![Role::Text; text.len()], vec![None; text.len()]);
        Self { text, roles, boundaries, headings: Vec::new(), tables: Vec::new() }
    }

    /// Assigns `role` to the bytes of `range` that are not encoded data.
    pub(super) fn set_role(&mut self, range: Range<usize>, role: Role) {
        for current in self.roles.get_mut(range).unwrap_or_default() {
            if *current != Role::Binary {
                *current = role;
            }
        }
    }

    /// Returns the boundary before the byte at `offset`, which is less than the length of the text.
    pub(crate) fn get_boundary(&self, offset: usize) -> Boundary {
        match self.boundaries[offset] {
            None => detect_boundary(self.text, offset),
            Some(Boundary::Joined) => detect_boundary(self.text, offset).min(Boundary::Joined),
            Some(boundary) => boundary,
        }
    }

    /// Returns the offsets of the characters in `range` that are content and not whitespace.
    pub(crate) fn find_content(&self, range: Range<usize>) -> impl DoubleEndedIterator<Item = usize> {
        self.find_characters(range, |role| matches!(role, Role::Text | Role::Entity))
    }

    /// Returns the offsets of the characters in `range` that are not whitespace and whose role `is_included`.
    pub(crate) fn find_characters(
        &self,
        range: Range<usize>,
        is_included: impl Fn(Role) -> bool,
    ) -> impl DoubleEndedIterator<Item = usize> {
        self.text[range.clone()].char_indices().filter_map(move |(index, character)| {
            let offset = range.start + index;
            (is_included(self.roles[offset]) && !character.is_whitespace()).then_some(offset)
        })
    }

    /// Returns the indexes of the headings that enclose `offset`, outermost first.
    pub(crate) fn get_heading_path(&self, offset: usize) -> Vec<usize> {
        let innermost = self.headings.partition_point(|heading| heading.range.start <= offset).checked_sub(1);
        let mut path: Vec<usize> =
            std::iter::successors(innermost, |index| self.headings[*index].parent).collect();
        path.reverse();
        path
    }

    /// Returns the header row of the table that has `offset` in one of its other rows.
    pub(crate) fn find_header_row(&self, offset: usize) -> Option<Range<usize>> {
        let table =
            self.tables[..self.tables.partition_point(|table| table.header_row.end <= offset)].last()?;
        (offset < table.end).then(|| table.header_row.clone())
    }
}
