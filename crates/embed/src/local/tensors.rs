//! Reads the tensors of a safetensors file through a memory map.

#![allow(unsafe_code, reason = "the standard library has no memory mapping")]

use std::{
    fs::File,
    ops::{Deref, Range},
    path::{Path, PathBuf},
    sync::Arc,
};

use memmap2::Mmap;
use safetensors::{Dtype, SafeTensors, tensor::Metadata};

use crate::error::EmbedError;

/// The size of the field that holds the header's length.
const LENGTH_FIELD_BYTES: usize = 8;

pub(super) struct TensorFile {
    path: PathBuf,
    map: Arc<Mmap>,
    data_offset: usize,
    metadata: Metadata,
}

/// Row-major `f32` values.
pub(super) enum Tensor {
    /// An aligned range of the file, of which only the pages in use are read.
    Mapped(Arc<Mmap>, Range<usize>),
    Converted(Vec<f32>),
}

impl Deref for Tensor {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        match self {
            Self::Mapped(map, range) => bytemuck::cast_slice(&map[range.clone()]),
            Self::Converted(values) => values,
        }
    }
}

impl TensorFile {
    pub fn open(path: &Path) -> Result<Self, EmbedError> {
        // SAFETY: the file must not be modified while it is mapped. Files in the hub cache never are, and
        // docs/embeddings.md requires the same of a model directory.
        let map = File::open(path).and_then(|file| unsafe { Mmap::map(&file) });
        let map = map.map_err(|error| EmbedError::from_invalid_file(path, error))?;
        // This also checks that the tensors exactly cover the file.
        let (header_bytes, metadata) =
            SafeTensors::read_metadata(&map).map_err(|error| EmbedError::from_invalid_file(path, error))?;
        let data_offset = LENGTH_FIELD_BYTES + header_bytes;
        Ok(Self { path: path.to_owned(), map: Arc::new(map), data_offset, metadata })
    }

    pub fn has_tensor(&self, name: &str) -> bool {
        self.metadata.info(name).is_some()
    }

    /// Returns the shape of the tensor `name`, which must have `N` non-empty axes.
    pub fn get_shape<const N: usize>(&self, name: &str) -> Result<[usize; N], EmbedError> {
        let shape = self.metadata.info(name).and_then(|info| <[usize; N]>::try_from(&info.shape[..]).ok());
        shape
            .filter(|shape| !shape.contains(&0))
            .ok_or_else(|| self.create_error(format!("it has no non-empty tensor {name} with {N} axes")))
    }

    pub fn load_tensor(&self, name: &str, expected_shape: &[usize]) -> Result<Tensor, EmbedError> {
        let Some(info) = self.metadata.info(name).filter(|info| info.shape == expected_shape) else {
            return Err(self.create_error(format!("it has no tensor {name} of shape {expected_shape:?}")));
        };
        let range = self.data_offset + info.data_offsets.0..self.data_offset + info.data_offsets.1;
        let bytes = &self.map[range.clone()];
        Ok(match info.dtype {
            Dtype::F32 if cfg!(target_endian = "little") && range.start.is_multiple_of(size_of::<f32>()) => {
                Tensor::Mapped(self.map.clone(), range)
            }
            Dtype::F32 => convert_values(bytes, f32::from_le_bytes),
            Dtype::F64 => convert_values(bytes, |value| f64::from_le_bytes(value) as f32),
            Dtype::F16 => convert_values(bytes, |value| half::f16::from_le_bytes(value).to_f32()),
            Dtype::BF16 => convert_values(bytes, |value| half::bf16::from_le_bytes(value).to_f32()),
            Dtype::I8 => convert_values(bytes, |value| i8::from_le_bytes(value).into()),
            Dtype::I32 => convert_values(bytes, |value| i32::from_le_bytes(value) as f32),
            Dtype::I64 => convert_values(bytes, |value| i64::from_le_bytes(value) as f32),
            other => return Err(self.create_error(format!("{name} has the unsupported type {other:?}"))),
        })
    }

    fn create_error(&self, cause: String) -> EmbedError {
        EmbedError::from_invalid_file(&self.path, cause)
    }
}

fn convert_values<const N: usize>(bytes: &[u8], convert: impl Fn([u8; N]) -> f32) -> Tensor {
    Tensor::Converted(bytes.as_chunks().0.iter().copied().map(convert).collect())
}

/// Returns the row of `table` for `token_id`.
pub(super) fn get_token_row(table: &[f32], width: usize, token_id: usize) -> Result<&[f32], EmbedError> {
    table.chunks_exact(width).nth(token_id).ok_or_else(|| {
        EmbedError::Rejected(format!(
            "the weights have no row for token {token_id}, so tokenizer.json belongs to another model"
        ))
    })
}
