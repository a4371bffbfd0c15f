//! Decodes an object that was uploaded with a `Content-Encoding`.

use std::io::Read;

use flate2::read::{MultiGzDecoder, ZlibDecoder};

use crate::limits::MAX_DOCUMENT_BYTES;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Debug, thiserror::Error)]
pub(super) enum DecodeError {
    #[error("its Content-Encoding is {0}, which is not supported; upload it with gzip or with no encoding")]
    Unsupported(String),
    #[error("it does not match its Content-Encoding: {0}; upload it again")]
    Corrupt(#[from] std::io::Error),
    #[error("it exceeds the limit of {} MiB when it is decompressed; split or exclude it", MAX_DOCUMENT_BYTES >> 20)]
    TooLarge,
}

/// `encodings` is the header's value, which lists them in the order in which they were applied.
pub(super) fn decode_content(encodings: &str, mut bytes: Vec<u8>) -> Result<Vec<u8>, DecodeError> {
    for encoding in encodings.to_ascii_lowercase().rsplit(',').map(str::trim) {
        bytes = match encoding {
            "gzip" | "x-gzip" if bytes.starts_with(&GZIP_MAGIC) => {
                read_limited(MultiGzDecoder::new(&*bytes))?
            }
            "deflate" => read_limited(ZlibDecoder::new(&*bytes))?,
            "br" | "zstd" | "compress" => return Err(DecodeError::Unsupported(encoding.to_owned())),
            // No provider validates the header, so it may name a charset, or gzip for plain content.
            _ => bytes,
        };
    }
    Ok(bytes)
}

fn read_limited(decoder: impl Read) -> Result<Vec<u8>, DecodeError> {
    let mut content = Vec::new();
    if decoder.take(MAX_DOCUMENT_BYTES as u64 + 1).read_to_end(&mut content)? > MAX_DOCUMENT_BYTES {
        return Err(DecodeError::TooLarge);
    }
    Ok(content)
}
