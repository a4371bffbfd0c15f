//! A Python embedder as an [`Embedder`]. Its code runs on the calling thread, as a step does.

use std::sync::Arc;

use pyo3::{prelude::*, pybacked::PyBackedBytes};
use truesync::{
    CancellationToken,
    derive::{EmbedError, Embedder, Pipeline},
};

use crate::caller::Caller;

/// An `EmbedderCallback` of the Python package.
pub struct EmbedderCallback {
    model_name: String,
    object: Arc<Py<PyAny>>,
}

struct PythonEmbedder {
    callback: EmbedderCallback,
    caller: Caller,
    /// The token of the run, which an exception such as `KeyboardInterrupt` cancels.
    cancel: CancellationToken,
}

impl EmbedderCallback {
    pub fn new(object: Bound<PyAny>) -> PyResult<Self> {
        Ok(Self { model_name: object.getattr("model_name")?.extract()?, object: Arc::new(object.unbind()) })
    }

    /// Returns `pipeline` with this embedder. It is valid for one run, which does not end until it is dropped.
    pub fn attach_to(
        self,
        pipeline: Pipeline,
        caller: Caller,
        cancel: &CancellationToken,
    ) -> truesync::Result<Pipeline> {
        pipeline.with_embedder(Arc::new(PythonEmbedder { callback: self, caller, cancel: cancel.clone() }))
    }
}

impl PythonEmbedder {
    /// The callback returns one buffer of `f32` values for each vector, and the cause of a failure or `None`.
    fn call_embedder(&self, texts: &[&str], is_query: bool) -> Result<Vec<Vec<f32>>, EmbedError> {
        let object = self.callback.object.clone();
        let texts: Vec<_> = texts.iter().map(|text| (*text).to_owned()).collect();
        let result = self.caller.call_on_caller_thread(move |py| {
            let (buffers, cause): (Vec<PyBackedBytes>, Option<String>) =
                object.call1(py, (texts, is_query))?.extract(py)?;
            PyResult::Ok((buffers.iter().map(|buffer| decode_vector(buffer)).collect(), cause))
        });
        match result.wait() {
            Ok(Ok((vectors, None))) => Ok(vectors),
            Ok(Ok((_, Some(cause)))) => Err(EmbedError::Rejected(cause)),
            _ => {
                self.cancel.cancel();
                Err(EmbedError::Cancelled)
            }
        }
    }
}

impl Embedder for PythonEmbedder {
    fn get_model_name(&self) -> String {
        self.callback.model_name.clone()
    }

    fn embed_documents(&self, texts: &[&str], _: &CancellationToken) -> Result<Vec<Vec<f32>>, EmbedError> {
        self.call_embedder(texts, false)
    }

    fn embed_query(&self, query: &str) -> Result<Vec<f32>, EmbedError> {
        // The library rejects an empty vector.
        Ok(self.call_embedder(&[query], true)?.pop().unwrap_or_default())
    }
}

/// `buffer` has `f32` values in native byte order.
pub fn decode_vector(buffer: &[u8]) -> Vec<f32> {
    buffer.as_chunks().0.iter().map(|bytes| f32::from_ne_bytes(*bytes)).collect()
}
