//! Writes the rows of some batches, then counts them.

use crate::encoder::{Encoder, Origin, Source};
use crate::settings::Keys;
use async_trait::async_trait;
use flumen_core::Result;
use flumen_core::component::{Checkpoint, Context, Dates, Delivery, Notebook, SetAside, Sink};
use flumen_hbase_client::{Cluster, Table, Writing};
use std::collections::BTreeMap;
use std::sync::Arc;

pub struct Writer {
    keys: Keys,
    cluster: Cluster,
    context: Context,
    encoder: Arc<Encoder>,
    dates: Dates,
    table: Option<Table>,
}

impl Writer {
    pub async fn new(keys: Keys, cluster: Cluster, context: Context, notebook: Arc<dyn Notebook>) -> Result<Self> {
        let mut encoder = Encoder::new(&keys, &context.launch);
        encoder.row_key.look_up_host(&context.env).await?;
        Ok(Self { keys, cluster, context, encoder: Arc::new(encoder), dates: Dates::new(notebook), table: None })
    }
}

#[async_trait]
impl Sink for Writer {
    async fn open(&mut self) -> Result<()> {
        let (Context { env, stats, .. }, Keys { table, family, .. }) = (self.context.clone(), &self.keys);
        self.dates.load(env.now_ms());
        self.table = Some(Table::open(env, stats, self.cluster.clone(), table.clone(), &family.0).await?);
        Ok(())
    }

    async fn write(&mut self, deliveries: Vec<Delivery>, aside: &mut SetAside) -> Result<()> {
        let (env, table) = (&self.context.env, self.table.as_mut().expect("the sink is open"));
        let (now_ms, mut sources) = (env.now_ms(), Vec::new());
        for delivery in &deliveries {
            let id = delivery.stamp.id;
            let written_ms = if self.encoder.row_key.shows_time_of_writing() { self.dates.of(id, now_ms) } else { 0 };
            sources.push(Source { id, batch: delivery.unpack(env, aside).await, written_ms });
        }
        self.dates.sync().await;

        let writing = Writing {
            rows_per_call: self.keys.batch_size.get().try_into().unwrap_or(usize::MAX),
            uses_log: self.keys.uses_log,
            keeps_order: !self.encoder.row_key.is_unique(),
        };
        let (sources, mut rest, mut unfit) = (Arc::new(sources), Some(Origin::default()), Vec::new());
        while let Some(from) = rest {
            let (encoder, sources) = (self.encoder.clone(), sources.clone());
            let encoded = env.blocking(move |_| encoder.encode(&sources, from)).await;
            for refused in table.write(&encoded.rows, writing).await? {
                unfit.push((encoded.origins[refused.row], format!("HBase refused it: {}", refused.reason).into()));
            }
            unfit.extend(encoded.unfit);
            rest = encoded.rest;
        }
        unfit.sort_unstable();
        let (mut stored, mut letters) = (Vec::from_iter(sources.iter().map(|it| it.batch.len())), BTreeMap::new());
        for (origin, reason) in unfit {
            stored[origin.source] -= 1;
            letters.entry((origin.source, reason)).or_insert_with(Vec::new).push(origin.event);
        }
        // As in Flume, rows are counted only once they are stored.
        let increments = self.encoder.increments(sources.iter().map(|source| source.id).zip(stored));
        if let Some(refused) = table.write(&increments, Writing { keeps_order: true, ..writing }).await?.pop() {
            return Err(flumen_core::Error::retry(refused.reason).doing("cannot add to the counter"));
        }
        for ((source, reason), events) in letters {
            aside.reject(sources[source].batch.select(events.into_iter()), reason);
        }
        Ok(())
    }

    async fn checkpoint(&mut self, _last: bool) -> Result<Checkpoint> {
        Ok(Box::pin(std::future::ready(Ok(self.dates.finish()))))
    }

    fn abandon(&mut self) {
        self.table = None;
    }

    async fn close(&mut self) {
        self.table = None;
    }
}
