//! Settings that come from the environment and from files, and logs for machines.

use testkit::{Running, Sandbox, TestTrail, json_lines};

use crate::databases::Site;
use crate::file_targets::{add_replicat, set_handlers};
use crate::sites::commit_rows;

#[test]
fn a_placeholder_gives_its_value_shows_none_and_is_an_error_if_unset() {
    let site = Site::postgres("shared");
    let home = &site.home;
    commit_rows(&mut TestTrail::open(home.path("dirdat/or")), 0..1);
    add_replicat(
        home,
        &[("db", "type=mirror url=${env:PLACE} password=${file:secrets/password}".to_owned())],
    );
    let run = |variables: &[(&str, &str)]| {
        let mut command = home.command("replicat run rep --until-end");
        command.env("PLACE", site.url.replace(":test-secret", "")).envs(variables.iter().copied());
        Running::start(command).wait()
    };
    home.run("replicat run rep --until-end")
        .expect(2)
        .says(&["rep.props:3", "the environment variable PLACE is not set"]);
    run(&[]).expect(2).says(&["rep.props:4", "cannot read secrets/password"]);
    home.write("secrets/password", "\u{feff}test-secret\r\n");
    run(&[]).expect(0);
    let report = home.read("dirrpt/REP.rpt");
    assert!(report.contains("url=${env:PLACE}") && !report.contains("test-secret"), "{report}");

    home.write("secrets/all", "other=1\npg = test-secret\n");
    set_handlers(home, &[("db", "type=mirror url=${env:PLACE} password=${file:secrets/all:pg}".to_owned())]);
    run(&[]).expect(0);
    set_handlers(home, &[("db", "type=mirror url=${env:PLACE}".to_owned())]);
    run(&[("PGPASSWORD", "wrong")]).expect(1);
    run(&[("PGPASSWORD", "test-secret")]).expect(0);

    home.write("dirprm/rep.prm", "REPLICAT rep\nTARGETDB ${env:PLACE}, USERID redotrail, PASSWORD ${file:secrets/none}\nMAP a.*, TARGET a.*;");
    run(&[]).expect(2).says(&["rep.prm:2", "cannot read secrets/none"]);
    for (password, refusal) in
        [("'${file:secrets/password}'", "within single quotes"), ("\n${file:secrets/password}", "rep.prm:3")]
    {
        home.write("dirprm/rep.prm", format!("REPLICAT rep\nTARGETDB ${{ENV:PLACE}}, USERID redotrail, PASSWORD {password}\nMAP a.*, TARGET a.*;"));
        let said = run(&[]).expect(2).says(&[refusal]).stderr;
        assert!(!said.to_lowercase().contains("test-secret") && !said.contains("TEST"), "{said}");
    }
    let library = "TARGETDB LIBFILE libggjava.so SET property=dirprm/rep.props";
    home.write(
        "dirprm/rep.prm",
        format!("REPLICAT rep\nSETENV (PGPASSWORD = \"test-secret\")\n{library}\nMAP *.*, TARGET *.*;"),
    );
    run(&[("PGPASSWORD", "wrong")]).expect(0);
    run(&[("PLACE", "")]).expect(2).says(&["not set, or empty"]);
}

#[test]
fn with_json_each_line_of_the_log_is_an_object() {
    let home = Sandbox::default();
    commit_rows(&mut TestTrail::open(home.path("dirdat/or")), 0..1);
    add_replicat(&home, &[("h", "type=filewriter".to_owned())]);
    let events = json_lines(&home.ok("replicat run rep --until-end --log-format json").stderr);
    assert!(
        !events.is_empty()
            && events.iter().all(|event| event["group"] == "REPLICAT REP" && event["time"].is_string())
    );
    let error = json_lines(&home.run("replicat run other --log-format json").stderr).remove(0);
    assert!(error["level"] == "error" && error["hint"].as_str().unwrap().contains("replicat add"), "{error}");
}
