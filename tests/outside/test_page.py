"""A running router's page, used in Chromium as an operator would."""

import re

import chromium
import pytest
from help_desk import SPANISH, TOPICS, Desk, mock_llm, tickets, true_label
from playwright.sync_api import expect
from routers import ROOT, messages, wait_until

REVIEWED = {
    "capture": {"directory": "kept"},
    "audit": {"share": 1, "max_per_second": 100_000},
    "max_disagreement": 0.05,
}
CURRENT = "#queue [aria-selected=true]"
HOSTILE = [
    "<script>alert(1)</script>",
    '"><img src=//127.0.0.1:1/x onerror=alert(2)>',
    "</textarea></div><a href=javascript:alert(3)>{{ 7 * 7 }}</a> &amp;",
    "\u202eright to left " + "w" * 500,
]
expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def browser():
    with chromium.browser() as browser:
        yield browser


@pytest.fixture
def desk(emb_gam, tmp_path):
    with mock_llm() as llm, Desk(emb_gam, tmp_path, llm) as desk:
        yield desk


@pytest.fixture
def busy(desk):
    """It has a cascade, and three texts wait, since the teacher has disagreed about them."""
    desk.configure(fallback=desk.teacher(), **REVIEWED)
    desk.learn()
    desk.start()
    usual = tickets(200, seed=2)
    answers = zip(usual, desk.router.classify(usual).predictions, strict=True)
    cheap = [text for text, answer in answers if answer.route == messages.ROUTE_DICTIONARY]
    wait_until(lambda: desk.status()["promise"]["audits"] == len(cheap), "they are audited")
    desk.llm.label = lambda _: "login"
    desk.router.classify([text for text in dict.fromkeys(cheap) if true_label(text) != "login"][:3])
    wait_until(lambda: desk.status()["review"]["waiting"] == {"disagreed": 3}, "three wait")
    desk.llm.label = true_label
    return desk


def visit(browser, desk, **settings):
    return chromium.visited(browser, desk.url, "/ui", **settings)


def sign_in(page, token):
    page.fill("#token", token)
    page.press("#token", "Enter")


def figure(page, name):
    return page.locator(f"#figures div:has(dt:text-is('{name}')) dd").first


def tab_to(page, selector):
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.locator(f"{selector}:focus").count():
            return
    pytest.fail(f"the Tab key does not reach {selector}")


def current_text(page):
    return page.text_content(f"{CURRENT}:has(.pill[hidden]) .text")


def answer(desk, text):
    (found,) = desk.router.classify([text]).predictions
    return messages.Route.Name(found.route), found.label


def test_an_empty_router_says_so_and_then_follows_its_traffic(browser, desk):
    desk.configure(fallback=desk.teacher())
    desk.start()
    with visit(browser, desk) as page:
        words = page.inner_text("main")
        assert all(it in words for it in ["All is well", "has had no texts", "keeps no texts"])
        assert not re.search(r"\b(NaN|inf|none|None|undefined)\b", words)
        assert page.locator("svg").count() == 0

        page.fill("#trial-text", "my parcel is late")
        page.click("#trial button")
        expect(page.locator("#tried")).to_contain_text("The teacher answers delivery.")
        desk.router.classify(tickets(7, seed=2))
        expect(figure(page, "Texts")).to_have_text("7")
        assert page.input_value("#trial-text") == "my parcel is late"


def test_a_busy_router_shows_its_figures_in_any_window_and_then_what_breaks(browser, busy):
    with visit(browser, busy) as page:
        sign_in(page, busy.operator_token)
        expect(page.locator("#queue li")).to_have_count(3)
        status = busy.status()
        share, savings = status["promise"]["disagreement"]["share"], status["savings"]
        assert figure(page, "Texts").inner_text() == "203"
        assert figure(page, "Disagreement").inner_text() == f"{share:.2%}" != "0.00%"
        assert f"{savings['money_spent']:.4f} was spent" in page.inner_text("#figures")
        assert page.locator("svg.chart").count() == 2
        assert page.locator("#classes td:first-child").all_inner_texts() == list(TOPICS)
        for width in [1200, 700, 320]:
            page.set_viewport_size({"width": width, "height": 700})
            assert not chromium.overflows(page), width
        assert "All is well" in page.inner_text("h1")

        busy.llm.label = lambda _: "login"
        busy.router.classify(tickets(200, seed=3))
        expect(page.locator("#promise-words")).to_contain_text("Audits have shown it to be broken")
        busy.llm.label = None
        page.fill("#trial-text", "zzz")
        page.click("#trial button")
        expect(page.locator("#tried")).to_contain_text("cannot be asked now")
        expect(page.locator("#teacher-words")).to_contain_text("does not answer")
        assert "Something is wrong" in page.inner_text("h1")
        named = page.locator("#router a").all_inner_texts()
        assert named == ["Is the promise holding?", "Is the teacher well?"]
        assert not chromium.overflows(page)


