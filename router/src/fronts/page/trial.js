
// The box to try a text, and the highlighting that the review shares.
const FAINTEST = 0.05;
const ROUTES = {
  dictionary: "The dictionary answers",
  student: "The student answers",
  fallback: "The teacher answers",
  remembered: "This text is frequent, so it gets the teacher's earlier answer,",
  corrected: "A person has labelled this text",
  abstained: "It abstains, and its best guess is",
  unanswered: "It goes to the teacher, which gives it no label",
  awaiting: "It goes to the teacher, which cannot be asked now",
};

let trials = 0;

const strong = (label) => element("strong", {}, element("bdi", {}, label));

function highlighted(text, reasons) {
  const marked = (reasons?.pieces ?? [[text, 0]]).map(([piece, strength]) => {
    if (Math.abs(strength) < FAINTEST) return piece;
    const mark = element("mark", { className: strength > 0 ? "for" : "against" }, piece);
    mark.style.setProperty("--strength", Math.abs(strength));
    return mark;
  });
  const shown = element("div", { className: "text", dir: "auto" });
  marked.filter(Boolean).forEach((piece) => shown.append(piece));
  return shown;
}

function legend({ of, label }) {
  const toward = element("mark", { className: "for" }, "toward ", element("bdi", {}, label));
  const away = element("mark", { className: "against" }, "away");
  return [element("span", { className: "legend" }, `Words push the ${of} `, toward, " or ", away, ".")];
}

function tierInWords({ tier, label, sureness, needed }) {
  // With enough digits to tell the two apart, and the threshold from 100%.
  const isClear = (it) => percent(sureness, it) !== percent(needed, it) && Number((100 * needed).toFixed(it)) < 100;
  const digits = needed >= 1 ? 1 : [1, 2, 3].find(isClear) ?? 4;
  const outcome =
    sureness === 0 ? "but may not answer this text"
    : needed >= 1 ? `at ${percent(sureness, digits)}, but answers no text at present`
    : `at ${percent(sureness, digits)}, and needs more than ${percent(needed, digits)}`;
  return [`The ${tier} guesses `, element("bdi", {}, label), ` ${outcome}. `];
}

on("submit", "#trial", async (event) => {
  event.preventDefault();
  const [text, out, turn] = [byId("trial-text").value, byId("tried"), ++trials];
  // The teacher may be slow, and an earlier text's answer must not pass for this one's.
  out.replaceChildren(element("p", { className: "muted" }, "Asking…"));
  try {
    const { route, label, unfamiliar, tiers, reasons } = await post("ui/try", { text });
    if (turn !== trials) return;
    const said = [ROUTES[route] ?? `The ${route} answers`, ...(label === null ? [] : [" ", strong(label)]), ". "];
    const why = tiers.flatMap(tierInWords);
    if (unfamiliar) why.unshift(`The text is unlike those that the tiers were certified on (${unfamiliar.replaceAll("_", " ")}). `);
    out.replaceChildren(
      element("p", {}, ...said, element("span", { className: "pill" }, route === "awaiting" ? "fallback" : route)),
      highlighted(text, reasons),
      element("p", { className: "muted" }, ...why, ...(reasons ? legend(reasons) : [])),
    );
  } catch (error) {
    if (turn === trials) out.replaceChildren(element("p", { className: "fault" }, `That failed: ${error.message}.`));
  }
});

on("keydown", "#trial-text", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("trial").requestSubmit();
});
