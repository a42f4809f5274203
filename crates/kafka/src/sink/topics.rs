//! An event's topic: its topic header, or else `kafka.topic` with the escapes filled in.

use flumen_core::component::{Context, Launch};
use flumen_core::{Batch, Error, Result};
use flumen_files::{Calendar, Template, Unit, Zone};
use flumen_kafka_client::{Topics, check_topic_name};
use std::collections::HashMap;
use std::ops::Range;

const MAX_REMEMBERED: usize = 10_000;
/// Inputs longer than any topic's name are not worth remembering.
const MAX_INPUT_BYTES: usize = 1000;
const TIME_HEADER: &str = "timestamp";
const NO_TIME: &str = "kafka.topic has time escapes, and the event has no timestamp header in milliseconds";

pub struct EventTopics {
    header: String,
    template: Template,
    calendar: Calendar,
    /// The topic, if no escape reads the event.
    fixed: Option<String>,
    /// How often the time that the topic shows changes, and the latest stretch in which it does not.
    period: Option<(Unit, Range<i64>)>,
    /// The template is expanded once for each distinct set of inputs.
    by_inputs: HashMap<Vec<u8>, String>,
    inputs: Vec<u8>,
}

impl EventTopics {
    /// Whether any event could have a legal topic.
    pub fn check(topic: &str, launch: &Launch) -> Result<(), String> {
        let template = Template::default().then(topic)?;
        if let Some(letter) = template.unknown.first() {
            return Err(format!("%{letter} is not an escape"));
        }
        let shown = calendar(launch).shown(0).expect("1970 is a time");
        Ok(check_topic_name(&template.expand(0, &shown, |_| Some("x")))?)
    }

    pub async fn new(topic: &str, header: &str, context: &Context) -> Result<Self> {
        let mut template = Template::default().then(topic).map_err(Error::retry)?;
        template.look_up_host(&context.env).await?;
        let (calendar, period) = (calendar(&context.launch), template.finest_unit(None).map(|unit| (unit, 0..0)));
        let shown = calendar.shown(0).filter(|_| period.is_none() && template.headers().next().is_none());
        let fixed = shown.map(|shown| template.expand(0, &shown, |_| None));
        let header = header.into();
        Ok(Self { header, template, calendar, fixed, period, by_inputs: HashMap::new(), inputs: Vec::new() })
    }

    pub fn fixed(&self) -> Option<&str> {
        self.fixed.as_deref()
    }

    fn expand(&mut self, batch: &Batch, event: usize) -> Result<&str, &'static str> {
        let mut ms = 0;
        if let Some((unit, period)) = &mut self.period {
            let exact = batch.header(event, TIME_HEADER).and_then(|text| text.parse().ok()).ok_or(NO_TIME)?;
            if !period.contains(&exact) {
                *period = self.calendar.period(exact, *unit).ok_or(NO_TIME)?;
            }
            ms = period.start;
        }
        self.inputs.splice(.., ms.to_le_bytes());
        for name in self.template.headers() {
            // 0xff is in no text, so it parts the values.
            self.inputs.extend(batch.header(event, name).unwrap_or_default().bytes().chain([0xff]));
        }
        if self.inputs.len() > MAX_INPUT_BYTES {
            return Err("the headers in kafka.topic are too long for a topic's name");
        }
        if !self.by_inputs.contains_key(&self.inputs) {
            if self.by_inputs.len() >= MAX_REMEMBERED {
                self.by_inputs.clear();
            }
            let shown = self.calendar.shown(ms).ok_or(NO_TIME)?;
            let topic = self.template.expand(ms, &shown, |name| batch.header(event, name));
            self.by_inputs.insert(self.inputs.clone(), topic);
        }
        Ok(&self.by_inputs[&self.inputs])
    }
}

impl Topics for EventTopics {
    fn of<'a>(&'a mut self, batch: &'a Batch, event: usize) -> Result<&'a str, &'static str> {
        match batch.header(event, &self.header) {
            Some(topic) => Ok(topic),
            None if self.fixed.is_some() => Ok(self.fixed().unwrap_or_default()),
            None => self.expand(batch, event),
        }
    }

    fn headers(&self) -> Vec<&str> {
        self.template.headers().chain([&*self.header]).chain(self.period.as_ref().map(|_| TIME_HEADER)).collect()
    }
}

fn calendar(launch: &Launch) -> Calendar {
    Calendar { zone: Zone::of_machine(launch).0, rounding: None }
}
