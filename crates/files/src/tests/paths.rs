use super::*;
use crate::path::{Router, folder_of};
use flumen_core::batch::Edit;

fn router(path: &str, keys: &str) -> Router {
    let path = ("hdfs.path".into(), format!("hdfs://nn/{path}"));
    let keys: Vec<_> = pairs(UNLIMITED).chain(pairs(keys)).chain([path]).collect();
    HdfsSink::read(&mut section(&keys)).unwrap().layout(&Default::default()).unwrap().router
}

fn expand(path: &str, keys: &str, ms: i64) -> String {
    let router = router(path, keys);
    let header = |name: &str| (name == "a.b-c").then_some("%Y");
    folder_of(&router.template.expand(ms, &router.calendar.shown(ms).unwrap(), header))[1..].into()
}

#[test]
fn escapes_expand_as_in_flume() {
    let (evening, morning) = (START_MS + 123, 1_704_164_645_000);
    for (path, ms, expected) in [
        ("%Y %y %m %n %b %B %d %e %j %a %A", evening, "2023 23 11 11 Nov November 14 14 318 Tue Tuesday"),
        ("%H %k %I %l %M %S %p %s %t %z", evening, "22 22 10 10 13 20 PM 1700000000 1700000000123 +0000"),
        ("%m %n %d %e %j %H %k %I %l %p", morning, "01 1 02 2 002 03 3 03 3 AM"),
        ("%D %c", morning, "01/02/24 Tue Jan 2 03:04:05 2024"),
        ("%%Y %q%20 %- %{a b} %[a b] %{a.b-c} [%{missing}] %é %", evening, "%Y 0 %- %{a b} %[a b] %Y [] %é %"),
    ] {
        assert_eq!(expand(path, "", ms), expected);
    }
}

#[test]
fn rounding_is_on_the_wall_clock_of_the_zone() {
    for (keys, expected) in [
        ("hdfs.roundUnit=second hdfs.roundValue=15", "221315 1699999995"),
        ("hdfs.roundUnit=MINUTE hdfs.roundValue=7", "220700 1699999620"),
        ("hdfs.roundUnit=hour hdfs.roundValue=2 hdfs.timeZone=IST", "020000 1699993800"),
        ("hdfs.roundUnit=day hdfs.roundValue=2", "221320 1700000000"),
    ] {
        let expanded = expand("%H%M%S %s %t", &format!("hdfs.round=true {keys}"), START_MS);
        assert_eq!(expanded, format!("{expected} {START_MS}"));
    }
}

#[test]
fn zones_have_javas_ids() {
    for (id, offset) in [
        ("Asia/Shanghai", "+0800"),
        ("CST", "-0600"),
        ("EST", "-0500"),
        ("GMT+8", "+0800"),
        ("GMT-0330", "-0330"),
        ("GMT+5:45", "+0545"),
        ("Etc/GMT+8", "-0800"),
        ("UTC+8", "+0000"),
        ("GMT+24", "+0000"),
        ("GMT+", "+0000"),
        ("asia/shanghai", "+0000"),
    ] {
        assert_eq!(expand("%z", &format!("hdfs.timeZone={id}"), START_MS), offset, "{id}");
    }
}

#[test]
fn caching_by_period_agrees_with_expanding_each_event() {
    let mut random = fastrand::Rng::with_seed(1);
    // Changes of the clocks, by an hour and by half an hour, and the end of a year.
    let moments = [
        ("America/New_York", 1_699_164_000_000),
        ("America/New_York", 1_710_054_000_000),
        ("Australia/Lord_Howe", 1_712_415_600_000),
        ("Asia/Kathmandu", 1_704_046_500_000_i64),
    ];
    for _ in 0..500 {
        let (zone, moment) = random.choice(moments).unwrap();
        let path = random.choice(["%Y", "%y%m", "%j%z", "%d%p", "%d%H", "%H%M%z", "%s", "%t"]).unwrap();
        let (round, unit) = (random.bool(), random.choice(["second", "minute", "hour"]).unwrap());
        let step = random.u8(1..=24);
        let keys = format!("hdfs.timeZone={zone} hdfs.round={round} hdfs.roundUnit={unit} hdfs.roundValue={step}");
        let router = router(path, &keys);
        let reach = random.choice([100, 100_000, 10_000_000, 100_000_000]).unwrap();
        let times: Vec<_> = (0..50).map(|_| (moment + random.i64(-reach..reach)).to_string()).collect();
        let batch = with_header("timestamp", &times.iter().map(|ms| (&**ms, &**ms)).collect::<Vec<_>>());

        let mut routed = 0;
        for share in router.route(vec![batch], 0, &mut SetAside::default()) {
            for batch in share.events.into_batches() {
                for ms in batch.bodies().map(|body| str::from_utf8(body).unwrap().parse().unwrap()) {
                    assert_eq!(router.stem(ms, |_| None).unwrap(), share.stem, "{ms} {path} {keys}");
                    routed += 1;
                }
            }
        }
        assert_eq!(routed, times.len());
    }
}