def test_the_keyboard_alone_signs_in_labels_and_tries_a_text(browser, busy):
    with visit(browser, busy) as page:
        keys = page.keyboard
        tab_to(page, "#token")
        keys.type(busy.operator_token + "\n")
        first = current_text(page)
        expect(page.locator("#queue")).to_be_focused()
        assert "but the teacher says login" in page.inner_text(CURRENT)
        assert page.locator(f"{CURRENT} .text mark").count() > 0
        keys.press("1")
        second = current_text(page)
        keys.type("/deliv\n")
        third = current_text(page)
        for key in ["ArrowUp", "ArrowUp", "3", "j", "0"]:
            keys.press(key)
        badges = ["✓ login", "✓ delivery", "✓ no label fits"]
        expect(page.locator("#queue .pill")).to_have_text(badges)
        assert answer(busy, first) == ("ROUTE_CORRECTED", "login")
        assert answer(busy, second) == ("ROUTE_CORRECTED", "delivery")
        assert answer(busy, third) == ("ROUTE_DICTIONARY", true_label(third))

        tab_to(page, "#trial-text")
        keys.type(first + "\n")
        expect(page.locator("#tried")).to_contain_text("A person has labelled this text login")
        expect(page.locator("#review-words")).to_contain_text("People have labelled 2 texts")
        expect(page.locator("#trial-text")).to_be_focused()


def test_each_classifier_has_its_review_and_a_multi_label_one_takes_sets(browser, desk):
    model = {"model": str(ROOT / "tests/fixtures/checkpoints/multi-label")}
    desk.configure(
        fallback=desk.teacher(),
        classifiers={"flags": {"fallback": model, "capture": {"directory": "."}}},
    )
    (desk.folder / "flags.review.jsonl").write_text('{"text": "buy now", "reason": "unanswered"}\n')
    desk.start()
    with visit(browser, desk) as page:
        sign_in(page, desk.operator_token)
        expect(page.locator("#sign-out")).to_be_visible()
        assert page.locator("#queue").count() == 0
        page.click("#to-flags")
        assert current_text(page) == "buy now"
        page.click("nav a:text-is('Review')")
        page.keyboard.type("1232\n")
        expect(page.locator("#queue .saved")).to_have_text("✓ toxic, spam")
    (found,) = desk.router.classify(["buy now"], classifier="flags").predictions
    assert (found.route, set(found.labels)) == (messages.ROUTE_CORRECTED, {"toxic", "spam"})


def test_a_restart_loses_no_label_and_hides_no_failure(browser, busy):
    with visit(browser, busy) as page:
        sign_in(page, busy.operator_token)
        kept = current_text(page)
        page.keyboard.press("3")
        expect(page.locator("#queue .saved")).to_have_count(1)
        busy.close()
        expect(page.locator("#away")).to_contain_text("these figures are old")
        again = current_text(page)
        page.keyboard.press("3")
        expect(page.locator("#queue .alarm")).to_have_text("Not saved")

        busy.start()
        expect(page.locator("#away")).to_be_hidden()
        expect(figure(page, "Texts")).to_have_text("0")
        page.keyboard.press("3")
        expect(page.locator("#queue .saved")).to_have_count(2)
        expect(page.locator("#review-note")).to_contain_text("A label was not saved")
        expect(page.locator(f"{CURRENT} .text")).to_have_text(again)
        page.keyboard.press("3")
        expect(page.locator("#queue .saved")).to_have_count(3)
        expect(page.locator("#review-note")).to_be_empty()
        assert answer(busy, kept) == answer(busy, again) == ("ROUTE_CORRECTED", "login")


def test_rollback_asks_first_and_pauses_learning(browser, desk):
    desk.configure(fallback=desk.teacher(), **REVIEWED)
    desk.learn(seed=1)
    earlier = desk.config.read_text()
    desk.learn(seed=2)
    later = desk.config.read_text()
    desk.start()
    with visit(browser, desk) as page:
        assert page.locator("#roll-back").count() == 0
        sign_in(page, desk.operator_token)
        page.press("#roll-back", "Enter")
        expect(page.locator("#keep")).to_be_focused()
        page.keyboard.press("Enter")
        expect(page.locator("#confirm")).to_be_hidden()
        assert desk.config.read_text() == later != earlier

        page.click("#roll-back")
        page.click("#confirmed")
        expect(page.locator("#action-note")).to_have_text("Rolled back.")
        assert desk.config.read_text() == earlier
        expect(page.locator("#published-words")).to_contain_text("an operator rolled back")
        expect(page.locator("#learner-words")).to_contain_text("paused by a rollback")
        page.click("#lift")
        expect(page.locator("#learner-words")).not_to_contain_text("paused")


