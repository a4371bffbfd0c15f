//! The native backend of the search methods of `truesync.Mirror`.

use pyo3::prelude::*;
use truesync::{
    Caller, Error, Principal, SyncOptions,
    derive::{DeriveConfig, Pipeline},
    search::JsonArguments,
};

use crate::{
    caller::run_without_gil,
    document::KnowledgeDocument,
    embedder::{EmbedderCallback, decode_vector},
    engine::{Engine, parse_settings, to_json_string, to_python_document, with_wait_notice},
    errors::convert_engine_error,
};

/// Searches one database with fixed `[derive]` settings. It keeps a built-in model loaded between calls.
#[pyclass(module = "truesync._native", frozen)]
pub struct Searcher {
    engine: Py<Engine>,
    pipeline: Pipeline,
}

#[pymethods]
impl Searcher {
    /// `settings` has the keys of `[derive]`.
    #[new]
    fn new(engine: Py<Engine>, settings: &Bound<PyAny>) -> PyResult<Self> {
        let config: DeriveConfig = parse_settings(settings)?;
        Ok(Self { engine, pipeline: config.open().map_err(convert_engine_error)? })
    }

    /// Returns the hits and the warnings as JSON. `embedder` replaces the embedder of the settings.
    fn search(
        &self,
        arguments: &Bound<PyAny>,
        caller: CallerArgument,
        vector: Option<&[u8]>,
        embedder: Option<Bound<PyAny>>,
    ) -> PyResult<String> {
        let mut query = JsonArguments::new(parse_settings(arguments)?)
            .into_query(caller.parse()?)
            .map_err(convert_engine_error)?;
        query.vector = vector.map(decode_vector);
        let embedder = embedder.map(EmbedderCallback::new).transpose()?;
        let options = with_wait_notice(SyncOptions::default());
        self.engine.get().run_cancellable(arguments.py(), &options, |pool, calling_thread| {
            let results = match embedder {
                Some(embedder) => {
                    let pipeline =
                        embedder.attach_to(Pipeline::default(), calling_thread, &options.cancel)?;
                    pool.search(&query, &pipeline, &options)?
                }
                None => pool.search(&query, &self.pipeline, &options)?,
            };
            Ok(to_json_string((results.hits, results.warnings)))
        })
    }

    fn get_document(
        &self,
        py: Python,
        name: &str,
        external_id: &str,
        caller: CallerArgument,
    ) -> PyResult<Option<KnowledgeDocument>> {
        let (pool, caller) = (self.engine.get().get_pool(), caller.parse()?);
        let document = run_without_gil(py, || pool.get_readable_document(name, external_id, &caller))?;
        document.map_err(convert_engine_error)?.map(to_python_document).transpose()
    }

    fn list_principals(&self, py: Python, principals: Vec<String>) -> PyResult<Vec<String>> {
        let principals = parse_principals(&principals)?;
        let expanded =
            self.engine.get().read_without_gil(py, |mirror| mirror.list_principals(&principals))?;
        Ok(expanded.iter().map(Principal::to_string).collect())
    }

    fn list_model_names(&self, py: Python) -> PyResult<Vec<String>> {
        self.engine.get().read_without_gil(py, |mirror| mirror.list_model_names())
    }
}

/// The value of a `truesync.Caller`, or principals in their text form.
#[derive(FromPyObject)]
enum CallerArgument {
    Role(String),
    Principals(Vec<String>),
}

impl CallerArgument {
    fn parse(&self) -> PyResult<Caller> {
        match self {
            Self::Principals(texts) => Ok(Caller::Named(parse_principals(texts)?)),
            Self::Role(role) if role == "operator" => Ok(Caller::Operator),
            Self::Role(role) if role == "unrestricted" => Ok(Caller::Unrestricted),
            Self::Role(role) => {
                Err(convert_engine_error(Error::Configuration(format!("unknown caller {role:?}"))))
            }
        }
    }
}

fn parse_principals(texts: &[String]) -> PyResult<Vec<Principal>> {
    let principals: Result<Vec<Principal>, _> = texts.iter().map(|text| text.parse()).collect();
    principals.map_err(|error| convert_engine_error(Error::Configuration(error.to_string())))
}
