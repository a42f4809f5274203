use flumen_core::Events;
use flumen_core::batch::{Codec, Headers, Packed};
use flumen_core::limits::MIB;
use flumen_core::settings::{Section, Value};
use flumen_fields::ColumnList;
use flumen_files::{Calendar, Template, Zone};
use flumen_formats::avro::binary::put_bytes;
use flumen_formats::avro::{self, Container, Datum, Schema};
use flumen_formats::{Block, Encoder, Format, Records};
use flumen_fuzz::{Seeds, TARGETS, Target};
use flumen_keystore::Store;

fn target(name: &str) -> &'static Target {
    TARGETS.iter().find(|target| target.name == name).unwrap()
}

fn seeds(name: &str) -> Seeds {
    (target(name).seeds)()
}

fn replaced(bytes: &[u8], old: &[u8], new: &[u8]) -> Option<Vec<u8>> {
    let at = memchr::memmem::find(bytes, old)?;
    Some([&bytes[..at], new, &bytes[at + old.len()..]].concat())
}

#[test]
fn a_packed_batch_with_more_lines_than_events_gets_no_spans() {
    let mut bytes = Events::from(flumen_core::Batch::from_lines(vec![b'\n'; MIB])).pack(Codec::None).parts().concat();
    bytes[3..7].copy_from_slice(&1_u32.to_le_bytes());
    let packed = Events::Packed(Packed::parse(bytes.into()).unwrap());
    let used = allocation_counter::measure(|| assert!(packed.unpack().unwrap_err().to_string().contains("count")));
    assert!(used.bytes_max < 1000, "{used:?}");
}

#[test]
fn many_shared_headers_keep_their_order_and_the_last_of_each_name() {
    let headers = Headers::from_iter((0..100_000).map(|at| ((at % 99_999).to_string(), at.to_string())));
    assert_eq!((headers.iter().len(), headers.iter().next()), (99_999, Some(("1", "1"))));
    assert_eq!(headers.get("0"), Some("99999"));
}

#[test]
fn a_long_namespace_is_refused_before_each_reference_repeats_it() {
    let schema = |len| format!(r#"{{"type":"fixed","name":"a","namespace":"{}","size":1}}"#, "n".repeat(len));
    assert!(Schema::parse(schema(1022).as_bytes()).is_ok());
    assert_eq!(Schema::parse(schema(1023).as_bytes()), Err("a type's name is longer than 1 KiB"));
}

#[test]
fn ranges_cannot_list_more_columns_than_a_line_has() {
    let parse = |text| ColumnList::parse(text, &Section::default()).map(|list| list.0.len());
    assert_eq!(parse("1-65535"), Ok(65_535));
    assert_eq!(parse("1-65535 1"), Err("it has more than 65535 columns".into()));
}

#[test]
fn references_to_a_long_value_stop_copying_it_at_the_limit() {
    let keys = String::from_iter((0..500).map(|key| format!("a.k{key} = ${{long}}\n")));
    let text = format!("long = {}\n{keys}", "x".repeat(MIB / 2));
    let load = || drop(flumen_config::load(text.as_bytes(), "a", &Default::default(), &Default::default()));
    let used = allocation_counter::measure(load);
    assert!(used.bytes_total < 100 * MIB as u64, "{used:?}");
}

#[test]
fn a_key_that_asks_scrypt_for_nothing_or_too_much_is_damaged() {
    let costs = b"\x02\x01\x02\x02\x01\x02\x02\x01\x02";
    for asked in [b"\x02\x01\0\x02\x01\x02\x02\x01\x02", b"\x02\x01\x40\x02\x01\x7f\x02\x01\x7f"] {
        let store = seeds("key_store").iter().find_map(|seed| replaced(seed, costs, asked)).unwrap();
        let error = Store::parse(&store, None).unwrap().identities(Some("password")).unwrap_err();
        assert_eq!(error.to_string(), "it is damaged or cut short: an encrypted key cannot be read");
    }
}

#[test]
fn a_tracker_is_read_a_block_at_a_time() {
    let schema = Schema::parse(
        br#"{"type":"record","name":"T","fields":[{"name":"o","type":"long"},{"name":"b","type":"bytes"}]}"#,
    );
    let mut body = vec![0];
    put_bytes(&mut body, &vec![0; MIB]);
    let records = Records::Avro(Container { datum: Datum::Body, codec: avro::Codec::Zstd, block_bytes: 1 });
    let mut encoder = Encoder::new(Format { records, codec: None }, Some(&schema.unwrap()), [7; 16]);
    (0..100).for_each(|_| encoder.add(&flumen_core::Batch::from_bodies([&body]), 0..1, 0));
    let tracker = Vec::from_iter(std::iter::from_fn(|| encoder.next_block()).flat_map(Block::encode)).concat();

    let mut input = seeds("positions").into_iter().find(|seed| seed[0] == 2).unwrap();
    input.extend([&b"\xfe~~\xfe.flumespool-main.meta\n"[..], &tracker].concat());
    let used = allocation_counter::measure(|| assert!(target("positions").run(&input)));
    assert!(used.bytes_max < 20 * MIB as u64, "{used:?}");
}

#[test]
fn seconds_before_1970_change_with_the_other_escapes() {
    let calendar = Calendar { zone: Zone::named("UTC").unwrap().0, rounding: None };
    let template = Template::default().then("%S %s").unwrap();
    let paths = [-2000, -1001, -1000].map(|ms| template.expand(ms, &calendar.shown(ms).unwrap(), |_| None));
    assert_eq!(paths, ["58 -2", "58 -2", "59 -1"]);
}

#[test]
fn numbers_that_no_log_reaches_do_not_overflow() {
    let log = seeds("file_channel").pop().unwrap();
    let last_segment = replaced(&log, b"-0000000000-", format!("-{}-", u64::MAX).as_bytes()).unwrap();
    assert!(!target("file_channel").run(&last_segment), "it is not one of the channel's files");

    let (mut last_record, head) = (log.clone(), memchr::memchr(b'\n', &log).unwrap() + 1);
    last_record[head + 32..head + 48].fill(0xff);
    assert!(!target("file_channel").run(&last_record), "it is reported as damage");
}
