use super::*;
use flumen_core::store::Renamed;

#[tokio::test(flavor = "multi_thread")]
async fn pieces_and_syncs_of_any_size_are_read_back_the_same() {
    let hdfs = hdfs();
    let store = Client::of(&hdfs).connect();
    let mut random = fastrand::Rng::with_seed(1);
    let lengths = [0, 1, 511, 512, 513, BLOCK - 1, BLOCK, BLOCK + 1, 2 * BLOCK, 5 * BLOCK + 77];
    for (number, &length) in lengths.iter().enumerate() {
        let mut file = store.create(&format!("/pieces/{number}")).await.unwrap().unwrap();
        let mut rest = noise(length);
        let mut syncs = vec![file.sync().await.unwrap()];
        while !rest.is_empty() {
            let mut piece = || {
                let longest = random.choice([3, 700, 300_000]).unwrap();
                rest.split_to(random.usize(..=longest).min(rest.len()))
            };
            file.write(vec![piece(), piece()]).await.unwrap();
            for _ in 0..random.usize(..3) {
                syncs.push(file.sync().await.unwrap());
            }
        }
        file.close().await.unwrap();
        futures_util::future::try_join_all(syncs).await.unwrap();
    }
    let mut read = Vec::new();
    let files = hdfs.read_folder("/pieces", &mut read);
    assert_eq!(files.iter().map(|file| file.length as usize).collect::<Vec<_>>(), lengths);
    assert!(read == lengths.map(noise).concat());
}

