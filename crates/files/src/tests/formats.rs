use super::*;
use flumen_core::limits::{KIB, MIB};
use std::io::Read;

pub const GZIP: &str = "hdfs.fileType=CompressedStream hdfs.codeC=gzip";
const LZOP: &str = "hdfs.fileType=CompressedStream hdfs.codeC=lzop";

pub fn gunzip(bytes: &[u8]) -> String {
    std::io::read_to_string(flate2::read::MultiGzDecoder::new(bytes)).unwrap()
}

fn numbers(range: std::ops::Range<usize>) -> String {
    range.map(|n| format!("{n:0999}\n")).collect()
}

#[tokio::test(start_paused = true)]
async fn the_extension_is_the_codecs_unless_a_suffix_is_set() {
    for (keys, ending) in [
        (GZIP, "1.gz"),
        (&format!("{GZIP} hdfs.fileSuffix=.log"), "1.log"),
        ("hdfs.fileType=SequenceFile hdfs.codeC=snappy", "1.snappy"),
        ("hdfs.fileType=SequenceFile hdfs.codeC=None", "1"),
        ("serializer=avro_event serializer.compressionCodec=deflate", "1"),
    ] {
        let mut rig = Rig::new(keys).await;
        rig.write(lines("a")).await.unwrap();
        rig.stop().await;
        assert_eq!(rig.names(), [format!("/logs/f.170000000000{ending}")]);
    }
}

#[tokio::test(start_paused = true)]
async fn files_roll_by_their_bodies_before_compression_and_blocks_keep_their_order() {
    let mut rig = Rig::new(&format!("{GZIP} hdfs.rollSize={}", 3000 * 999)).await;
    for start in (0..4000).step_by(800) {
        rig.write(Batch::from_lines(numbers(start..start + 800).into())).await.unwrap();
    }
    rig.stop().await;
    let files: Vec<_> = rig.store.contents().iter().map(|file| gunzip(file)).collect();
    assert!(files == [numbers(0..3000), numbers(3000..4000)]);
}

#[tokio::test(start_paused = true)]
async fn a_trickle_is_one_block_for_each_checkpoint_and_those_come_seldom() {
    let mut rig = Rig::new(&format!("{GZIP} hdfs.path=hdfs://nn/%{{k}} hdfs.rollCount=200")).await;
    for _ in 0..100 {
        rig.write(with_header("k", &[("a", "one"), ("b", "two")])).await.unwrap();
    }
    assert_eq!(rig.sink.checkpoint_period(), Duration::from_secs(10));
    rig.checkpoint(false).await.unwrap();
    let mut first_member = String::new();
    flate2::read::GzDecoder::new(&rig.store.contents()[0][..]).read_to_string(&mut first_member).unwrap();
    assert_eq!(first_member, "one\n".repeat(100));

    for hurrying in [vec![("a", &*"x".repeat(100 * KIB))], vec![("b", "fills the file"); 101]] {
        rig.write(with_header("k", &hurrying)).await.unwrap();
        assert_eq!(rig.sink.checkpoint_period(), Duration::from_secs(1));
        rig.checkpoint(false).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_thousand_files_hold_back_a_bounded_amount() {
    let mut rig = Rig::new(&format!("{GZIP} hdfs.path=hdfs://nn/%{{k}}")).await;
    let (keys, body): (Vec<_>, _) = ((0..1000).map(|n| n.to_string()).collect(), "x".repeat(20 * KIB));
    for _ in 0..3 {
        rig.write(with_header("k", &keys.iter().map(|key| (&**key, &*body)).collect::<Vec<_>>())).await.unwrap();
    }
    let written = |rig: &Rig| {
        let files = rig.store.contents();
        files.iter().filter(|file| !file.is_empty()).map(|file| gunzip(file).len()).sum::<usize>()
    };
    let all = 3000 * (body.len() + 1);
    assert!(all - written(&rig) < 32 * MIB);
    rig.stop().await;
    assert_eq!(written(&rig), all);
}

#[tokio::test(start_paused = true)]
async fn a_recovered_lzop_file_is_what_a_stop_at_its_checkpoint_would_have_left() {
    let mut rig = Rig::new(LZOP).await;
    rig.write(lines("a b")).await.unwrap();
    rig.stop().await;
    let expected = rig.store.contents();

    for seed in 0..100 {
        let in_use = if seed % 2 == 0 { "hdfs.emptyInUseSuffix=true" } else { "" };
        let mut rig = Rig::new(&format!("{LZOP} hdfs.rollCount=4 {in_use}")).await;
        rig.deliver(lines("a b")).await.unwrap();
        rig.write(lines(["c", "c d e"][seed as usize % 4 / 2])).await.unwrap();
        drop(rig.sink.checkpoint(false).await.unwrap().await);
        rig.store.fail_at_random(seed);
        for turns in [seed % 7, seed % 5, 0] {
            // The next start's format has no say in it.
            rig.crash("hdfs.codeC=gzip").await;
            for _ in 0..turns {
                tokio::task::yield_now().await;
            }
        }
        rig.stop().await;
        assert_eq!(rig.store.contents(), expected, "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_file_whose_header_no_checkpoint_covers_is_deleted() {
    for keys in [GZIP, LZOP, "hdfs.fileType=SequenceFile", "serializer=avro_event"] {
        let mut rig = Rig::new(keys).await;
        rig.write(lines("a")).await.unwrap();
        rig.crash("").await;
        assert_eq!(rig.stop().await, [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_sequence_files_key_is_the_clock_when_the_timestamp_is_missing_or_bad() {
    let mut rig = Rig::new("hdfs.fileType=SequenceFile hdfs.writeFormat=Text").await;
    rig.write(with_header("timestamp", &[("-5", "a"), ("soon", "b")])).await.unwrap();
    rig.write(lines("c")).await.unwrap();
    rig.write(lines("d").with_number_header("timestamp", vec![7])).await.unwrap();
    let file = rig.store.contents().remove(0);
    for (key, body) in [(-5, b'a'), (START_MS, b'b'), (START_MS, b'c'), (7, b'd')] {
        let record = [&[0, 0, 0, 10, 0, 0, 0, 8][..], &key.to_be_bytes(), &[1, body]].concat();
        assert!(file.windows(record.len()).any(|window| window == record), "{}", body as char);
    }
}
