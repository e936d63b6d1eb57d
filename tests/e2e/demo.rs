//! `emb-gam demo`, on the real model.

use crate::support::emb_gam;

/// The count in a line such as `Coverage   50% (24 of 48) answered ...`.
fn count(stdout: &str, figure: &str) -> usize {
    let line = stdout.lines().find(|line| line.starts_with(figure)).unwrap();
    line.split(['(', ' ']).filter_map(|word| word.parse().ok()).next().unwrap()
}

#[test]
fn the_demo_uses_both_routes_and_counts_what_it_prints() {
    let elsewhere = tempfile::tempdir().unwrap();
    let output = emb_gam().arg("demo").current_dir(&elsewhere).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let stdout = String::from_utf8(output.stdout).unwrap();

    let answers: Vec<&str> = stdout.lines().take_while(|line| !line.is_empty()).collect();
    let by_route = |route| {
        answers.iter().step_by(2).filter(|line| line.split(' ').nth(2) == Some(route)).count()
    };
    let (cheap, fallback) = (by_route("dictionary") + by_route("student"), by_route("fallback"));
    assert!(cheap >= 15 && fallback >= 3, "{stdout}");
    assert_eq!(2 * (cheap + fallback), answers.len());
    assert!(answers.iter().skip(1).step_by(2).all(|reasons| reasons.contains(" +")), "{stdout}");
    assert!(answers[0].starts_with("POSITIVE") && answers[2].starts_with("NEGATIVE"), "{stdout}");

    assert_eq!(count(&stdout, "Coverage"), cheap);
    assert!(count(&stdout, "Agreement") + 2 >= cheap + fallback, "{stdout}");
    assert_eq!(elsewhere.path().read_dir().unwrap().count(), 0);
}
