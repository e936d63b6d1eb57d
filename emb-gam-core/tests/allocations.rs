//! A binary of its own, because it replaces the allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use emb_gam_core::{Dictionary, Reach, Scope};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_scorer_that_has_grown_allocates_nothing() {
    for classes in [2, 3] {
        let ngrams = ["good", "very good", "not very good", "cafe", "incomprehensibilities"];
        let entries = ngrams.map(|ngram| (ngram, &[0.0, 1.0, 0.5][..classes]));
        let labels = (0..classes).map(|class| class.to_string());
        let mut dictionary = Dictionary::from_entries(labels, vec![0.0; classes], entries).unwrap();
        let (cues, stops, gains) = (vec!["but".into()], Vec::new(), vec![0.5; classes]);
        let scope = Scope { name: "contrast".into(), reach: Reach::Before, cues, stops, gains };
        dictionary.set_scopes(vec![scope]).unwrap();
        let texts =
            ["Not very good, but Incomprehensibilities!", "Un café très good 👍", "zzz", ""];
        let long = texts.join(" ").repeat(100);

        let mut scorer = dictionary.scorer();
        let start = ALLOCATIONS.get();
        scorer.score(&long);
        let grown = ALLOCATIONS.get();
        assert!((1..100).contains(&(grown - start)), "{} for 1,400 words", grown - start);
        for text in texts.into_iter().chain([long.as_str()]) {
            scorer.score(text);
        }
        assert_eq!(ALLOCATIONS.get(), grown);
    }
}
