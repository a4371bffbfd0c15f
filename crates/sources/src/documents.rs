use std::{convert::Infallible, error::Error};

use crate::{Description, Item, Listing, Request, Shape, Source, SourceError, records};

/// An iterator of documents, tombstones or other [`Item`]s as a source. It is a full snapshot unless the mode
/// says otherwise.
pub struct Documents<I>(Option<I>);

impl Documents<()> {
    /// Creates a source from an infallible iterator.
    pub fn new<T: Into<Item>>(
        items: impl IntoIterator<Item = T>,
    ) -> Documents<impl Iterator<Item = Result<T, Infallible>>> {
        Self::fallible(items.into_iter().map(Ok))
    }

    /// Creates a source from a fallible iterator. Its first error ends the run, and nothing is deleted for absence.
    pub fn fallible<I: IntoIterator>(items: I) -> Documents<I::IntoIter> {
        Documents(Some(items.into_iter()))
    }
}

impl<I, T, E> Source for Documents<I>
where
    I: Iterator<Item = Result<T, E>>,
    T: Into<Item>,
    E: Into<Box<dyn Error + Send + Sync>>,
{
    fn describe(&self) -> Description {
        Description::new(records::KIND, Shape::Export)
    }

    fn list(&mut self, _: &Request, listing: &dyn Listing) -> Result<(), SourceError> {
        // An exhausted iterator would look like an empty snapshot.
        let mut items = self.0.take().ok_or_else(|| {
            SourceError::BrokeOff(
                "the iterator is already consumed; create a new one for each sync".to_owned(),
            )
        })?;
        items.try_for_each(|item| {
            listing.send(vec![item.map_err(|error| SourceError::Other(error.into()))?.into()])
        })
    }
}
