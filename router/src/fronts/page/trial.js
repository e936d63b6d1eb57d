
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
  return [`Words push the ${of} `, toward, " or ", element("mark", { className: "against" }, "away"), "."];
}

function tierInWords({ tier, label, sureness, needed }) {
  const outcome =
    sureness === 0 ? "but may not answer this text"
    : needed >= 1 ? `at ${percent(sureness)}, but answers no text at present`
    : `at ${percent(sureness)}, and needs more than ${percent(needed)}`;
  return [`The ${tier} guesses `, element("bdi", {}, label), ` ${outcome}. `];
}

on("submit", "#trial", async (event) => {
  event.preventDefault();
  const [text, out] = [byId("trial-text").value, byId("tried")];
  try {
    const { route, label, unfamiliar, tiers, reasons } = await post("ui/try", { text });
    const said = [ROUTES[route] ?? `The ${route} answers`, ...(label === null ? [] : [" ", strong(label)]), ". "];
    const why = tiers.flatMap(tierInWords);
    if (unfamiliar) why.unshift(`The text is unlike those that the tiers were certified on (${unfamiliar.replaceAll("_", " ")}). `);
    out.replaceChildren(
      element("p", {}, ...said, element("span", { className: "pill" }, route === "awaiting" ? "fallback" : route)),
      highlighted(text, reasons),
      element("p", { className: "muted" }, ...why, ...(reasons ? legend(reasons) : [])),
    );
  } catch (error) {
    out.replaceChildren(element("p", { className: "fault" }, `That failed: ${error.message}.`));
  }
});

on("keydown", "#trial-text", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("trial").requestSubmit();
});
