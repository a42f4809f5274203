//! The file channel's folders and segments.

use super::*;

#[tokio::test]
async fn what_is_not_finished_is_there_after_a_kill_whatever_the_new_capacity() {
    let site = Site::new(Kind::File).with("maxFileSize", 300);
    let open = site.open().await;
    open.put(0..10).await;
    let loans = take(&open.sinks[0], 6).await;
    finish(&open.sinks[0], &[&loans[..2], &loans[3..]].concat()).await;
    open.kill().await;

    let site = site.with("capacity", 2);
    std::fs::remove_dir_all(site.path("checkpoint")).unwrap();
    let open = site.open().await;
    assert_eq!(open.sinks[0].notes()["file"].value, b"[0, 1, 3, 4, 5]");
    assert!(!open.sinks[0].notes()["file"].may_be_old);
    assert_eq!(open.drain().await, [2, 6, 7, 8, 9]);
    assert_eq!(open.metric("DamagedBatchCount"), 0);
}

#[tokio::test]
async fn the_size_is_known_at_start() {
    let site = Site::new(Kind::File);
    let open = site.open().await;
    open.put(0..5).await;
    finish(&open.sinks[0], &take(&open.sinks[0], 2).await).await;
    open.kill().await;
    assert_eq!(site.open().await.metric("ChannelSize"), 6);
}

#[tokio::test]
async fn several_folders_are_used_in_turn_and_emptied() {
    let site = Site::new(Kind::File).with("maxFileSize", 1);
    let folders = format!("{}, {}", site.path("a").display(), site.path("b").display());
    let site = site.with("dataDirs", folders);
    let open = site.open().await;
    open.put(0..6).await;
    assert_eq!((site.segments("a").len(), site.segments("b").len()), (3, 3));
    open.kill().await;

    let reversed = format!("{},{}", site.path("b").display(), site.path("a").display());
    let site = site.with("dataDirs", reversed);
    let open = site.open().await;
    assert_eq!(open.drain().await, [0, 1, 2, 3, 4, 5]);
    until(|| site.segments("a").len() + site.segments("b").len() == 1).await;
}

#[tokio::test]
async fn a_folder_that_holds_events_cannot_be_left_out() {
    let site = Site::new(Kind::File);
    let open = site.open().await;
    open.put(0..1).await;
    open.kill().await;
    let other = site.path("other");
    let site = site.with("dataDirs", other.display());
    let error = site.try_open(&[]).await.err().unwrap().to_string();
    assert!(error.contains("data is no longer in dataDirs"), "{error}");
}

#[tokio::test]
async fn a_locked_folder_is_named() {
    let site = Site::new(Kind::File);
    let _open = site.open().await;
    let error = site.try_open(&[]).await.err().unwrap().to_string();
    assert!(error.contains("checkpoint is locked"), "{error}");
    let error = site.settings::<FileChannel>().inspect(&*Env::real().disk, false).unwrap_err().to_string();
    assert!(error.contains("data is locked"), "{error}");
}

#[tokio::test]
async fn without_the_required_space_senders_wait_while_it_drains_and_frees_all() {
    let site = Site::new(Kind::File);
    let open = site.open().await;
    open.put(0..3).await;
    open.kill().await;

    let site = site.with("minimumRequiredSpace", u64::MAX);
    let open = site.open().await;
    assert!(!open.channel.has_room());
    assert!(open.stats.fault().unwrap().0.contains("minimumRequiredSpace"));
    assert_eq!(open.drain().await, [0, 1, 2]);
    until(|| site.segments("data").iter().all(|path| path.metadata().is_ok_and(|found| found.len() == 0))).await;
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let site = Site::new(Kind::File);
    site.open().await.kill().await;
    std::fs::write(site.path("data/batches-0000000009-5-00000000000000aa.v3"), "").unwrap();
    let error = site.try_open(&[]).await.err().unwrap().to_string();
    assert!(error.contains("has format v3, and this flumen reads v1 and v2"), "{error}");
}

#[tokio::test]
async fn no_other_user_may_read_the_log() {
    use std::os::unix::fs::MetadataExt;
    let site = Site::new(Kind::File);
    site.open().await.put(0..1).await;
    assert_eq!(std::fs::metadata(&site.segments("data")[0]).unwrap().mode() & 0o077, 0);
}