def test_texts_and_labels_stay_text(browser, desk):
    labels = ["<img src=x onerror=alert(4)>", "</script><i>it's</i>"]
    desk.configure(fallback=desk.teacher(labels), **REVIEWED)
    desk.llm.label = lambda text: "I would rather not say." if text in HOSTILE else labels[0]
    desk.start()
    desk.router.classify(["an ordinary text", *HOSTILE])
    wait_until(lambda: desk.status()["review"]["waiting"] == {"unanswered": 4}, "they wait")
    with visit(browser, desk, width=320) as page:
        sign_in(page, desk.operator_token)
        expect(page.locator("#queue li")).to_have_count(len(HOSTILE))
        assert sorted(page.locator("#queue .text").all_text_contents()) == sorted(HOSTILE)
        assert sorted(page.locator("#choices bdi").all_text_contents()) == sorted(labels)
        text = current_text(page)
        page.locator("#choices button", has_text=labels[1]).click()
        expect(page.locator("#queue .saved")).to_have_text(f"✓ {labels[1]}")
        page.fill("#trial-text", text)
        page.click("#trial button")
        expect(page.locator("#tried strong")).to_have_text(labels[1])
        assert page.text_content("#tried .text") == text
        assert page.locator("main :is(img, script, i, a[href^=java])").count() == 0
        assert not chromium.overflows(page)


def test_a_callers_token_shows_the_status_but_no_text(browser, desk):
    (desk.folder / "tokens").write_text("caller\n")
    desk.configure(fallback=desk.teacher(), token_file="tokens", **REVIEWED)
    desk.llm.label = lambda text: "I would rather not say." if "secret" in text else "login"
    desk.start()
    request = messages.ClassifyRequest(texts=["an ordinary text", "a secret"])
    desk.router.stub.Classify(request, metadata=[("authorization", "Bearer caller")])
    with visit(browser, desk) as page:
        sign_in(page, "stranger")
        expect(page.locator("#sign-in-note")).to_have_text("That is no token of this router.")
        assert page.locator("#figures").count() == 0

        sign_in(page, "caller")
        expect(page.locator("#review-words")).to_contain_text("1 text that the teacher gave no")
        sign_in(page, "caller")
        expect(page.locator("#sign-in-note")).to_have_text("That is not the operator's token.")
        refusal = page.evaluate("post('review', {}).catch((error) => error.message)")
        assert "needs the operator's token" in refusal
        assert page.locator("#queue").count() == 0 and "a secret" not in page.content()

        sign_in(page, desk.operator_token)
        assert current_text(page) == "a secret"
        page.click("#sign-out")
        expect(page.locator("main")).to_contain_text("This router needs a token")
        assert "a secret" not in page.content()


def test_with_no_teacher_abstentions_fall_as_a_reviewer_works(browser, desk):
    desk.configure(max_disagreement=0.1)
    desk.learn(count=300)
    with desk.config.open("a") as config:
        config.write("keep_learning: true\n")
    desk.start()

    def abstained(seed):
        texts = tickets(200, seed) + tickets(200, seed, SPANISH)
        answers = desk.router.classify(texts).predictions
        return sum(it.route == messages.ROUTE_ABSTAINED for it in answers)

    before, version = abstained(seed=2), desk.status()["version"]
    abstained(seed=3)
    with visit(browser, desk) as page:
        sign_in(page, desk.operator_token)
        expect(page.locator("#review-words")).to_contain_text("drawn at random")
        assert "people are its teacher" in page.inner_text("#teacher-words")
        # Abstained texts come in turn with the sampled ones, and outlast them.
        while desk.status()["review"]["waiting"].get("sampled"):
            page.keyboard.press(str(list(TOPICS).index(true_label(current_text(page))) + 1))
        wait_until(lambda: desk.status()["version"] != version, "it has learned")
        expect(page.locator("#published-words")).to_contain_text("the learner published")
    after = abstained(seed=4)
    assert before > 100 and after < before / 2, (before, after)
    assert desk.router.metric("certified") == 1
