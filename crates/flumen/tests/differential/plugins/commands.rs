//! `check`, `test`, and machines that lack something.

use super::*;
use std::os::unix::fs::PermissionsExt;

/// A Java without a compiler, which leaves a trace when it is run.
fn jre_in(dir: &Path) -> PathBuf {
    let (home, path) = (dir.join("runtime/jre"), std::env::var("PATH").unwrap());
    fs::create_dir_all(home.join("bin")).unwrap();
    let script = format!("#!/bin/sh\n: > {}/ran\nPATH='{path}'\nexec java \"$@\"\n", dir.display());
    fs::write(home.join("bin/java"), script).unwrap();
    fs::set_permissions(home.join("bin/java"), fs::Permissions::from_mode(0o755)).unwrap();
    home
}

#[test]
fn check_starts_no_jvm_accepts_the_classs_keys_and_names_the_built_in_and_the_promise() {
    let dir = tempfile::tempdir().unwrap();
    let config = config(dir.path(), &["Stamp"]).set(&format!("{LIST}.i1.timeField"), "ts");
    let mut check = command(dir.path(), &config, "check --strict");
    let (code, out, _) = run(check.env("JAVA_HOME", jre_in(dir.path())), "");
    assert!(code == 0 && !dir.path().join("ran").exists(), "{out}");
    assert!(out.contains("i1 (java com.example.Users$Stamp; the built-in event_time may replace it)"), "{out}");
    assert!(out.contains("exactly once; batches with a dead letter under way at a crash may repeat, as i1"), "{out}");
}

#[test]
fn check_finds_a_class_wherever_flume_would_or_says_where_it_looked() {
    let dir = tempfile::tempdir().unwrap();
    let (home, config) = (HOME.display(), config(dir.path(), &["Dice"]));
    let check = |config: &str, words: &str, class_path: &str| {
        let mut check = command(dir.path(), config, &format!("check {words}"));
        run(check.env_remove("FLUME_HOME").env("FLUME_CLASSPATH", class_path), "")
    };
    let lib = format!("{home}/lib/*");
    for words in
        ["--plugins-path none:H/plugins.d", "-C H/classes", "-C H/plugins.d/mine/lib/*", &format!("-C H/{JAR}")]
    {
        let (code, out, _) = check(&config, &format!("--strict {}", words.replace('H', &home.to_string())), &lib);
        assert_eq!(code, 0, "{words}: {out}");
    }
    fs::write(dir.path().join("cut.jar"), &fs::read(HOME.join(JAR)).unwrap()[..500]).unwrap();
    let classes = format!("-C {home}/classes");
    for (class, words, class_path, code, expected) in [
        ("a.ETLInterceptor$B", "-C cut.jar --plugins-path p", "", 1, "is not in cut.jar, p/*/{lib,libext}/*; put its"),
        ("a.ETLInterceptor$B", "-n a1", "", 0, "no FLUME_HOME, --plugins-path or -C; put its jar in plugins.d"),
        ("a.ETLInterceptor$B", "-n a1", "", 0, "the built-in json may replace it"),
        ("EtlBuilder", "-C cut.jar", "", 1, "is not in cut.jar"),
        ("com.example.Users.Dice", &classes, &lib, 1, "did you mean com.example.Users$Dice?"),
        (
            "com.example.Users$Dice",
            &classes,
            "",
            1,
            "Flume's own class org.apache.flume.interceptor.Interceptor is not",
        ),
        ("java", "-n a1", "", 1, "must name a class"),
    ] {
        let found = check(&config.clone().set(&format!("{LIST}.i1.type"), class), words, class_path);
        assert!(found.0 == code && found.1.contains(expected), "{expected}: {found:?}");
    }
}

