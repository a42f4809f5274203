//! A file channel always starts.

use super::*;
use std::fs;

fn copy_ledger(site: &Site, from: &str, to: &str) {
    fs::create_dir_all(site.path(to)).unwrap();
    for name in ["ledger.0", "ledger.1"] {
        fs::copy(site.path(from).join(name), site.path(to).join(name)).unwrap();
    }
}

fn problems(site: &Site) -> Vec<String> {
    site.settings::<FileChannel>().inspect(&*Env::real().disk, true).unwrap().problems
}

#[tokio::test]
async fn a_last_batch_torn_at_any_offset_is_cut_and_may_be_offered_again() {
    let site = Site::new(Kind::File);
    let open = site.open().await;
    open.put(0..2).await;
    open.sinks[0].sync().await;
    copy_ledger(&site, "data", "before");
    let segment = site.segments("data").remove(0);
    let whole_batches = segment.metadata().unwrap().len() as usize;
    open.put(2..3).await;
    open.kill().await;
    let bytes = fs::read(&segment).unwrap();

    for at in (whole_batches..bytes.len()).step_by(3) {
        let mut torn = bytes[..at].to_vec();
        if at % 2 == 0 {
            torn.resize(bytes.len(), 0);
        }
        site.segments("data").iter().for_each(|path| fs::remove_file(path).unwrap());
        fs::write(&segment, torn).unwrap();
        copy_ledger(&site, "before", "data");
        assert_eq!(problems(&site), [""; 0]);
        let open = site.open().await;
        assert_eq!(open.channel.backlog().events, 4, "torn at {at}");
        open.put(1..3).await;
        assert_eq!(numbers(&take(&open.sinks[0], 3).await), [0, 1, 2]);
        assert_eq!(open.metric("DamagedBatchCount"), 0);
        open.kill().await;
    }
}

#[tokio::test]
async fn a_damaged_record_is_set_aside_and_counted_while_the_rest_flows() {
    // The head and the payload of the first, a middle and the last record, with the ledger and without.
    for (record, in_head, keep_ledger) in
        [(0, true, true), (1, true, true), (1, false, true), (3, false, true), (1, true, false), (1, false, false)]
    {
        let site = Site::new(Kind::File);
        let open = site.open().await;
        open.put(0..4).await;
        open.kill().await;
        let segment = site.segments("data").remove(0);
        let mut bytes = fs::read(&segment).unwrap();
        let record_len = bytes.len() / 4;
        bytes[record * record_len + if in_head { 20 } else { record_len - 2 }] ^= 1;
        fs::write(&segment, &bytes).unwrap();
        if !keep_ledger {
            ["data/ledger.0", "data/ledger.1"].iter().for_each(|name| fs::remove_file(site.path(name)).unwrap());
        }
        assert_eq!(problems(&site).len(), 1, "{record} {in_head} {keep_ledger}");

        let open = site.open().await;
        let expected: Vec<u64> = (0..4).filter(|&number| number != record as u64).collect();
        let loans = take(&open.sinks[0], 3).await;
        finish(&open.sinks[0], &loans).await;
        assert_eq!(numbers(&loans), expected);
        until(|| open.metric("DamagedBatchCount") == 1 && open.channel.backlog().events == 0).await;
        assert_eq!(open.metric("DamagedEventCount"), 2, "{record} {in_head} {keep_ledger}");
        let copy = fs::read_dir(site.path("data/damaged")).unwrap().next().unwrap().unwrap().path();
        assert_eq!(fs::read(copy).unwrap(), bytes[record * record_len..][..record_len]);
        open.kill().await;
        assert_eq!(problems(&site), [""; 0]);
    }
}

#[tokio::test]
async fn a_missing_segment_is_counted() {
    let site = Site::new(Kind::File).with("maxFileSize", 1);
    let open = site.open().await;
    open.put(0..3).await;
    open.kill().await;
    fs::remove_file(&site.segments("data")[1]).unwrap();
    assert_eq!(problems(&site).len(), 1);
    let open = site.open().await;
    assert_eq!(open.drain().await, [0, 2]);
    assert_eq!(open.metric("DamagedBatchCount"), 1);
}

#[tokio::test]
async fn an_older_ledger_loses_nothing_and_cuts_no_file() {
    let site = Site::new(Kind::File).with("maxFileSize", 1);
    let open = site.open().await;
    open.put(0..2).await;
    finish(&open.sinks[0], &take(&open.sinks[0], 1).await).await;
    copy_ledger(&site, "data", "older");
    open.put(2..5).await;
    finish(&open.sinks[0], &take(&open.sinks[0], 2).await).await;
    until(|| site.segments("data").len() == 2).await;
    open.kill().await;

    copy_ledger(&site, "older", "data");
    let open = site.open().await;
    assert!(open.sinks[0].notes()["file"].may_be_old);
    open.put(4..6).await;
    assert_eq!(numbers(&take(&open.sinks[0], 3).await), [3, 4, 5]);
}

#[tokio::test]
async fn a_damaged_record_that_cannot_be_copied_blocks_nothing() {
    let site = Site::new(Kind::File);
    let open = site.open().await;
    open.put(0..3).await;
    open.kill().await;
    let segment = site.segments("data").remove(0);
    let mut bytes = fs::read(&segment).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(&segment, bytes).unwrap();
    fs::write(site.path("data/damaged"), "not a folder").unwrap();

    let open = site.open().await;
    assert_eq!(numbers(&take(&open.sinks[0], 2).await), [0, 2]);
    assert_eq!(open.metric("DamagedBatchCount"), 1);
}