#[tokio::test(flavor = "multi_thread")]
async fn recovery_shuts_out_the_writer_and_cuts_to_any_length() {
    let hdfs = hdfs();
    let store = Client::of(&hdfs).connect();
    let data = noise(2 * BLOCK + 1000);
    let lengths = [0, 100, BLOCK, 2 * BLOCK + 999, data.len(), data.len() + 1];
    let recoveries = lengths.iter().enumerate().map(async |(number, &length)| {
        let path = format!("/recovered/{number}");
        let mut file = open_with(&store, &path, &data).await;
        for _ in 0..2 {
            assert_eq!(store.recover(&path, length as u64).await.unwrap(), Some(length.min(data.len()) as u64));
        }
        let _may_fail_already = file.write(vec![noise(10)]).await;
        assert!(file.close().await.is_err());
    });
    futures_util::future::join_all(recoveries).await;
    assert!(hdfs.read("/recovered/*") == lengths.map(|length| data.slice(..length.min(data.len()))).concat());

    drop(store.create("/recovered/untouched").await.unwrap());
    assert_eq!(store.recover("/recovered/untouched", 0).await.unwrap(), Some(0));
    assert_eq!(store.recover("/recovered/absent", 1).await.unwrap(), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_name_is_never_taken_twice() {
    let hdfs = hdfs();
    let (store, other) = (Client::of(&hdfs).connect(), Client::of(&hdfs).connect());
    let file = open_with(&store, "/names/a", &noise(10)).await;
    assert!(store.create("/names/a").await.unwrap().is_none());
    assert!(other.create("/names/a").await.unwrap().is_none());
    assert!(store.create("/names").await.unwrap().is_none());
    file.close().await.unwrap();
    assert!(store.create("/names/a").await.unwrap().is_none());

    let _open = open_with(&store, "/names/b", &noise(20)).await;
    assert_eq!(store.rename("/names/a", "/names/b").await.unwrap(), Renamed::NameTaken);
    assert!(store.delete("/names/b").await.unwrap());
    assert!(!store.delete("/names/b").await.unwrap());
    assert!(!store.delete("/names").await.unwrap());
    assert_eq!(store.rename("/names/a", "/names/b").await.unwrap(), Renamed::Done);
    assert_eq!(store.rename("/names/a", "/names/b").await.unwrap(), Renamed::Gone);
    assert_eq!(hdfs.read("/names/*"), noise(10));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_site_decides_owner_permission_replication_and_block_size() {
    let hdfs = hdfs();
    hdfs.dfs(&["-Dfs.permissions.umask-mode=000", "-mkdir", "/site"]);
    let site = vec![
        ("fs.permissions.umask-mode", "027"),
        ("dfs.replication", "2"),
        ("dfs.blocksize", "2m"),
        ("dfs.client.use.datanode.hostname", "true"),
    ];
    let store = Client { user: Some("flume"), site, ..Client::of(&hdfs) }.connect();
    open_with(&store, "/site/a", &noise(10)).await.close().await.unwrap();
    assert_eq!(hdfs.dfs(&["-stat", "%u %a %r %o", "/site/a"]).trim(), "flume 640 2 2097152");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow: waits out the minute after which a lease lapses"]
async fn an_idle_file_keeps_its_pipeline_and_its_lease() {
    let hdfs = hdfs();
    let store = Client::of(&hdfs).connect();
    let mut file = open_with(&store, "/idle/a", &noise(700)).await;
    tokio::time::sleep(Duration::from_secs(65)).await;
    // This would take the file from a holder whose lease had lapsed.
    assert!(Client::of(&hdfs).connect().create("/idle/a").await.unwrap().is_none());
    file.write(vec![noise(900)]).await.unwrap();
    file.close().await.unwrap();
    assert_eq!(hdfs.read("/idle/a"), [noise(700), noise(900)].concat());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_that_hdfs_cannot_truncate_is_replaced_by_a_copy() {
    let hdfs = hdfs();
    let (store, data) = (Client::of(&hdfs).connect(), noise(2 * BLOCK + 1000));
    hdfs.dfs(&["-mkdir", "/lazy"]);
    hdfs.run("storagepolicies", &["-setStoragePolicy", "-path", "/lazy", "-policy", "LAZY_PERSIST"]);
    let _file = open_with(&store, "/lazy/a", &data).await;
    drop(open_with(&store, "/lazy/.a.copy.tmp", &noise(10)).await);
    assert_eq!(store.recover("/lazy/a", BLOCK as u64 + 7).await.unwrap(), Some(BLOCK as u64 + 7));
    assert!(hdfs.read("/lazy/a") == data[..BLOCK + 7]);
    assert_eq!(hdfs.list("/lazy").len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow: waits a minute for HDFS"]
async fn a_file_that_hdfs_never_closes_is_replaced_by_a_copy() {
    // A DataNode hears of a recovery only in the answer to a heartbeat.
    let hdfs =
        Hdfs::options().set("dfs.heartbeat.interval", 600).set("dfs.namenode.stale.datanode.interval", 9_000_000);
    let hdfs = hdfs.start();
    let store = Client { site: vec![("dfs.blocksize", "8m")], ..Client::of(&hdfs) }.connect();
    let (data, length) = (noise(14 * BLOCK), 13 * BLOCK + 7);
    let _file = open_with(&store, "/stuck/a", &data).await;
    assert_eq!(store.recover("/stuck/a", length as u64).await.unwrap(), Some(length as u64));
    assert!(hdfs.read("/stuck/a") == data[..length]);
    assert!(!hdfs.dfsadmin(&["-listOpenFiles"]).contains("/stuck"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow: starts clusters of its own"]
async fn transfer_is_encrypted_both_ways_even_if_only_the_cluster_asks_for_it() {
    let encrypting = Hdfs::options().set("dfs.block.access.token.enable", true).set("dfs.encrypt.data.transfer", true);
    let aes = encrypting.clone().set("dfs.encrypt.data.transfer.cipher.suites", "AES/CTR/NoPadding");
    for options in [encrypting, aes.set("dfs.encrypt.data.transfer.cipher.key.bitlength", 256)] {
        let (hdfs, data) = (options.start(), noise(BLOCK + 1000));
        let store = Client::of(&hdfs).connect();
        open_with(&store, "/a", &data).await.close().await.unwrap();
        assert!(hdfs.read("/a") == data);
        assert!(store.read("/a", 2 * BLOCK).await.unwrap().unwrap() == data);
    }
}
