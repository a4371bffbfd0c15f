//! Output helpers. Control characters in user-supplied text are escaped, so a terminal does not interpret them.

use std::{
    fmt::Display,
    io::{self, BufWriter, StdoutLock, Write},
};

use serde::Serialize;
pub use truesync::display::{escape_inline, escape_multiline, pluralize};

/// Writes `message` as one escaped line to stderr, ignoring write errors.
pub fn print_stderr(message: impl Display) {
    let _ = io::stderr().write_all(format!("{}\n", escape_inline(&message.to_string())).as_bytes());
}

pub fn buffered_stdout() -> BufWriter<StdoutLock<'static>> {
    BufWriter::with_capacity(64 << 10, io::stdout().lock())
}

/// Writes `text` to stdout. A broken pipe is ignored, so that it does not change the command's exit code.
pub fn print_ignoring_broken_pipe(text: &[u8]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Prints a summary of other work than the command's own. With `json` it goes to stderr, so that all lines on stdout have
/// one shape.
pub fn print_side_summary(line: &str, json: bool) -> io::Result<()> {
    if json {
        print_stderr(line);
        return Ok(());
    }
    print_ignoring_broken_pipe(format!("{}\n", escape_inline(line)).as_bytes())
}

/// Writes `rows`, which have equal lengths, as left-aligned columns.
pub fn write_aligned_rows(out: &mut impl Write, rows: &[Vec<String>]) -> io::Result<()> {
    let get_width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(get_width).collect();
    for row in rows {
        let line: String = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}  ")).collect();
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}

pub fn write_json_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    out.write_all(b"\n")
}
