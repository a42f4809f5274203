//! A batch's headers, in three layers: columns over each event's own, over the shared ones.

use super::column::{Column, Values};
use super::{Batch, EventHeaders, Headers, Inner};
use std::ops::Range;
use std::sync::Arc;

impl Batch {
    /// Sets the headers that every event has.
    pub fn with_shared_headers(mut self, headers: Headers) -> Self {
        Arc::make_mut(&mut self.0).shared = headers;
        self
    }

    /// Sets the headers that vary. They win over shared ones of the same name.
    pub fn with_event_headers(mut self, headers: EventHeaders) -> Self {
        assert_eq!(headers.events(), self.len(), "each event needs its headers");
        Arc::make_mut(&mut self.0).own = headers.into();
        self
    }

    /// Sets a header to a number for each event. It is stored, and packed, without being made text.
    pub fn with_number_header(mut self, name: &str, numbers: Vec<i64>) -> Self {
        assert_eq!(numbers.len(), self.len(), "each event needs its number");
        Arc::make_mut(&mut self.0).set_column(Column::numbers(name, numbers));
        self
    }

    /// Each event's value of a header, if [`Self::with_number_header`] set it.
    pub fn numbers(&self, name: &str) -> Option<&[i64]> {
        match &self.0.column(name)?.values {
            Values::Numbers(numbers, _) => Some(numbers),
            Values::Text(_) => None,
        }
    }

    #[inline]
    pub fn header(&self, event: usize, name: &str) -> Option<&str> {
        self.0.header(event, name)
    }

    pub fn headers(&self, event: usize) -> impl Iterator<Item = (&str, &str)> {
        self.headers_with(event, |_| true)
    }

    /// As [`Self::headers`], without those that [`Self::with_number_header`] set.
    #[inline]
    pub fn text_headers(&self, event: usize) -> impl Iterator<Item = (&str, &str)> {
        self.headers_with(event, |column| matches!(column.values, Values::Text(_)))
    }

    #[inline]
    fn headers_with(&self, event: usize, wanted: impl Fn(&Column) -> bool) -> impl Iterator<Item = (&str, &str)> {
        let shared = self.0.shared.iter().filter(move |(name, _)| self.0.own.get(event, name).is_none());
        let shows = move |(name, _): &(&str, &str)| self.0.column(name).is_none_or(|over| over.get(event).is_none());
        let columns = self.0.columns.iter().filter(move |column| wanted(column));
        let set = columns.filter_map(move |column| Some((&*column.name, column.get(event)?)));
        shared.chain(self.0.own.iter(event)).filter(shows).chain(set)
    }

    /// Splits the batch into stretches of events known to have the same headers, so that whatever depends on headers
    /// is worked out once for each.
    pub fn header_runs(&self) -> impl Iterator<Item = Range<usize>> {
        self.runs_over(self.0.columns.iter().map(Arc::as_ref).collect())
    }

    /// As [`Self::header_runs`], but other headers than these may differ within a stretch.
    pub fn header_runs_of<'a>(&'a self, names: &[&str]) -> impl Iterator<Item = Range<usize>> + use<'a> {
        self.runs_over(names.iter().filter_map(|name| self.0.column(name)).collect())
    }

    fn runs_over<'a>(&'a self, columns: Vec<&'a Column>) -> impl Iterator<Item = Range<usize>> {
        let (own, len, mut start) = (&*self.0.own, self.len(), 0);
        let may_vary = own.events() > 0 || !columns.is_empty();
        std::iter::from_fn(move || {
            let differs = |&at: &usize| !(own.are_same(at - 1, at) && columns.iter().all(|it| it.repeats_at(at)));
            let end = if may_vary { (start + 1..len).find(differs).unwrap_or(len) } else { len };
            (start < len).then(|| std::mem::replace(&mut start, end)..end)
        })
    }
}

impl Inner {
    #[inline]
    fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().map(Arc::as_ref).find(|column| *column.name == *name)
    }

    #[inline]
    fn header(&self, event: usize, name: &str) -> Option<&str> {
        let set = self.column(name).and_then(|column| column.get(event));
        set.or_else(|| self.own.get(event, name)).or_else(|| self.shared.get(name))
    }

    /// The values that it replaces are removed, not hidden: they may be secret, and a packed batch would hold them.
    pub(super) fn set_column(&mut self, mut column: Column) {
        let name = column.name.clone();
        if self.header_names().any(|other| *other == *name) {
            column = column.over(|event| self.header(event, &name));
            self.remove_headers(|other| *other == *name);
        }
        self.columns.push(column.into());
    }

    /// Of all events, with repeats.
    pub(super) fn header_names(&self) -> impl Iterator<Item = &str> {
        let set = self.columns.iter().map(|column| &*column.name);
        set.chain(self.shared.iter().map(|(name, _)| name)).chain(self.own.names())
    }

    pub(super) fn remove_headers(&mut self, mut remove: impl FnMut(&str) -> bool) {
        self.columns.retain(|column| !remove(&column.name));
        self.shared = self.shared.iter().filter(|(name, _)| !remove(name)).collect();
        if self.own.names().any(&mut remove) {
            self.own = self.own.without(remove).into();
        }
    }
}
