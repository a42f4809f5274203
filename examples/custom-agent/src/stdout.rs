use async_trait::async_trait;
use flumen::settings::Check;
use flumen::sink::{Delivery, Notebook, SetAside, Sink, SinkSettings};
use flumen::{Context, Describe, Doing, Result, settings};
use std::io::Write;
use std::sync::Arc;

settings! {
    /// Prints each event on a line, after the value of a header.
    pub struct Stdout as "stdout" {
        /// An event without this header becomes a dead letter.
        header: String = "header",
    }
}

impl Check for Stdout {}
impl Describe for Stdout {}

#[async_trait]
impl SinkSettings for Stdout {
    async fn start(&self, context: Context, _: Arc<dyn Notebook>) -> Result<Box<dyn Sink>> {
        Ok(Box::new(Printer { header: self.header.clone(), context }))
    }
}

struct Printer {
    header: String,
    context: Context,
}

#[async_trait]
impl Sink for Printer {
    /// After an error the agent pauses, and brings the same batches again.
    async fn write(&mut self, deliveries: Vec<Delivery>, aside: &mut SetAside) -> Result<()> {
        let mut text = Vec::new();
        for delivery in deliveries {
            let (batch, mut bad) = (delivery.unpack(&self.context.env, aside).await, Vec::new());
            for (event, body) in batch.bodies().enumerate() {
                match batch.header(event, &self.header) {
                    Some(value) => text.extend([value.as_bytes(), b" ", body, b"\n"].into_iter().flatten()),
                    None => bad.push(event),
                }
            }
            if !bad.is_empty() {
                aside.reject(batch.part(bad), format_args!("it has no header {}", self.header));
            }
        }
        self.context.env.blocking(move |_| std::io::stdout().write_all(&text)).await.doing(|| "cannot print")
    }
}
