//! Recognizes the text in an image with the program `tesseract`.

use std::{
    io::{self, Write},
    process::{Command, Output, Stdio},
};

use super::{context::ParseContext, pdf::join_hyphenated_words};
use crate::{
    ExtractError,
    document::{Block, Document},
    limits::limit_child_cpu_time,
    ocr_program::OcrProgram,
};

const MAX_CPU_SECONDS: u64 = 600;
/// On a scale of 100. A paragraph below this is part of a picture, and a page below this is illegible.
const MIN_CONFIDENCE: f32 = 50.0;
/// Fewer uncertain words than this are not text.
const MIN_ILLEGIBLE_WORDS: usize = 8;
const TSV_COLUMN_COUNT: usize = 12;

struct Word<'a> {
    /// The numbers of its page, block and paragraph.
    paragraph: [&'a str; 3],
    confidence: f32,
    text: &'a str,
}

pub(super) fn parse_image(bytes: &[u8], context: &ParseContext) -> Result<Document, ExtractError> {
    let mut blocks =
        recognize_image(bytes, context)?.ok_or_else(|| ExtractError::Illegible("the image".into()))?;
    join_hyphenated_words(&mut blocks);
    Ok(blocks.into())
}

/// Returns `None` if the text is illegible. `image` must be an image: tesseract reads other input as a list of paths.
pub(super) fn recognize_image(
    image: &[u8],
    context: &ParseContext,
) -> Result<Option<Vec<Block>>, ExtractError> {
    let program = context.ocr.ok_or_else(|| ExtractError::NeedsOcr("the image".into()))?;
    let output = run_program(program, image).map_err(|error| ExtractError::OcrFailed(error.to_string()))?;
    (context.report_progress)();
    let messages = String::from_utf8_lossy(&output.stderr);
    // With several languages, tesseract continues without one that is missing.
    let is_missing = |language: &&str| messages.contains(&format!("Failed loading language '{language}'"));
    if let Some(language) = program.language.split('+').find(is_missing) {
        return Err(ExtractError::OcrLanguageMissing(language.to_owned()));
    }
    if !output.status.success() {
        return Err(ExtractError::OcrFailed(format!(
            "{}: {:.200}",
            output.status,
            messages.lines().next().unwrap_or_default()
        )));
    }
    Ok(convert_table(&String::from_utf8_lossy(&output.stdout)))
}

fn run_program(program: &OcrProgram, image: &[u8]) -> io::Result<Output> {
    let mut command = Command::new(&program.path);
    // Mode 1 detects the orientation of the page. Tesseract's own threads make it slower.
    command.args(["stdin", "stdout", "-l", &program.language, "--psm", "1", "-c", "tessedit_create_tsv=1"]);
    command
        .env_clear()
        .env("OMP_THREAD_LIMIT", "1")
        .envs(program.data_directory.iter().map(|path| ("TESSDATA_PREFIX", path)));
    limit_child_cpu_time(&mut command, MAX_CPU_SECONDS);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    // Tesseract reads all input before it writes. If it exits first, its status and messages give the cause.
    if let Some(mut input) = child.stdin.take() {
        let _ = input.write_all(image);
    }
    child.wait_with_output()
}

fn convert_table(table: &str) -> Option<Vec<Block>> {
    let words: Vec<_> = table.lines().filter_map(parse_word).collect();
    let is_legible = |words: &[Word]| {
        words.iter().map(|word| word.confidence).sum::<f32>() >= MIN_CONFIDENCE * words.len() as f32
    };
    let long_word_count = words
        .iter()
        .filter(|word| word.text.chars().filter(|character| character.is_alphanumeric()).count() >= 3)
        .count();
    if long_word_count >= MIN_ILLEGIBLE_WORDS && !is_legible(&words) {
        return None;
    }
    // Tesseract may start a paragraph in the middle of a sentence.
    let is_same_paragraph = |left: &Word, right: &Word| {
        left.paragraph == right.paragraph
            || (left.confidence.min(right.confidence) >= MIN_CONFIDENCE
                && !left.text.ends_with(['.', ':'])
                && right.text.starts_with(char::is_lowercase))
    };
    let paragraphs = words.chunk_by(is_same_paragraph).filter(|words| is_legible(words));
    Some(paragraphs.map(|words| Block::from_text(&join_words(words))).collect())
}

fn parse_word(line: &str) -> Option<Word<'_>> {
    let columns: [_; TSV_COLUMN_COUNT] = line.split('\t').collect::<Vec<_>>().try_into().ok()?;
    let [_, page, block, paragraph, .., confidence, text] = columns;
    let confidence = confidence.parse().ok()?;
    (!text.trim().is_empty()).then_some(Word { paragraph: [page, block, paragraph], confidence, text })
}

/// Chinese and Japanese have no spaces between words.
fn join_words(words: &[Word]) -> String {
    let is_unspaced = |character: char| matches!(character, '\u{3000}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ff00}'..='\u{ff65}');
    let mut output = String::new();
    for word in words {
        output.extend([
            if output.ends_with(is_unspaced) && word.text.starts_with(is_unspaced) { "" } else { " " },
            word.text,
        ]);
    }
    output
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_row(paragraph: u32, confidence: f32, text: &str) -> String {
        format!("5\t1\t1\t{paragraph}\t1\t1\t0\t0\t9\t9\t{confidence}\t{text}\n")
    }

    #[test]
    fn uncertain_paragraphs_are_dropped_and_an_uncertain_page_is_illegible() {
        let rows = [(1, 95.0, "Gate"), (1, 40.0, "7"), (2, 20.0, "~w"), (3, 90.0, "倉"), (3, 90.0, "庫")];
        let table = rows.map(|(paragraph, confidence, text)| build_row(paragraph, confidence, text)).concat();
        assert_eq!(convert_table(&table), Some(vec![Block::from_text("Gate 7"), Block::from_text("倉庫")]));
        assert_eq!(convert_table(&build_row(1, 30.0, "xqz").repeat(MIN_ILLEGIBLE_WORDS)), None);
    }
}