#[tokio::test(start_paused = true)]
async fn events_without_a_usable_timestamp_are_rejected_and_the_rest_flow() {
    let mut rig = Rig::new("hdfs.path=/%Y").await;
    let events = [("soon", "a"), ("0", "b"), ("1700000000000000", "c"), ("-9223372036854775808", "d"), ("-1", "e")];
    rig.write(with_header("timestamp", &events)).await.unwrap();
    rig.write(lines("f")).await.unwrap();
    let mut expected =
        ["a", "c", "d"].map(|body| format!("{body}: the timestamp header is not a time in milliseconds")).to_vec();
    expected.push("f: the path has time escapes, and the event has no timestamp header".into());
    assert_eq!(rig.take_aside(), expected);
    assert_eq!(rig.stop().await, ["e\n", "b\n"]);
}

#[test]
fn headers_cannot_leave_the_fixed_folder_or_make_an_impossible_name() {
    let stem = |path, keys, value: &str| router(path, keys).stem(0, |_| Some(value));
    assert_eq!(stem("logs/%{k}", "", "/var//log/./app").unwrap(), "/logs/var/log/app/f.");
    assert_eq!(stem("logs/%{k}", "", "").unwrap(), "/logs/f.");
    assert_eq!(stem("logs/%{k}", "", "..a/日志").unwrap(), "/logs/..a/日志/f.");
    let (long, deep) = ("x".repeat(256), "x/".repeat(1000));
    for value in ["..", "a/../../b", "a\0", "a\nb", "a:b", ".snapshot", &long, &deep] {
        assert!(stem("logs/%{k}", "", value).is_err(), "{value}");
    }
    assert!(stem("logs/.%{k}", "", ".").is_err());
    assert!(stem("%{k}", "", ".reserved/raw").is_err());
    assert!(stem("logs", "hdfs.filePrefix=%{k}", "../x").is_err());
    assert!(stem("logs", "hdfs.filePrefix=%{k}", &long[..230]).is_err());
}

#[test]
fn interleaved_folders_cost_no_allocation_for_each_event_and_times_as_numbers_route_as_text_does() {
    let keys: Vec<_> = pairs(UNLIMITED).chain(pairs("hdfs.path=hdfs://nn/%{protocol}/%Y%m%d/%H")).collect();
    let router = HdfsSink::read_checked(&mut section(&keys)).unwrap().layout(&Default::default()).unwrap().router;
    let mut random = fastrand::Rng::with_seed(1);
    let mut times: Vec<_> = (0..50_000).map(|_| START_MS + random.i64(0..3_600_000)).collect();
    times[100] = i64::MAX;
    let input = Batch::from_bodies((0..times.len()).map(|event| event.to_string()));
    let (mut edit, mut headers) = (Edit::new(&input), EventHeaders::default());
    for (event, time) in times.iter().enumerate() {
        let protocol = random.choice(["http", "dns", "sip"]).unwrap();
        edit.keep(event);
        edit.set_header("protocol", protocol);
        headers.push([("protocol", protocol), ("timestamp", &time.to_string())]);
    }
    let batches = [edit.finish().with_number_header("timestamp", times), input.with_event_headers(headers)];

    let [from_numbers, from_text] = batches.map(|batch| {
        let (mut shares, mut aside) = (Vec::new(), SetAside::default());
        let counted = allocation_counter::measure(|| shares = router.route(vec![batch], 0, &mut aside));
        assert!(counted.count_total < 500, "{counted:?}");
        assert_eq!((shares.len(), aside.batches[0].0.lines(0..aside.batches[0].0.len())), (6, "100\n".into()));
        Vec::from_iter(shares.iter().map(|it| (it.stem.clone(), Vec::from_iter(it.events.runs().map(|run| run.1)))))
    });
    assert!(from_numbers == from_text);
}
