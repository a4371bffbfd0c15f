//! The ground truth: a record file and its random mutations.

use std::path::{Path, PathBuf};

use fastrand::Rng;
use serde_json::json;
use truesync::{
    Source,
    sources::{
        Description, Item, Listing, Request, SourceError,
        records::{RecordFile, RecordFormat},
    },
};

use crate::history::{Readers, generate_readers, make_acl};

const DIRECTORY_COUNT: usize = 6;
const SCOPE_COUNT: usize = 7;
/// The body that is the empty string.
pub const EMPTY_BODY: usize = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    pub id: usize,
    pub body: usize,
    /// `None` if it has no ACL of its own.
    pub readers: Option<Readers>,
}

pub fn get_directory(id: usize) -> usize {
    id % DIRECTORY_COUNT
}

#[derive(Debug)]
pub struct Export {
    records: Vec<Record>,
    /// Ids with this remainder are out of scope.
    pub scope: usize,
    pub has_invalid_line: bool,
    /// Whether the source reports empty directories, as a directory source does.
    pub has_directories: bool,
    has_own_acls: bool,
    /// Whether most changes remove records, each time fewer than the deletion guard's threshold.
    is_shrinking: bool,
    last_number: usize,
}

impl Export {
    pub fn new(rng: &mut Rng) -> Self {
        let mut export = Self {
            records: Vec::new(),
            scope: 0,
            has_invalid_line: false,
            has_directories: rng.bool(),
            has_own_acls: rng.bool(),
            is_shrinking: rng.u8(..4) == 0,
            last_number: 0,
        };
        export.append_records([3, 30, 85, 85][rng.usize(..4)], rng);
        export
    }

    pub fn list_records(&self) -> Vec<Record> {
        self.records.iter().copied().filter(|record| record.id % SCOPE_COUNT != self.scope).collect()
    }

    fn allocate_number(&mut self) -> usize {
        self.last_number += 1;
        self.last_number
    }

    fn append_records(&mut self, count: usize, rng: &mut Rng) {
        for _ in 0..count {
            let number = self.allocate_number();
            let readers = if self.has_own_acls && rng.bool() { Some(generate_readers(rng)) } else { None };
            self.records.push(Record { id: number, body: number, readers });
        }
    }

    pub fn change_records(&mut self, rng: &mut Rng) {
        self.has_invalid_line = rng.u8(..12) == 0;
        let record_count = self.records.len();
        if record_count < 3 {
            return self.append_records(30, rng);
        }
        let (index, span) = (rng.usize(..record_count), rng.usize(8..20).min(record_count));
        let chosen = self.records[index];
        match rng.u8(..24) {
            0..16 if self.is_shrinking => drop(self.records.drain(..record_count / 5)),
            0 => self.records.clear(),
            1 => self.records.retain(|_| rng.u8(..3) > 0),
            2 | 3 => drop(self.records.drain(..span)),
            4 | 5 => self.records.truncate(record_count - span),
            6 => self.records.retain(|record| get_directory(record.id) != get_directory(chosen.id)),
            7 => {
                for record in &mut self.records[index / 2..] {
                    record.body = EMPTY_BODY;
                }
            }
            8 => {
                for record in &mut self.records[index..] {
                    record.readers = None;
                }
            }
            9 | 10 if self.has_own_acls => {
                self.records.retain(|record| record.id != chosen.id);
                for _ in 0..2 {
                    let duplicate = Record {
                        body: self.allocate_number(),
                        readers: Some(generate_readers(rng)),
                        ..chosen
                    };
                    self.records.insert(rng.usize(..=self.records.len()), duplicate);
                }
            }
            11 => self.scope = rng.usize(..SCOPE_COUNT),
            12 | 13 => {
                for index in index / 2..record_count {
                    self.records[index].id = self.allocate_number();
                }
            }
            14..18 => {
                self.records.drain(..span);
                self.append_records(span, rng);
            }
            18..20 => drop(self.records.remove(index)),
            20..22 if self.has_own_acls => self.records[index].readers = Some(generate_readers(rng)),
            _ => self.records[index].body = self.allocate_number(),
        }
    }

    /// Removes invalid lines and duplicate ids and adds missing ACLs, so that no record fails.
    pub fn correct_records(&mut self, rng: &mut Rng) {
        self.has_invalid_line = false;
        self.records.sort_by_key(|record| record.id);
        self.records.dedup_by_key(|record| record.id);
        for record in &mut self.records {
            if self.has_own_acls && record.readers.is_none() {
                record.readers = Some(generate_readers(rng));
            }
        }
    }

    pub fn write_file(&self, path: &Path) -> ExportSource {
        let records = self.list_records();
        let mut lines: Vec<_> = records.iter().map(format_line).collect();
        if self.has_invalid_line {
            lines.insert(lines.len() / 2, "{".to_owned());
        }
        std::fs::write(path, lines.join("\n")).unwrap();
        let is_empty =
            |directory: &usize| !records.iter().any(|record| get_directory(record.id) == *directory);
        let empty_directories =
            (0..DIRECTORY_COUNT).filter(|_| self.has_directories).filter(is_empty).collect();
        ExportSource { path: path.to_owned(), scope: self.scope, empty_directories }
    }
}

fn format_line(record: &Record) -> String {
    let body = if record.body == EMPTY_BODY { String::new() } else { record.body.to_string() };
    let mut fields =
        json!({"id": format!("{}/{}", get_directory(record.id), record.id), "title": "title", "body": body});
    if let Some(readers) = record.readers {
        // The revision tells the oracle that this version had an ACL of its own.
        (fields["acl"], fields["revision"]) = (json!(make_acl(readers)), json!(format!("own {readers}")));
    }
    fields.to_string()
}

/// Wraps `RecordFile`, adding a scope and empty directories.
#[derive(Clone)]
pub struct ExportSource {
    path: PathBuf,
    scope: usize,
    empty_directories: Vec<usize>,
}

impl ExportSource {
    fn open_file(&self) -> RecordFile {
        RecordFile::open(&self.path, RecordFormat::default()).unwrap()
    }
}

impl Source for ExportSource {
    fn describe(&self) -> Description {
        self.open_file().describe().scoped_by("partition", self.scope)
    }

    fn list(&mut self, request: &Request, listing: &dyn Listing) -> Result<(), SourceError> {
        self.open_file().list(request, listing)?;
        listing.send(
            self.empty_directories.iter().map(|name| Item::EmptyDirectory(format!("{name}/"))).collect(),
        )
    }
}
