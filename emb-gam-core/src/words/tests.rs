use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[test]
fn raw_and_presplit_text_give_the_same_words() {
    for (raw, presplit, words) in [
        ("Don't!", "do n't !", "do n't !"),
        ("I CAN’T, it’s “fine”…", "i ca n't , it 's `` fine '' ...", "i ca n't , it 's fine ."),
        ("Well-made—really!!!", "well - made -- really ! ! !", "well made -- really !"),
        ("(so) so", "-LRB- so -RRB- so", "( so ) so"),
        ("Café naïve", "cafe\u{301} nai\u{308}ve", "cafe naive"),
        ("they've paid $1,200.50.", "they 've paid $ 1,200.50 .", "they 've paid $ 1,200.50 ."),
        ("the boys' 'show'", "the boys ' ` show '", "the boys show"),
        ("good👍🏽❤️ok", "good 👍 ❤ ok", "good 👍 ❤ ok"),
        ("电影很好。", "电 影 很 好 .", "电 影 很 好 ."),
        ("ＧＯＯＤ ﬁlm", "good\tfilm\r\n", "good film"),
        ("좋은 がぎ", "\u{110c}\u{1169}\u{11c2}은 か\u{3099} ぎ", "좋은 が ぎ"),
        ("อาหารไม่ดี100บาทok", "อาหาร ไม่ ดี 100 บาท ok", "อา หา ร ไม่ ดี 100 บา ท ok"),
        ("ភាសាខ្មែរ", "ភាសា ខ្មែរ", "ភា សា ខ្មែ រ"),
        ("अच्छी फिल्म", "अच्छी  फिल्म", "अच्छी फिल्म"),
    ] {
        assert_eq!(spell(raw), words);
        assert_eq!(spell(presplit), words);
    }
}

#[test]
fn spans_point_into_the_original() {
    let text = "“Cafe\u{301}” DOESN’T 好";
    let pieces: Vec<_> = split(text).into_iter().map(|word| &text[word.span]).collect();
    assert_eq!(pieces, ["Cafe\u{301}", "DOES", "N’T", "好"]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn any_text_splits_into_words_that_split_no_further(
        text in r"(\PC|[ a-c'nts.,0-9\x00-]|[กเาำ่๑]|n't|[a-z]{14,18}){0,30}"
    ) {
        let mut splitter = Splitter::default();
        splitter.split(&text);
        for (at, word) in split(&text).into_iter().enumerate() {
            prop_assert!(text.get(word.span).is_some_and(|piece| !piece.is_empty()));
            prop_assert_eq!(splitter.key(at), key_of(&word.text));
        }
        prop_assert_eq!(spell(&spell(&text)), spell(&text));
    }
}
