use super::*;
use flumen_core::store::Renamed;
use flumen_testkit::{Direction, Proxy, wait_until};
use tokio::task::block_in_place;

/// Runs `work`. The NameNode's replies are lost until it has `carried_out` the first call.
async fn losing_a_reply<T: Send + 'static>(
    proxy: &Proxy,
    carried_out: impl FnMut() -> bool,
    work: impl Future<Output = T> + Send + 'static,
) -> T {
    proxy.drop_silently(Direction::Replies);
    let work = tokio::spawn(work);
    block_in_place(|| wait_until("the call to be carried out", carried_out));
    proxy.heal();
    proxy.cut();
    work.await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lost_reply_changes_nothing() {
    let hdfs = hdfs();
    let proxy = Proxy::to(hdfs.port("namenode"));
    let store = Client { port: proxy.port(), ..Client::of(&hdfs) }.connect();
    let data = noise(BLOCK + 5);
    let (creator, renamer) = (store.clone(), store.clone());

    let create = async move { creator.create("/lost/a.tmp").await };
    let mut file = losing_a_reply(&proxy, || exists(&hdfs, "/lost/a.tmp"), create).await.unwrap().unwrap();

    // Asking for the second block tells the NameNode the length of the first.
    let length = || hdfs.dfs(&["-stat", "%b", "/lost/a.tmp"]).trim().parse::<usize>().unwrap();
    let written = data.slice(..BLOCK + 2);
    let write = async move {
        file.write(vec![written]).await.unwrap();
        file.sync().await.unwrap().await.unwrap();
        file
    };
    let mut file = losing_a_reply(&proxy, || length() == BLOCK, write).await;

    file.write(vec![data.slice(BLOCK + 2..)]).await.unwrap();
    losing_a_reply(&proxy, || length() == data.len(), file.close()).await.unwrap();

    let rename = async move { renamer.rename("/lost/a.tmp", "/lost/a").await };
    assert_eq!(losing_a_reply(&proxy, || exists(&hdfs, "/lost/a"), rename).await.unwrap(), Renamed::Gone);
    assert!(hdfs.read("/lost/*") == data);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_created_after_we_gave_up_is_deleted() {
    let hdfs = hdfs();
    let proxy = Proxy::to(hdfs.port("namenode"));
    let store = Client { port: proxy.port(), call_timeout: Duration::from_secs(3), ..Client::of(&hdfs) }.connect();
    proxy.delay(Direction::Requests, PATIENCE);
    let error = store.create("/late/a").await.err().unwrap().to_string();
    assert!(error.contains("gave up after 3 s"), "{error}");
    proxy.heal();
    block_in_place(|| {
        wait_until("the folder without the file", || exists(&hdfs, "/late") && !exists(&hdfs, "/late/a"))
    });
}

fn exists(hdfs: &Hdfs, path: &str) -> bool {
    hdfs.command("dfs").args(["-test", "-e", path]).output().unwrap().status.success()
}
