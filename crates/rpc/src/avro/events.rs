//! Events as the parameters of a call.

use super::protocol::{Field, Layout};
use crate::collect::Collector;
use crate::invalid;
use crate::sender::{Slice, put_events};
use flumen_core::Batch;
use flumen_formats::avro::binary::{Reader, put_bytes, put_count, put_headers};
use std::io;

/// Reads the parameters that begin at `start`.
pub fn decode(request: Vec<u8>, start: usize, layout: &Layout) -> io::Result<Batch> {
    let (mut reader, mut collector) = (Reader::new(&request, start), Collector::default());
    layout.before.iter().try_for_each(|other| other.skip(&mut reader))?;
    if layout.is_batch {
        reader.items(|reader| read_event(reader, &layout.fields, &mut collector))?;
    } else {
        read_event(&mut reader, &layout.fields, &mut collector)?;
    }
    layout.after.iter().try_for_each(|other| other.skip(&mut reader))?;
    if !reader.rest().is_empty() {
        return Err(invalid("its call is longer than its protocol says"));
    }
    Ok(collector.finish().into_batch(request))
}

fn read_event<'a>(reader: &mut Reader<'a>, fields: &[Field], collector: &mut Collector<'a>) -> io::Result<()> {
    fields.iter().try_for_each(|field| match field {
        Field::Headers => read_headers(reader, collector),
        Field::Body => {
            let len = reader.bytes()?.len();
            collector.body(reader.position() - len..reader.position())
        }
        Field::Other(other) => other.skip(reader),
    })
}

fn read_headers<'a>(reader: &mut Reader<'a>, collector: &mut Collector<'a>) -> io::Result<()> {
    let rest = reader.rest();
    if let Some(len) = collector.repeat_headers(rest) {
        return reader.fixed(len).map(drop);
    }
    reader.items(|reader| collector.header(reader.bytes()?, reader.bytes()?))?;
    collector.end_headers(&rest[..rest.len() - reader.rest().len()]);
    Ok(())
}

/// Writes the parameter of `appendBatch`.
pub fn encode(out: &mut Vec<u8>, slices: &[Slice]) {
    put_count(out, slices.iter().map(|slice| slice.events.len()).sum());
    put_events(out, slices, put_headers, put_bytes);
    put_count(out, 0);
}
