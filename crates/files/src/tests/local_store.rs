use super::*;
use flumen_core::store::{FileStore, Renamed};

fn local_store() -> Arc<dyn FileStore> {
    let (stats, state_dir) = (Stats::new(Role::Sink, "k1"), Default::default());
    let context = Context { env: Env::real(), stats, state_dir, launch: Default::default() };
    let Ok(Store::Files(store)) = Stores::new(context, "/", Duration::MAX).get(&Location::Local) else { panic!() };
    store
}

#[tokio::test]
async fn the_local_disk_keeps_the_contract_of_a_store() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| format!("{}/{name}", folder.path().display());
    let store = local_store();
    let (draft, name, taken) = (path("new/folder/draft"), path("new/name"), path("taken"));

    let mut file = store.create(&draft).await.unwrap().unwrap();
    assert!(store.create(&draft).await.unwrap().is_none());
    file.write(vec!["ab".into(), "cd".into()]).await.unwrap();
    let synced = file.sync().await.unwrap();
    file.write(vec![vec![b'x'; 1 << 20].into()]).await.unwrap();
    synced.await.unwrap();
    drop(file);
    assert_eq!(store.recover(&draft, 4).await.unwrap(), Some(4));
    assert_eq!(store.recover(&draft, u64::MAX).await.unwrap(), Some(4));

    store.create(&taken).await.unwrap().unwrap().close().await.unwrap();
    assert_eq!(store.rename(&draft, &taken).await.unwrap(), Renamed::NameTaken);
    assert_eq!(store.rename(&draft, &name).await.unwrap(), Renamed::Done);
    assert_eq!(store.rename(&draft, &name).await.unwrap(), Renamed::Gone);
    assert_eq!(std::fs::read(&name).unwrap(), b"abcd");

    assert_eq!(store.create(&path("taken/file")).await.err().unwrap().kind, ErrorKind::Folder);
    assert_eq!(store.create(&path(&"x".repeat(300))).await.err().unwrap().kind, ErrorKind::Rejected);
    for missing in [draft, path("no/folder"), path("taken/file")] {
        assert_eq!(store.recover(&missing, 1).await.unwrap(), None);
        assert!(!store.delete(&missing).await.unwrap());
    }
    assert!(store.delete(&name).await.unwrap());
}

#[tokio::test]
async fn small_and_large_writes_reach_each_file_in_order_without_a_sync() {
    let folder = tempfile::tempdir().unwrap();
    let (store, mut random) = (local_store(), fastrand::Rng::with_seed(1));
    let mut files = Vec::new();
    for number in 0..20 {
        let path = format!("{}/{number}", folder.path().display());
        files.push((store.create(&path).await.unwrap().unwrap(), path, Vec::new()));
    }
    for turn in 0..500 {
        let (file, _, expected) = &mut files[random.usize(..20)];
        let length = if turn % 50 == 0 { 5_000_001 } else { random.choice([1, 100, 5000, 200_000, 600_000]).unwrap() };
        let piece = vec![turn as u8; length];
        expected.extend_from_slice(&piece);
        file.write(vec![piece.into()]).await.unwrap();
    }
    let until = Instant::now() + Duration::from_secs(60);
    for (_, path, expected) in &files {
        while std::fs::read(path).unwrap() != *expected {
            assert!(Instant::now() < until, "{path} differs");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}
