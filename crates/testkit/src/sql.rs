//! Queries that run on both stores.

/// Returns each row as its columns joined by `|`. A vector is formatted as `[1,2]` for both stores.
pub fn run_sql(database_location: &str, query: &str) -> Vec<String> {
    use rusqlite::types::Value::{Blob, Integer, Text};
    if database_location.starts_with("postgres") {
        let mut client = postgres::Client::connect(
            &format!("{database_location}?options=-csearch_path%3Dtruesync"),
            postgres::NoTls,
        )
        .unwrap();
        let format_row = |message| match message {
            postgres::SimpleQueryMessage::Row(row) => Some(
                (0..row.len()).map(|column| row.get(column).unwrap_or("null")).collect::<Vec<_>>().join("|"),
            ),
            _ => None,
        };
        return client
            .simple_query(query)
            .unwrap()
            .into_iter()
            .filter_map(format_row)
            .map(|line| line.replace('{', "[").replace('}', "]"))
            .collect();
    }
    let format_cell = |value| match value {
        Text(text) => text,
        Integer(number) => number.to_string(),
        Blob(bytes) => format!(
            "[{}]",
            bytes
                .as_chunks()
                .0
                .iter()
                .map(|float_bytes| f32::from_le_bytes(*float_bytes).to_string())
                .collect::<Vec<_>>()
                .join(",")
        ),
        _ => "null".to_owned(),
    };
    let connection = rusqlite::Connection::open(database_location).unwrap();
    let mut statement = connection.prepare(query).unwrap();
    let column_count = statement.column_count();
    let format_row = |row: &rusqlite::Row| {
        Ok((0..column_count).map(|column| format_cell(row.get_unwrap(column))).collect::<Vec<_>>().join("|"))
    };
    statement.query_map([], format_row).unwrap().map(Result::unwrap).collect()
}
