use std::sync::mpsc::{Receiver, channel};

use super::Priority::{Background, Request};
use super::jobs::{Item, JobId, Jobs, Outputs};
use super::*;

type Replies = Receiver<Outputs<String>>;

/// Texts named `NAME0`, `NAME1` and so on, of `tokens` each.
fn add(
    jobs: &mut Jobs<String>,
    (name, texts, tokens): (&str, usize, usize),
    priority: Priority,
) -> (JobId, Replies) {
    let (sender, replies) = channel();
    let texts = (0..texts).map(|at| (format!("{name}{at}"), tokens)).collect();
    (jobs.add(texts, priority, Box::new(move |reply| drop(sender.send(reply)))), replies)
}

fn take(jobs: &mut Jobs<String>, most: usize) -> Vec<Item> {
    std::iter::from_fn(|| jobs.take(jobs.next_lane()?.0)).take(most).collect()
}

fn texts(items: &[Item]) -> Vec<&str> {
    items.iter().map(|item| item.text.as_str()).collect()
}

#[test]
fn like_jobs_run_in_order_and_replies_keep_their_order() {
    let mut jobs = Jobs::new();
    let (_, first) = add(&mut jobs, ("a", 2, 100), Request);
    add(&mut jobs, ("b", 2, 100), Request);
    let items = take(&mut jobs, 9);
    assert_eq!(texts(&items), ["a0", "a1", "b0", "b1"]);
    items.iter().rev().for_each(|item| jobs.finish(item, Ok(item.text.to_uppercase())));
    assert_eq!(first.try_recv().unwrap().unwrap(), [Some("A0".into()), Some("A1".into())]);
}

#[test]
fn a_short_text_goes_next_whatever_waits() {
    let mut jobs = Jobs::new();
    for texts in [1, 1, 1, 6, 6, 100] {
        add(&mut jobs, ("long", texts, 512), Request);
    }
    add(&mut jobs, ("audit", 16, 512), Background);
    for _ in 0..40 {
        take(&mut jobs, 2);
        add(&mut jobs, ("short", 1, 8), Request);
        assert_eq!(texts(&take(&mut jobs, 1)), ["short0"]);
    }
}

#[test]
fn a_flood_of_short_texts_starves_neither_a_batch_nor_the_audits() {
    let mut jobs = Jobs::new();
    (0..2000).for_each(|_| drop(add(&mut jobs, ("short", 1, 20), Request)));
    add(&mut jobs, ("batch", 2000, 20), Request);
    add(&mut jobs, ("audit", 2000, 20), Background);
    let items = take(&mut jobs, 1900);
    let of = |name| items.iter().filter(|item| item.text.starts_with(name)).count();
    assert_eq!([of("short"), of("batch"), of("audit")], [900, 900, 100]);
}

#[test]
fn the_wait_is_foreseen() {
    let mut jobs = Jobs::new();
    add(&mut jobs, ("like", 30, 30), Request);
    add(&mut jobs, ("larger", 2000, 30), Request);
    add(&mut jobs, ("audit", 100, 30), Background);
    let foreseen = jobs.ahead_of(30 * 30, Request);
    add(&mut jobs, ("new", 30, 30), Request);
    let before = take(&mut jobs, 9999).iter().position(|item| item.text == "new29").unwrap();
    assert!(foreseen.abs_diff((before - 29) * 30) <= 60, "{foreseen} against {before} texts");
}

#[test]
fn a_job_that_is_cut_short_keeps_its_finished_part_and_costs_no_more() {
    let mut jobs = Jobs::new();
    let (late, finished) = add(&mut jobs, ("a", 3, 9), Request);
    let (_, failed) = add(&mut jobs, ("b", 2, 9), Request);
    add(&mut jobs, ("c", 1, 9), Request);
    let items = take(&mut jobs, 2);
    jobs.finish(&items[0], Ok("done".to_owned()));
    assert_eq!(jobs.cut_short(late), 1);
    assert_eq!(finished.try_recv().unwrap().unwrap(), [Some("done".into()), None, None]);
    let items = take(&mut jobs, 1);
    jobs.finish(&items[0], Err(ClassifyError::Failed("broken".to_owned())));
    assert!(failed.try_recv().unwrap().is_err());
    assert_eq!(texts(&take(&mut jobs, 9)), ["c0"]);
}

#[test]
fn background_work_has_room_of_its_own_however_short_the_queue() {
    let mut jobs = Jobs::new();
    assert!(jobs.has_room(100, Request, 8));
    add(&mut jobs, ("a", 2, 9), Request);
    assert!(jobs.has_room(16, Background, 8));
    add(&mut jobs, ("audit", 2, 9), Background);
    assert!(!jobs.has_room(1, Background, 8));
    assert!(jobs.has_room(6, Request, 8) && !jobs.has_room(7, Request, 8));
}
