
// The review. A label moves on to the next text at once, and is saved in the background.
const MOST_CHOICES = 9;
const MOST_KEPT = 200;

const newDesk = () => ({ items: [], current: null, labels: [], isMulti: false, made: 0, isLoading: false });
let desk = newDesk();
let saving = Promise.resolve();
let unsaved = 0;

const isOpen = (item) => item.answer === undefined;
const spelled = (labels) => labels.join(", ") || "no label";

function whyListed({ reason, given, teacher, times }) {
  const why = {
    disagreed: () => ["It answered ", strong(spelled(given)), ", but the teacher says ", strong(spelled(teacher ?? [])), ". "],
    abstained: () => ["It abstained, and guessed ", strong(spelled(given)), ". "],
    unanswered: () => ["The teacher gave it no label. "],
    sampled: () => ["It was drawn at random to certify on, so no guess is shown. "],
  }[reason]();
  return times > 1 ? [...why, `It came ${times} times. `] : why;
}

function add(item) {
  item.badge = element("span", { className: "pill", hidden: true });
  const note = element("p", { className: "muted" }, ...whyListed(item), ...(item.reasons ? legend(item.reasons) : []));
  item.row = element("li", { id: `item-${desk.made++}`, role: "option" }, item.badge, highlighted(item.text, item.reasons), note);
  item.row.addEventListener("click", () => select(item));
  item.chosen = new Set(item.teacher ?? item.given ?? []);
  desk.items.push(item);
  byId("queue").append(item.row);
}

function select(item) {
  const queue = byId("queue");
  desk.current?.row.setAttribute("aria-selected", false);
  desk.current = item;
  item.row.setAttribute("aria-selected", true);
  queue.setAttribute("aria-activedescendant", item.row.id);
  // Only the list scrolls, so that new texts never move the page.
  queue.scrollTop = item.row.offsetTop - Math.max(0, queue.clientHeight - item.row.offsetHeight) / 3;
  byId("find").value = "";
  showChoices();
}

// A few labels keep their digits from text to text. Of many, the likely ones come first.
function choices() {
  const { labels, current } = desk;
  const likely = labels.length > MOST_CHOICES ? [...current.chosen, ...(current.given ?? [])] : [];
  const plain = (text) => text.toLowerCase().replaceAll(/[_-]/g, " ");
  const wanted = plain(byId("find").value).trim();
  const all = [...new Set([...labels.filter((it) => plain(it) === wanted), ...likely, ...labels])];
  return all.filter((it) => wanted.split(" ").every((part) => plain(it).includes(part))).slice(0, MOST_CHOICES);
}

function showChoices() {
  const buttons = choices().map((label, at) => {
    const button = element("button", { id: `choice-${at}` }, element("kbd", {}, at + 1), " ", element("bdi", {}, label));
    if (desk.isMulti) button.setAttribute("aria-pressed", desk.current.chosen.has(label));
    button.addEventListener("click", () => choose(label));
    return button;
  });
  byId("choices").replaceChildren(...buttons);
  byId("picker").hidden = false;
}

function choose(label) {
  if (label === undefined) return;
  if (!desk.isMulti) return give(label);
  desk.current.chosen.delete(label) || desk.current.chosen.add(label);
  byId("queue").focus({ preventScroll: true });
  select(desk.current);
}

// `answer` is a label, a list of them, or null where none fits.
function give(answer) {
  const [item, note] = [desk.current, byId("review-note")];
  const badge = (text, kind) => Object.assign(item.badge, { textContent: text, className: `pill ${kind}`, hidden: false });
  item.answer = answer;
  badge("Saving…", "");
  unsaved += 1;
  saving = saving.then(async () => {
    try {
      await post("feedback", { outcomes: [{ text: item.text, label: answer }] });
      badge(answer === null ? "✓ no label fits" : `✓ ${spelled([answer].flat())}`, "saved");
      if (!byId("queue")?.querySelector(".alarm")) note.textContent = "";
    } catch (error) {
      item.answer = undefined;
      badge("Not saved", "alarm");
      note.textContent = `A label was not saved: ${error.message}.`;
    }
    unsaved -= 1;
  });
  byId("queue").focus({ preventScroll: true });
  moveOn();
}

async function moveOn() {
  const from = desk.current;
  const next = () => desk.items.slice(desk.items.indexOf(from) + 1).find(isOpen);
  if (!next()) await loadMore();
  const item = next() ?? desk.items.find(isOpen);
  if (item && desk.current === from) select(item);
}

async function loadMore() {
  const own = desk;
  if (own.isLoading) return;
  own.isLoading = true;
  try {
    await saving;
    const { labels, multi_label, texts } = await post("review", { skip: own.items.filter(isOpen).length });
    if (own !== desk) return;
    Object.assign(desk, { labels, isMulti: multi_label });
    byId("queue-note").textContent = "";
    while (desk.items.length > MOST_KEPT && !isOpen(desk.items[0])) desk.items.shift().row.remove();
    texts.filter(({ text }) => !desk.items.some((it) => it.text === text)).forEach(add);
  } catch (error) {
    if (own === desk) byId("queue-note").textContent = `The texts could not be fetched: ${error.message}.`;
  } finally {
    own.isLoading = false;
  }
}

function step(by) {
  const item = desk.items[desk.items.indexOf(desk.current) + by];
  if (item) select(item);
  else if (by > 0) moveOn();
}

on("keydown", "#queue, #picker", (event) => {
  const { key } = event;
  if (!desk.current || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const toList = () => byId("queue").focus({ preventScroll: true });
  const inFind = { Enter: () => byId("find").value.trim() && choose(choices()[0]), Escape: () => (toList(), select(desk.current)) };
  const inList = {
    ArrowDown: () => step(1), j: () => step(1), ArrowUp: () => step(-1), k: () => step(-1),
    "/": () => byId("find").focus(),
  };
  // A key that is held down must not label texts that nobody has read.
  if (/^\d$/.test(key)) inList[key] = () => event.repeat || (key === "0" ? give(null) : choose(choices()[key - 1]));
  if (desk.isMulti && event.target.id === "queue") inList.Enter = () => event.repeat || give([...desk.current.chosen]);
  const action = (event.target.id === "find" ? inFind : inList)[key];
  if (!action) return;
  event.preventDefault();
  action();
});

on("input", "#find", showChoices);
on("click", "#no-label", () => give(null));
on("click", "#save", () => give([...desk.current.chosen]));
document.addEventListener("newpage", () => (desk = newDesk()));
document.addEventListener("refreshed", () => byId("queue") && !desk.items.some(isOpen) && moveOn());
addEventListener("beforeunload", (event) => unsaved > 0 && event.preventDefault());