#[test]
fn test_runs_the_example_among_built_ins() {
    let dir = tempfile::tempdir().unwrap();
    let config = Config::new(&fs::read_to_string(format!("{ROOT}/examples/gateway.conf")).unwrap())
        .without(LIST)
        .set(LIST, "site shape")
        .set(&format!("{LIST}.site.type"), "gateway.SiteInterceptor$Builder")
        .set(&format!("{LIST}.site.ignore"), "b.example c.example")
        .set(&format!("{LIST}.shape.type"), "columns")
        .set(&format!("{LIST}.shape.delimiter"), "|")
        .set(&format!("{LIST}.shape.headers.protocol"), 4);
    let input = "short\n1|2|3|http|5|a.example\n1|2|3|http|5|b.example\n";
    let (code, out, log) = run(&mut command(dir.path(), &config, "test --source r1"), input);
    let expected = [
        r#"ch1, ch2  {"protocol": "http", "site": "a.example"} "1|2|3|http|5|a.example""#,
        "rejected by site (dead letter): threw java.lang.ArrayIndexOutOfBoundsException at gateway.SiteInterceptor",
    ];
    assert!(code == 0 && out.lines().count() == 2, "{out}{log}");
    assert!(out.lines().zip(expected).all(|(line, start)| line.starts_with(start)), "{out}");
}

#[test]
fn a_class_that_cannot_be_built_stops_the_start_and_one_that_returns_no_list_loses_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let wrong = config(dir.path(), &["Unruly"]).set(&format!("{LIST}.i1.wrong"), 1);
    let (code, _, log) = run(&mut command(dir.path(), &wrong, "agent -n a1 --state-dir state"), "");
    let expected = "interceptor i1: could not be built: it threw java.lang.IllegalArgumentException: wrong must not";
    assert!(code == 1 && log.contains(expected), "{log}");

    let no_builder = wrong.set(&format!("{LIST}.i1.type"), "gateway.SiteInterceptor");
    let (code, _, log) = run(&mut command(dir.path(), &no_builder, "test --source r1"), "");
    assert!(code == 1 && log.contains("as in gateway.SiteInterceptor$Builder"), "{log}");

    let out = run(&mut command(dir.path(), &config(dir.path(), &["OnlySingle"]), "test --source r1"), "a\nb\n").1;
    assert_eq!(out.matches("(dead letter): returned null in place of a list").count(), 2, "{out}");
}

#[test]
fn a_jre_without_a_compiler_is_told_what_to_install_and_runs_classes_compiled_elsewhere() {
    let dir = tempfile::tempdir().unwrap();
    let (config, jre) = (config(dir.path(), &["Dice"]), jre_in(dir.path()));
    let test = |has_jdk: bool| {
        let mut test = command(dir.path(), &config, "test --source r1 --raw");
        if !has_jdk {
            test.env("JAVA_HOME", &jre).env("PATH", "");
        }
        run(test.env("HOME", dir.path()), "line\n")
    };
    let (code, _, log) = test(false);
    assert!(code == 1 && log.contains("install a JDK") && log.contains("/.flumen/java/"), "{log}");
    assert_eq!(test(true).1, "line\n");
    assert_eq!((&*test(false).1, dir.path().join("ran").exists()), ("line\n", true));
}

#[test]
fn a_flume_whose_guava_was_removed_gets_hadoops() {
    let dir = tempfile::tempdir().unwrap();
    let at = |name: &str| dir.path().join(name);
    ["flume/lib", "hadoop/lib", "hadoop/bin"].iter().for_each(|folder| fs::create_dir_all(at(folder)).unwrap());
    for jar in fs::read_dir(HOME.join("lib")).unwrap().map(Result::unwrap) {
        let folder = if jar.file_name().to_string_lossy().starts_with("guava") { "hadoop/lib" } else { "flume/lib" };
        symlink(jar.path(), at(folder).join(jar.file_name())).unwrap();
    }
    fs::write(at("hadoop/bin/hadoop"), format!("#!/bin/sh\necho '/none:{}'\n", at("hadoop/lib/*").display())).unwrap();
    fs::set_permissions(at("hadoop/bin/hadoop"), fs::Permissions::from_mode(0o755)).unwrap();
    let config = config(dir.path(), &["Reverse"]);
    let test = |hadoop: &str| {
        let mut test = command(dir.path(), &config, "test --source r1");
        test.arg("-C").arg(HOME.join(JAR)).env("FLUME_HOME", at("flume")).env("HADOOP_HOME", at(hadoop));
        run(&mut test, "{\"ts\": 1}\n")
    };
    let (code, out, log) = test("hadoop");
    assert!(code == 0 && out.starts_with("c1"), "{out}{log}");
    let (_, out, log) = test("none");
    assert!(format!("{out}{log}").contains("NoClassDefFoundError"), "{out}{log}");
}
