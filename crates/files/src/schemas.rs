//! Finds the schema of each event whose body is an Avro datum, and keeps bodies that do not fit out of files.

use crate::path::Selection;
use crate::store::{FileUrl, Location, Store, Stores};
use flumen_core::component::{Context, SetAside};
use flumen_core::limits::MAX_SCHEMA_BYTES;
use flumen_core::{Batch, Doing, Error, ErrorKind, Result};
use flumen_formats::avro::Schema;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

const URL_HEADER: &str = "flume.avro.schema.url";
const LITERAL_HEADER: &str = "flume.avro.schema.literal";

/// How long a URL is taken to hold the same schema.
const FRESH: Duration = Duration::from_secs(10);
/// Senders choose what is remembered, so there must be a limit.
const MOST_REMEMBERED: usize = 64;

pub struct SchemaSource {
    /// For events that name no schema.
    pub fallback: Option<FileUrl>,
    /// The files and folders that a header may name, besides the fallback and the cluster that is written to.
    pub allowed: Vec<FileUrl>,
}

pub struct Schemas {
    source: SchemaSource,
    own_location: Location,
    context: Context,
    stores: Arc<Stores>,
    remembered: Vec<(Origin<String>, Found, Instant)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin<T> {
    Url(T),
    Literal(T),
    Fallback,
}

/// The error is why events are rejected.
type Found = Result<Schema, String>;

impl Schemas {
    pub fn new(source: SchemaSource, own_location: Location, context: Context, stores: Arc<Stores>) -> Self {
        Self { source, own_location, context, stores, remembered: Vec::new() }
    }

    /// Groups the events by their schema, each group in order.
    pub async fn sort(&mut self, batches: Vec<Batch>, aside: &mut SetAside) -> Result<Vec<(Schema, Vec<Batch>)>> {
        self.remembered.retain(|(.., at)| at.elapsed() < FRESH);
        let mut groups = BTreeMap::<_, Selection>::new();
        let mut rejected = BTreeMap::<_, Selection>::new();
        let batches = Arc::<[Batch]>::from(batches);
        for (at, batch) in batches.iter().enumerate() {
            for (origin, events) in origins(batch) {
                let selection = match self.find(origin).await? {
                    Ok(schema) => groups.entry(schema).or_insert_with(|| Selection::of(&batches)),
                    Err(reason) => rejected.entry(reason).or_insert_with(|| Selection::of(&batches)),
                };
                selection.add(at, events);
            }
        }
        let (groups, misfits) = self.context.env.blocking(move |_| drop_misfits(&batches, groups)).await;
        for (reason, events) in rejected.into_iter().chain([("the body does not fit its Avro schema".into(), misfits)])
        {
            events.into_batches().for_each(|batch| aside.reject(batch, &reason));
        }
        Ok(groups)
    }

    async fn find(&mut self, origin: Origin<&str>) -> Result<Found> {
        if let Some((_, found, _)) = self.remembered.iter().find(|known| known.0.map(String::as_str) == origin) {
            return Ok(found.clone());
        }
        let found = match (origin, &self.source.fallback) {
            (Origin::Literal(text), _) => {
                Schema::parse(text.as_bytes()).map_err(|why| format!("{LITERAL_HEADER} is no Avro schema: {why}"))
            }
            (Origin::Url(text), _) => match self.fetch_for_header(text).await {
                Err(error) if error.kind == ErrorKind::Retry => return Err(error),
                fetched => fetched.map_err(|error| format!("cannot use the header {URL_HEADER}: {error}")),
            },
            // Whatever is wrong with it hits every event.
            (Origin::Fallback, Some(url)) => {
                Ok(self.fetch(url).await.map_err(Error::retry).doing(|| format!("cannot use the schema {url}"))?)
            }
            (Origin::Fallback, None) => Err(format!("no {URL_HEADER}, {LITERAL_HEADER} or schemaURL gives a schema")),
        };
        self.remembered.truncate(MOST_REMEMBERED - 1);
        self.remembered.insert(0, (origin.map(|text| text.to_string()), found.clone(), Instant::now()));
        Ok(found)
    }

    async fn fetch_for_header(&self, text: &str) -> Result<Schema> {
        let url = FileUrl::resolve(text, &self.context.launch).map_err(|_| refusal("it is no file: or hdfs: URL"))?;
        let SchemaSource { fallback, allowed } = &self.source;
        let is_own_cluster = url.location == self.own_location && url.location != Location::Local;
        match is_own_cluster || fallback.iter().chain(allowed).any(|allowed| url.is_within(allowed)) {
            true => self.fetch(&url).await,
            false => Err(refusal("serializer.allowedSchemaURLs does not cover it")),
        }
    }

    async fn fetch(&self, url: &FileUrl) -> Result<Schema> {
        let Store::Files(store) = self.stores.get(&url.location)? else { unreachable!("such a URL is refused") };
        let text = store.read(&url.path, MAX_SCHEMA_BYTES + 1).await?;
        Schema::parse(&text.ok_or_else(|| refusal("there is no such file"))?).map_err(refusal)
    }
}

fn refusal(reason: &str) -> Error {
    Error::new(ErrorKind::Rejected, reason)
}

impl<T> Origin<T> {
    fn map<'a, U>(&'a self, change: impl FnOnce(&'a T) -> U) -> Origin<U> {
        match self {
            Self::Url(text) => Origin::Url(change(text)),
            Self::Literal(text) => Origin::Literal(change(text)),
            Self::Fallback => Origin::Fallback,
        }
    }
}

/// The stretches of events that name their schema alike.
fn origins(batch: &Batch) -> Vec<(Origin<&str>, Range<usize>)> {
    let mut stretches: Vec<(_, Range<usize>)> = Vec::new();
    for run in batch.header_runs() {
        let literal = || batch.header(run.start, LITERAL_HEADER).map_or(Origin::Fallback, Origin::Literal);
        let origin = batch.header(run.start, URL_HEADER).map_or_else(literal, Origin::Url);
        match stretches.last_mut() {
            Some((last, events)) if *last == origin => events.end = run.end,
            _ => stretches.push((origin, run)),
        }
    }
    stretches
}

fn drop_misfits(batches: &Arc<[Batch]>, groups: BTreeMap<Schema, Selection>) -> (Vec<(Schema, Vec<Batch>)>, Selection) {
    let mut misfits = Selection::of(batches);
    let sift = |(schema, events): (Schema, Selection)| {
        let mut fitting = Selection::of(batches);
        for (batch, run) in events.runs() {
            for event in run {
                let selection = if schema.fits(batches[batch].body(event)) { &mut fitting } else { &mut misfits };
                selection.add(batch, event..event + 1);
            }
        }
        (schema, fitting.into_batches().collect())
    };
    (groups.into_iter().map(sift).collect(), misfits)
}
