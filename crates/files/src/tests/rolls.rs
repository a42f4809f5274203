use super::*;

#[tokio::test(start_paused = true)]
async fn a_count_rolls_inside_a_batch_and_the_counter_starts_from_the_clock() {
    let mut rig = Rig::new("hdfs.rollCount=2 hdfs.fileSuffix=.log").await;
    rig.write(lines("a b c")).await.unwrap();
    rig.idle(5).await;
    rig.write(lines("d e")).await.unwrap();
    assert_eq!(rig.stop().await, ["a\nb\n", "c\nd\n", "e\n"]);
    assert_eq!(rig.names(), [1, 2, 3].map(|n| format!("/logs/f.{}.log", START_MS + n)));
    assert_eq!((rig.metric("ConnectionCreatedCount"), rig.metric("ConnectionClosedCount")), (3, 3));
    assert!(rig.notebook.notes().is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_size_counts_bodies_and_never_splits_one() {
    let mut rig = Rig::new("hdfs.rollSize=4").await;
    rig.write(lines("aa bb c d")).await.unwrap();
    rig.write(lines("e ffffff g")).await.unwrap();
    assert_eq!(rig.stop().await, ["aa\nbb\n", "c\nd\ne\nffffff\n", "g\n"]);
}

#[tokio::test(start_paused = true)]
async fn a_full_file_gets_its_name_only_after_the_checkpoint_that_covers_it() {
    let mut rig = Rig::new("hdfs.rollCount=2 hdfs.inUsePrefix=_").await;
    rig.write(lines("a")).await.unwrap();
    let earlier = rig.sink.checkpoint(false).await.unwrap();
    rig.write(lines("b")).await.unwrap();
    rig.commit(earlier.await.unwrap()).await;
    rig.idle(1).await;
    assert_eq!(rig.store.count(Call::Close), 1);
    assert!(rig.in_use()[0].starts_with("/logs/_f.1700000000001."));

    rig.checkpoint(false).await.unwrap();
    rig.idle(1).await;
    assert_eq!(rig.names(), ["/logs/f.1700000000001"]);
}

#[tokio::test(start_paused = true)]
async fn the_interval_counts_from_the_opening_and_an_idle_sink_does_nothing() {
    let mut rig = Rig::new("hdfs.rollInterval=30").await;
    assert_eq!(rig.idle(100).await, 0);
    rig.deliver(lines("a")).await.unwrap();
    rig.idle(20).await;
    rig.deliver(lines("b")).await.unwrap();
    assert_eq!(rig.idle(9).await, 0);
    assert!((28..=29).contains(&rig.metric("OldestOpenFileAgeSeconds")));
    assert_eq!(rig.idle(971).await, 1);
    assert_eq!((rig.metric("OpenFileCount"), rig.metric("OldestOpenFileAgeSeconds")), (0, 0));
    rig.write(lines("c")).await.unwrap();
    assert_eq!(rig.stop().await, ["a\nb\n", "c\n"]);
    assert_eq!(rig.names(), ["/logs/f.1700000100001", "/logs/f.1700001100001"]);
}

#[tokio::test(start_paused = true)]
async fn each_event_puts_off_the_idle_timeout() {
    let mut rig = Rig::new("hdfs.idleTimeout=10").await;
    for _ in 0..3 {
        rig.deliver(lines("a")).await.unwrap();
        assert_eq!(rig.idle(9).await, 0);
    }
    assert_eq!(rig.idle(2).await, 1);
    assert_eq!(rig.in_use(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_bucket_of_the_local_time_closes_when_its_time_ends() {
    let mut rig = Rig::new("hdfs.path=/%H hdfs.useLocalTimeStamp=true").await;
    rig.deliver(lines("a")).await.unwrap();
    assert_eq!(rig.idle(46 * 60 + 39).await, 0);
    assert_eq!(rig.idle(2).await, 1);
    assert_eq!(rig.names(), ["/22/f.1700000000001"]);
}

#[tokio::test(start_paused = true)]
async fn a_passed_bucket_waits_a_bounded_time_for_late_events() {
    let mut rig = Rig::new("hdfs.path=/%Y").await;
    let late = || with_header("timestamp", &[("1000", "late")]);
    rig.deliver(late()).await.unwrap();
    assert_eq!((rig.idle(59).await, rig.idle(2).await), (0, 1));

    let mut closes = 0;
    for _ in 0..13 {
        rig.deliver(late()).await.unwrap();
        closes += rig.idle(49).await;
    }
    assert_eq!(closes, 1, "a trickle keeps a file open for ten minutes");
}

#[tokio::test(start_paused = true)]
async fn the_file_used_longest_ago_makes_room() {
    let mut rig = Rig::new("hdfs.path=/%{k} hdfs.maxOpenFiles=2").await;
    for key in ["a", "b", "a", "c"] {
        rig.deliver(with_header("k", &[(key, key)])).await.unwrap();
    }
    rig.idle(1).await;
    assert_eq!(rig.in_use().iter().map(|name| &name[..2]).collect::<Vec<_>>(), ["/a", "/c"]);

    rig.deliver(with_header("k", &[("d", "d"), ("e", "e"), ("f", "f"), ("g", "g"), ("h", "h")])).await.unwrap();
    rig.idle(1).await;
    assert_eq!(rig.in_use().len(), 2);
    assert_eq!(rig.stop().await.concat(), "a\na\nb\nc\nd\ne\nf\ng\nh\n");
}

#[tokio::test(start_paused = true)]
async fn file_roll_names_its_files_as_flume_does() {
    let names = async |keys: &str| {
        let mut rig = Rig::new(&format!("sink.directory=/out sink.rollInterval=5 {keys}")).await;
        for word in ["a", "b"] {
            rig.deliver(lines(word)).await.unwrap();
            rig.idle(60).await;
        }
        assert_eq!(rig.stop().await, ["a\n", "b\n"]);
        rig.names()
    };
    assert_eq!(names("").await, ["/out/1700000000000-1", "/out/1700000000000-2"]);
    let by_time = names("sink.pathManager=ROLLTIME sink.pathManager.prefix=p- sink.pathManager.extension=log").await;
    assert!(by_time.iter().all(|name| name.starts_with("/out/p-202311") && name.ends_with("20-1.log")), "{by_time:?}");
}

#[tokio::test(start_paused = true)]
async fn serializers_write_what_flume_writes() {
    let written = async |keys| {
        let mut rig = Rig::new(keys).await;
        rig.write(with_header("k", &[("v", "a")]).with_shared_headers([("h", "1")].into_iter().collect())).await?;
        rig.write(lines("b")).await?;
        Result::<_>::Ok(rig.stop().await.concat())
    };
    assert_eq!(written("serializer.appendNewline=false").await.unwrap(), "ab");
    assert_eq!(written("serializer=HEADER_AND_TEXT").await.unwrap(), "{h=1, k=v} a\n{} b\n");
}

#[tokio::test(start_paused = true)]
async fn lines_reach_the_store_without_a_copy() {
    let mut rig = Rig::new("hdfs.path=/%Y hdfs.rollSize=1000000").await;
    let times: Vec<_> = (0..1000).map(|ms| (START_MS + ms).to_string()).collect();
    let batch = with_header("timestamp", &times.iter().map(|ms| (&**ms, "0123456789")).collect::<Vec<_>>());
    rig.write(batch.clone()).await.unwrap();
    let pieces: Vec<_> = rig.store.pieces().iter().map(|piece| (piece.as_ptr(), piece.len())).collect();
    assert_eq!(pieces, [(batch.body(0).as_ptr(), 11_000)]);
}

#[tokio::test(start_paused = true)]
async fn without_line_feeds_bodies_are_copied_only_if_something_lies_between_them() {
    let blobs = Batch::from_spans(vec![b'b'; 10_000], vec![(0..6000).into(), (6000..10_000).into()]);
    let mut rig = Rig::new("serializer.appendNewline=false hdfs.rollSize=1000000").await;
    rig.write(Batch::from_bodies(["a".repeat(5000), "A".into()])).await.unwrap();
    rig.write(blobs.clone()).await.unwrap();
    assert_eq!(rig.store.pieces().last().unwrap().as_ptr(), blobs.body(0).as_ptr());
    assert_eq!(rig.stop().await, ["a".repeat(5000) + "A" + &"b".repeat(10_000)]);
}

#[tokio::test(start_paused = true)]
async fn interleaved_buckets_get_one_write_each() {
    let mut rig = Rig::new("hdfs.path=/%{k}").await;
    let delivery = |events| Delivery { stamp: Default::default(), events: with_header("k", events).into() };
    let deliveries = vec![delivery(&[("a", "1"), ("b", "2"), ("a", "3")]), delivery(&[("b", "4"), ("a/.", "5")])];
    rig.sink.write(deliveries, &mut rig.aside).await.unwrap();
    assert_eq!(rig.store.count(Call::Write), 2);
    assert_eq!(rig.stop().await, ["1\n3\n5\n", "2\n4\n"]);
}
