use crate::rig::{Rig, numbered, seconds};
use std::fs;
use std::os::unix::fs::MetadataExt;

/// The file as Flume writes it after so many lines of `app.log`.
fn position(rig: &Rig, lines: u32) -> String {
    let path = rig.logs.path("app.log");
    let (inode, pos) = (fs::metadata(&path).unwrap().ino(), numbered(1..=lines).len());
    format!(r#"[{{"inode":{inode},"pos":{pos},"file":"{}"}}]"#, path.display())
}

fn write_position(rig: &Rig, text: &str) {
    fs::create_dir_all(rig.position_file().parent().unwrap()).unwrap();
    fs::write(rig.position_file(), text).unwrap();
}

fn read_position(rig: &Rig) -> String {
    fs::read_to_string(rig.position_file()).unwrap()
}

#[tokio::test(start_paused = true)]
async fn it_is_imported_at_first_and_whenever_someone_else_has_moved_it() {
    let mut rig = Rig::new(r"app\.log");
    rig.logs.write("app.log", 1..=20);
    write_position(&rig, &position(&rig, 10));
    rig.start().await;
    rig.expect_numbers(11..=20).await;
    rig.stop().await;
    rig.logs.write("app.log", 21..=40);
    write_position(&rig, &position(&rig, 30));
    rig.start().await;
    rig.expect((numbered(11..=20) + &numbered(31..=40)).lines()).await;
}

#[tokio::test(start_paused = true)]
async fn a_cut_file_and_a_rotation_during_the_switch_are_understood() {
    let mut rig = Rig::new(r"app\.log");
    rig.logs.write("app.log", 1..=20);
    write_position(&rig, &position(&rig, 10).replace(']', r#",{"inode":12,"po"#));
    rig.logs.rename("app.log", "app.log.1");
    rig.logs.write("app.log", 21..=30);
    rig.start().await;
    rig.expect_numbers(11..=30).await;
}

#[tokio::test(start_paused = true)]
async fn an_edit_is_understood_or_refused_and_never_sends_the_logs_again() {
    let mut rig = Rig::new(r"app\.log");
    rig.logs.write("app.log", 1..=20);
    for broken in [format!("// moved back\n{}", position(&rig, 10)), "# app.log is at line 10\n".into()] {
        write_position(&rig, &broken);
        let error = rig.try_start().await.unwrap_err().to_string();
        assert!(error.contains("line 1 column 1; mend it"), "{error}");
    }
    write_position(&rig, &format!("\u{feff}{}\r\n", position(&rig, 10)));
    rig.start().await;
    rig.expect_numbers(11..=20).await;
}

#[tokio::test(start_paused = true)]
async fn a_file_that_cannot_be_opened_stops_the_import_and_keeps_its_position() {
    let mut rig = Rig::new(r"app\.log");
    rig.logs.write("app.log", 1..=20);
    write_position(&rig, &position(&rig, 10));
    // Unlike a permission, a link to itself binds root too.
    rig.logs.rename("app.log", "away");
    std::os::unix::fs::symlink("app.log", rig.logs.path("app.log")).unwrap();
    let error = rig.try_start().await.unwrap_err().to_string();
    assert!(error.contains("cannot go on where Flume stopped in"), "{error}");
    rig.logs.rename("away", "app.log");
    rig.start().await;
    rig.expect_numbers(11..=20).await;
}

#[tokio::test(start_paused = true)]
async fn it_holds_only_what_is_confirmed() {
    let mut rig = Rig::new(r"app\.log");
    rig.logs.write("app.log", 1..=10);
    rig.start().await;
    rig.expect_numbers(1..=10).await;
    rig.channel().withheld = Some(Vec::new());
    rig.logs.write("app.log", 11..=20);
    rig.expect_numbers(1..=20).await;
    assert_eq!(read_position(&rig), position(&rig, 10));
    rig.channel().withheld.take().unwrap().into_iter().for_each(|receipts| receipts.confirm());
    rig.stop().await;
    assert_eq!(read_position(&rig), position(&rig, 20));
}

#[tokio::test(start_paused = true)]
async fn tailing_goes_on_while_it_cannot_be_written() {
    let mut rig = Rig::new(r"app\.log");
    rig.logs.write("app.log", 1..=10);
    rig.start().await;
    rig.expect_numbers(1..=10).await;
    let draft = rig.position_file().with_added_extension("new");
    fs::create_dir(&draft).unwrap();
    for last in [20, 30] {
        rig.logs.write("app.log", last - 9..=last);
        rig.expect_numbers(1..=last).await;
        rig.crash().await;
        rig.start().await;
    }
    rig.expect_numbers(1..=30).await;
    assert_eq!(read_position(&rig), position(&rig, 10));
    fs::remove_dir(draft).unwrap();
    seconds(10).await;
    assert_eq!(read_position(&rig), position(&rig, 30));
}

#[tokio::test(start_paused = true)]
async fn a_second_source_needs_a_position_file_of_its_own() {
    let (mut first, mut second) = (Rig::new(".*"), Rig::new(".*"));
    first.start().await;
    second.set("positionFile", first.position_file().display());
    let error = second.try_start().await.unwrap_err().to_string();
    assert!(error.contains("position.json is locked"), "{error}");
    second.set("positionFile", first.position_file().with_file_name("other.json").display());
    second.start().await;
}

#[tokio::test(start_paused = true)]
async fn the_source_does_not_tail_its_own_state() {
    let mut rig = Rig::new(".*");
    rig.set("positionFile", rig.logs.path("position.json").display());
    rig.logs.write("app.log", 1..=10);
    rig.start().await;
    rig.expect_numbers(1..=10).await;
}
